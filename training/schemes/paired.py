"""The paired schemes: the paper's plain L1 loss, and lite's, which also penalises halos, bands and blotches."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.backbones import Backbone
from mct_nodes.backbones.paper.base import Outputs
from mct_nodes.utils.colour import luma
from mct_nodes.utils.tensors import subsample

from ..batches.pairs import PairBatch, Pairs, PairSample
from ..losses import pixel
from ..synthesis.task import TaskConfig
from .base import Scheme, SchemeContext
from .forward import reduced, render

HALO_PENALTY = 1.0


class PairedL1(Scheme):
    def __init__(self, task: TaskConfig, context: SchemeContext) -> None:
        super().__init__(context)
        self.task, self.pairs = task, Pairs(task, context.data, context.size, context.device, context.folder)
        self.sampler = partial(self.pairs.sample, context.batch_size)

    def prepare(self, network: Backbone, sample: PairSample, generator: torch.Generator) -> Any:
        return self.pairs.prepare(sample, generator)

    def loss(self, network: Backbone, batch: Any, generator: torch.Generator) -> Tensor:
        return F.l1_loss(render(network, batch.source, self.context.shift, generator).main, batch.target)

    def examples(self, network: Backbone) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for source, target in self.pairs.held_out(self.context.batch_size):
            yield source, render(network, source).main.clamp(0, 1), target


class Paired(PairedL1):
    """Its loss is taken on a subsample of the pixels, since curves have far fewer unknowns than a picture."""

    def prepare(self, network: Backbone, sample: PairSample, generator: torch.Generator) -> Any:
        source, target, changed, regions = super().prepare(network, sample, generator)
        side = min(max(self.task.loss_side, network.training_spec.loss_side), self.context.size)
        features = network.extract_features(reduced(source, network.size))
        regions = None if regions is None else subsample(regions, side, side)
        return features, PairBatch(subsample(source, side, side), subsample(target, side, side), changed, regions)

    def loss(self, network: Backbone, batch: Any, generator: torch.Generator) -> Tensor:
        features, (source, target, changed, regions) = batch
        task, curves = self.task, network.forward_head(features)
        result = render(network, source, self.context.shift, generator, Outputs(curves, None)).main
        residual = pixel.clipped_residual(result, target)
        weighted = residual[:changed] - (1 - task.luma_weight) * luma(residual[:changed])
        loss = pixel.charbonnier(weighted, task.softness)
        if task.unchanged and changed < len(residual):
            harm = task.unchanged.loss_weight * pixel.charbonnier(residual[changed:], task.unchanged.softness)
            loss = torch.lerp(harm, loss, changed / len(residual))
        loss = loss + HALO_PENALTY * pixel.edge_aware_variation(source, residual)
        if task.glow_penalty:
            loss = loss + task.glow_penalty * pixel.edge_aware_curvature(source, result)
        if task.region_loss and regions is not None:
            loss = loss + task.region_loss(result[:changed], target[:changed], regions)
        return loss + pixel.roughness(curves, task.bend_penalty, task.patch_penalty)
