"""lite's unpaired scheme. Synthesised pairs teach what to change; the real sets say how far, and to what."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.backbones import Backbone
from mct_nodes.backbones.paper.base import Outputs
from mct_nodes.utils.colour import LUMA

from ..data.cache import CHUNK
from ..data.pairs import TaskConfig
from ..losses import pixel as losses
from ..losses import regularizers
from ..metrics.validation import SHEET_EXAMPLES, Sheet, gap_closed
from ..models.pretrained import mobilenet
from .base import SchemeContext
from .forward import reduced, render, softly_clamped
from .paired import Paired

REAL_SHARE = 0.375  # real pictures in a step, against synthesised ones
GOAL_PHOTOS = 1024
MEMORY = 0.95
STRUCTURE_PENALTY, BLOTCH_PENALTY, CLIPPING_PENALTY = 0.03, 0.1, 1.0


class GramMatching(Paired):
    def __init__(self, task: TaskConfig, context: SchemeContext) -> None:
        assert context.goal is not None
        self.source, self.goal = context.data, context.goal
        photos = context.photos or (self.source if task.paints_target else self.goal)
        super().__init__(task, replace(context, data=photos))
        self.encoder = mobilenet()
        some = self.goal.training[:: 1 + len(self.goal.training) // GOAL_PHOTOS]
        parts = (losses.grams(self.encoder, self.goal.whole(each, context.size)[:, 0]) for each in some.split(CHUNK))
        sums = [[gram.sum(0) for gram in part] for part in parts]
        for layer, totals in enumerate(zip(*sums, strict=True)):
            self.register_buffer(f"wanted{layer}", torch.stack(totals).sum(0) / len(some))
            self.register_buffer(f"excess{layer}", torch.zeros_like(totals[0]))

    def draw(self, network: Backbone, generator: torch.Generator) -> Any:
        context = self.context
        count = max(1, round(REAL_SHARE * context.batch_size))
        source = self.source.draw(count, context.size, generator).to(context.device)
        return source, network.extract_features(reduced(source, network.size)), super().draw(network, generator)

    def loss(self, network: Backbone, batch: Any, generator: torch.Generator) -> Tensor:
        source, extracted, pairs = batch
        rendering = render(
            network, source, self.context.shift, generator, Outputs(network.forward_head(extracted), None)
        )
        result = softly_clamped(rendering.main)
        if not self.pairs.task.pulls_colour:
            grey = result @ result.new_tensor(LUMA)[:, None]
            result = grey + (result - grey).detach()
        return (
            super().loss(network, pairs, generator)
            + self.pairs.task.likeness * self._unlikeness(result)
            + STRUCTURE_PENALTY * regularizers.lost_structure(source, result)
            + BLOTCH_PENALTY * regularizers.blotches(source, rendering.curves)
            + CLIPPING_PENALTY * (rendering.main - rendering.main.clamp(0, 1)).abs().mean()
        )

    def scores(self, network: Backbone, sheet: Path) -> dict[str, float]:
        paired = super().scores(network, sheet.with_stem(f"{sheet.stem}-synthesised"))
        source, real = (
            data.whole(data.validation[:SHEET_EXAMPLES], self.context.size)[:, 0].to(self.context.device)
            for data in (self.source, self.goal)
        )
        result, drawn = render(network, source).main.clamp(0, 1), Sheet()
        drawn.add(source, result)
        drawn.write(sheet)
        return {
            "gap_closed": gap_closed(self.encoder, source, result, real),
            "synthesised_psnr": paired["validation_psnr"],
            "untouched_psnr": paired["untouched_psnr"],
        }

    def _unlikeness(self, result: Tensor) -> Tensor:
        """Has the gradient of the distance between the Gram matrices of all recent results and of the goal's photos.

        The distance of one batch would also shrink if every result were made to look the same.
        """
        total = result.new_zeros(())
        for layer, grams in enumerate(losses.grams(self.encoder, result)):
            wanted, excess = self.get_buffer(f"wanted{layer}"), self.get_buffer(f"excess{layer}")
            found = (grams.mean(0) - wanted) / wanted.norm()
            total = total + found @ F.normalize(excess, dim=0, eps=0.05)
            excess.lerp_(found.detach().float(), 1 - MEMORY)
        return total / len(losses.GRAM_LAYERS)
