"""What the training loop asks of a scheme, and what a scheme is built from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..data.dataset import Data
from ..metrics.validation import review


@dataclass(frozen=True)
class SchemeContext:
    data: Data
    goal: Data | None  # the domain to translate into, if the sets are unpaired
    photos: Data | None  # more plain photos to synthesise pairs from, beside such sets
    size: int  # of the pictures, which the network may see reduced
    batch_size: int
    shift: int  # how many cells the curves may lie off the picture
    device: torch.device
    folder: Path  # files named *.cache in it are kept until the run ends


class Scheme(nn.Module):
    """Says what a step's loss is. Its own parameters, such as a critic's, are trained and resumed as well."""

    def __init__(self, context: SchemeContext) -> None:
        super().__init__()
        self.context = context

    def draw(self, network: Any, generator: torch.Generator) -> Any:
        """A step's batch. It is made on another thread during the step before, so nothing learned may have a say."""
        context = self.context
        return context.data.draw(context.batch_size, context.size, generator).to(context.device)

    def loss(self, network: Any, batch: Any, generator: torch.Generator) -> Tensor:
        """All chance, here and in `draw`, comes from `generator`, which is what makes resuming exact."""
        raise NotImplementedError

    def examples(self, network: Any) -> Iterator[tuple[Tensor, ...]]:
        """Held-out batches of (input, any reference, result, target), the same at every call."""
        raise NotImplementedError

    def scores(self, network: Any, sheet: Path) -> dict[str, float]:
        """Also draws the contact sheet. Without a `validation_psnr` among them, the last weights are kept."""
        return review(self.examples(network), sheet)
