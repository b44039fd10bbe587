"""lite's unpaired scheme: synthesised pairs, and a Gram loss between the results on one real set and the other set."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.backbones import Backbone
from mct_nodes.backbones.paper.base import Outputs
from mct_nodes.utils.colour import luma

from ..data.cache import CHUNK
from ..losses import regularizers
from ..losses.gram import LAYERS, gram_matrices
from ..metrics.validation import SHEET_EXAMPLES, Sheet, gap_closed
from ..models.pretrained import mobilenet
from ..synthesis.task import TaskConfig
from .base import SchemeContext, sample_each
from .forward import reduced, render, softly_clamped
from .paired import Paired

REAL_SHARE = 0.375  # real pictures in a step, against synthesised ones
GOAL_PHOTOS = 1024
EMA_DECAY = 0.95
STRUCTURE_PENALTY, BLOTCH_PENALTY, CLIPPING_PENALTY = 0.03, 0.1, 1.0


class GramMatching(Paired):
    def __init__(self, task: TaskConfig, context: SchemeContext) -> None:
        assert context.goal is not None
        self.source, self.goal = context.data, context.goal
        photos = context.photos or (self.source if task.paints_target else self.goal)
        super().__init__(task, replace(context, data=photos))
        real = partial(self.source.sample, max(1, round(REAL_SHARE * context.batch_size)))
        self.sampler = partial(sample_each, (real, self.sampler))
        self.encoder = mobilenet().to(context.device)
        some = self.goal.training[:: 1 + len(self.goal.training) // GOAL_PHOTOS]
        chunks = (self.goal.whole(each, context.size)[:, 0].to(context.device) for each in some.split(CHUNK))
        sums = [[gram.sum(0) for gram in gram_matrices(self.encoder, chunk)] for chunk in chunks]
        for layer, totals in enumerate(zip(*sums, strict=True)):
            self.register_buffer(f"wanted{layer}", torch.stack(totals).sum(0) / len(some))
            self.register_buffer(f"excess{layer}", torch.zeros_like(totals[0]))

    def prepare(self, network: Backbone, sample: Any, generator: torch.Generator) -> Any:
        real, pairs = sample
        source = real.cropped(self.context.size)[:, 0]
        extracted = network.extract_features(reduced(source, network.size))
        return source, extracted, super().prepare(network, pairs, generator)

    def loss(self, network: Backbone, batch: Any, generator: torch.Generator) -> Tensor:
        source, extracted, pairs = batch
        outputs = Outputs(network.forward_head(extracted), None)
        rendering = render(network, source, self.context.shift, generator, outputs)
        result = softly_clamped(rendering.main)
        if not self.task.pulls_colour:
            grey = luma(result)
            result = grey + (result - grey).detach()
        return (
            super().loss(network, pairs, generator)
            + self.task.gram_weight * self._gram_loss(result)
            + STRUCTURE_PENALTY * regularizers.lost_structure(source, result)
            + self.task.detail_penalty * regularizers.flattened_detail(source, result)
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

    def _gram_loss(self, result: Tensor) -> Tensor:
        """Has the gradient of the distance between the goal's mean Gram matrices and an EMA of the results'.

        The distance of one batch alone would also shrink if every result were made to look the same.
        """
        total = result.new_zeros(())
        for layer, grams in enumerate(gram_matrices(self.encoder, result)):
            wanted, excess = self.get_buffer(f"wanted{layer}"), self.get_buffer(f"excess{layer}")
            found = (grams.mean(0) - wanted) / wanted.norm()
            total = total + (found * F.normalize(excess, dim=0, eps=0.05)).sum()
            excess.lerp_(torch.where(found.isfinite().all(), found.detach(), excess), 1 - EMA_DECAY)
        return total / len(LAYERS)
