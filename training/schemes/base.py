"""What the training loop asks of a scheme, and what a scheme is built from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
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
    """Defines a step in three parts: `sampler`, `prepare` and `loss`.

    Each takes all its random numbers from the CPU generator that it is given, so that a run resumes exactly. The
    scheme's own parameters, such as a discriminator's, are trained and saved with the network's.
    """

    # Runs in a DataLoader's worker, so it must pickle. It returns CPU tensors, which may be nested in tuples.
    sampler: Callable[[torch.Generator], Any]

    def __init__(self, context: SchemeContext) -> None:
        super().__init__()
        self.context = context
        self.sampler = partial(context.data.sample, context.batch_size)

    def prepare(self, network: Any, sample: Any, generator: torch.Generator) -> Any:
        """Crops and synthesises a batch from the sampler's result, on the training device and without gradients."""
        return sample.cropped(self.context.size)[:, 0]

    def loss(self, network: Any, batch: Any, generator: torch.Generator) -> Tensor:
        raise NotImplementedError

    def examples(self, network: Any) -> Iterator[tuple[Tensor, ...]]:
        """Held-out batches of (input, any reference, result, target), the same at every call."""
        raise NotImplementedError

    def scores(self, network: Any, sheet: Path) -> dict[str, float]:
        """Also draws the contact sheet. Without a `validation_psnr` among them, the last weights are kept."""
        return review(self.examples(network), sheet)


def sample_each(samplers: tuple[Callable[[torch.Generator], Any], ...], generator: torch.Generator) -> list[Any]:
    """With `functools.partial`, joins several samplers into one."""
    return [sampler(generator) for sampler in samplers]
