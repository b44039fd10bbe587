"""The paired schemes: the paper's plain L1, and ours, which also pays for halos, bands and blotches."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.backbones import Backbone
from mct_nodes.backbones.paper.base import Outputs
from mct_nodes.utils.tensors import subsample

from ..data.pairs import Pairs, TaskConfig
from ..losses import pixel as losses
from .base import Scheme, SchemeContext
from .forward import reduced, render

LOSS_SIDE = 32  # our loss is taken on this many pixels a side: curves have far fewer unknowns than a picture
HALO_PENALTY = 1.0


class PairedL1(Scheme):
    def __init__(self, task: TaskConfig, context: SchemeContext) -> None:
        super().__init__(context)
        self.pairs = Pairs(task, context)

    def draw(self, network: Backbone, generator: torch.Generator) -> Any:
        return self.pairs.draw(self.context.data.training, self.context.batch_size, generator)

    def loss(self, network: Backbone, batch: Any, generator: torch.Generator) -> Tensor:
        source, target = batch
        return F.l1_loss(render(network, source, self.context.shift, generator).main, target)

    def examples(self, network: Backbone) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for source, target in self.pairs.held_out():
            yield source, render(network, source).main.clamp(0, 1), target


class Paired(PairedL1):
    def draw(self, network: Backbone, generator: torch.Generator) -> Any:
        source, target = super().draw(network, generator)
        side = min(LOSS_SIDE, self.context.size)
        return (
            network.extract_features(reduced(source, network.size)),
            subsample(source, side, side),
            subsample(target, side, side),
        )

    def loss(self, network: Backbone, batch: Any, generator: torch.Generator) -> Tensor:
        extracted, source, target = batch
        task, curves = self.pairs.task, network.forward_head(extracted)
        result = render(network, source, self.context.shift, generator, Outputs(curves, None)).main
        error = losses.error(result, target)
        roughness = losses.roughness(curves, task.bend_penalty, task.patch_penalty)
        if task.glow_penalty:
            roughness = roughness + task.glow_penalty * losses.glows(source, result)
        return losses.distance(error) + HALO_PENALTY * losses.halos(source, error) + roughness
