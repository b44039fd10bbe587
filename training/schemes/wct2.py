"""WCT²'s training scheme (section 3.2 of the paper). It only reconstructs photos, as the transfer needs no training."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.backbones.paper.wct2 import WCT2
from mct_nodes.utils.tensors import channels_first

from .base import Scheme
from .forward import Rendering, render
from .transfer import held_out_pairs

SHOWN = 8  # each transfer takes 32 eigendecompositions on the CPU


def reconstruction_loss(encoder: Callable[[Tensor], list[Tensor]], rendering: Rendering, source: Tensor) -> Tensor:
    """Equation 13: for the main and the base output, the pixels' MSE plus the mean of the feature levels' MSE."""
    results = torch.stack([each for each in (rendering.main, rendering.base) if each is not None])
    levels = zip(encoder(channels_first(results.flatten(0, 1))), encoder(channels_first(source)), strict=True)
    errors = [(found.view(-1, *wanted.shape).float() - wanted).square().mean() for found, wanted in levels]
    return len(results) * (F.mse_loss(results, source.expand_as(results)) + torch.stack(errors).mean())


class WCT2Scheme(Scheme):
    def loss(self, network: WCT2, source: Tensor, generator: torch.Generator) -> Tensor:
        return reconstruction_loss(network.encoder, render(network, source, self.context.shift, generator), source)

    def examples(self, network: WCT2) -> Iterator[tuple[Tensor, ...]]:
        """The picture, a reference, the restyled picture, the reconstructed one and the picture again."""
        for source, reference in held_out_pairs(self.context, SHOWN):
            restyled = render(network, source, outputs=network.outputs(source, reference)).main
            yield source, reference, restyled, render(network, source).main.clamp(0, 1), source

    def scores(self, network: WCT2, sheet: Path) -> dict[str, float]:
        return {"validation_psnr": super().scores(network, sheet)["validation_psnr"]}
