"""AdaIN's training scheme (section 3.2 of the paper), weighted towards what colour curves can change.

With equal weights, four fifths of the loss lies at relu4_1, whose features are shapes and objects. Curves can lower
that part only by taking contrast away, so the network learns a grey wash. Here the shallow levels weigh most.
"""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from mct_nodes.backbones.paper.adain import AdaIN
from mct_nodes.backbones.paper.base import BASE
from mct_nodes.backbones.paper.vgg import mean_and_std
from mct_nodes.utils.tensors import channels_first

from ..losses import pixel
from ..metrics.validation import Sheet
from .base import Scheme, SchemeContext
from .forward import render, softly_clamped
from .transfer import held_out_pairs

CONTENT_WEIGHT = 0.5
STYLE_WEIGHTS = (4.0, 3.0, 2.0, 0.25)  # relu1_1 to relu4_1
GRADIENT_WEIGHT = 100.0
BEND_PENALTY, PATCH_PENALTY, GLOW_PENALTY = 0.5, 0.5, 5.0


def gradient_loss(result: Tensor, source: Tensor) -> Tensor:
    """Equation 12, with means in place of sums."""
    change = result - source
    return change.diff(dim=1).square().mean() + change.diff(dim=2).square().mean()


def _distance(ours: Tensor, theirs: Tensor) -> Tensor:
    """Each picture's L2 distance, unsquared as in the AdaIN paper, so that one extreme reference cannot dominate."""
    return pixel.charbonnier(ours.float() - theirs, softness=1e-3)


class AdaINScheme(Scheme):
    def __init__(self, context: SchemeContext) -> None:
        super().__init__(context)
        self.sampler = partial(context.data.sample, 2 * context.batch_size)

    def loss(self, network: AdaIN, batch: Tensor, generator: torch.Generator) -> Tensor:
        source, reference = batch.chunk(2)
        return self._result_and_loss(network, source, reference, generator)[1]

    def scores(self, network: AdaIN, sheet: Path) -> dict[str, float]:
        shown, losses = Sheet(), []
        for source, reference in held_out_pairs(self.context):
            result, loss = self._result_and_loss(network, source, reference, None)
            shown.add(source, reference, result)
            losses.append(loss)
        shown.write(sheet)
        return {"validation_loss": torch.stack(losses).mean().item()}

    def _result_and_loss(
        self, network: AdaIN, source: Tensor, reference: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor]:
        planes, reference_planes = channels_first(source), channels_first(reference)
        styles = network.encoder(reference_planes)
        wanted = network.transfer(planes, reference_planes, styles[-1])
        outputs = network.finish(network.decode(wanted), source, reference)
        rendering = render(network, source, self.context.shift if generator else 0, generator, outputs)
        result = softly_clamped(rendering.main)
        found = network.encoder(channels_first(result))
        loss = CONTENT_WEIGHT * _distance(found[-1], wanted) + GRADIENT_WEIGHT * gradient_loss(result, source)
        for weight, ours, theirs in zip(STYLE_WEIGHTS, found, styles, strict=True):
            for own, other in zip(mean_and_std(ours, planes), mean_and_std(theirs, reference_planes), strict=True):
                loss = loss + weight * _distance(own, other)
        if network.form != BASE:
            loss = loss + GLOW_PENALTY * pixel.edge_aware_curvature(source, result)
            loss = loss + pixel.roughness(outputs.curves, BEND_PENALTY, PATCH_PENALTY)
        return result, loss
