"""The paired scheme: a pixel loss on pairs that come from folders or are synthesised."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mct_nodes import Curves, slice_curves
from mct_nodes.backbones import Backbone
from mct_nodes.downsampling import resize
from mct_nodes.slicing.portable import transform

from . import losses
from .loop import Setting
from .synthesis.dice import Dice
from .synthesis.oddities import with_oddities

LOSS_SIDE = 32  # the loss is taken on this many pixels a side: curves have far fewer unknowns than a picture
HALO_PENALTY = 1.0
CHUNK = 32
VALIDATION_DRAWS = 512


@dataclass(frozen=True)
class Lesson:
    suitability: Callable[[Tensor], Tensor]  # how often to draw each plain photo
    synthesise: Callable[[Tensor, Dice], tuple[Tensor, Tensor]]  # (input, target) from plain photos
    bend_penalty: float  # on kinks along a curve, which show as bands
    patch_penalty: float  # on differences between neighbouring cells, which show as halos and blotches


class Paired:
    def __init__(self, lesson: Lesson, setting: Setting) -> None:
        self.lesson = lesson
        self.data, self.size, self.batch_size, self.device, _ = setting
        self.odds = torch.ones(len(self.data.pictures))
        if not self.data.paired:
            small = (
                resize(photos, self.size, self.size).movedim(-1, 1) for photos in self.data.pictures[:, 0].split(CHUNK)
            )
            self.odds = torch.cat([lesson.suitability(photos) for photos in small])

    def loss(self, network: Backbone, generator: torch.Generator) -> Tensor:
        source, target = self._draw(self.data.training, self.batch_size, generator)
        curves = network(source)
        picked = torch.linspace(0, self.size - 1, min(LOSS_SIDE, self.size), device=self.device).round().long()
        source, target = (pictures[:, picked][:, :, picked] for pictures in (source, target))
        error = losses.error(transform(source, curves), target)
        return losses.distance(error) + HALO_PENALTY * losses.halos(source, error) + self._roughness(curves)

    def examples(self, network: Backbone) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Batches of (input, result, target) from the held-out pictures, the same at every call."""
        for source, target in self._validation_pairs():
            yield source, slice_curves(source, network(source)), target

    def _validation_pairs(self) -> Iterator[tuple[Tensor, Tensor]]:
        if self.data.paired:
            for indices in self.data.validation.split(CHUNK):
                source, target = self.data.pictures[indices].to(self.device).unbind(1)
                yield resize(source, self.size, self.size), resize(target, self.size, self.size)
        else:
            generator = torch.Generator().manual_seed(0)
            for _ in range(0, min(VALIDATION_DRAWS, 4 * len(self.data.validation)), CHUNK):
                yield self._draw(self.data.validation, CHUNK, generator)

    def _draw(self, among: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        indices = among[torch.multinomial(self.odds[among], count, replacement=True, generator=generator)]
        crops = self.data.crops(indices, self.size, generator)
        if self.data.paired:
            source, target = crops.unbind(1)
        else:
            photos = crops[:, 0].movedim(-1, 1).contiguous()
            dice = Dice(photos, generator)
            source, target = (
                side.movedim(1, -1) for side in with_oddities(*self.lesson.synthesise(photos, dice), dice)
            )
        return source.contiguous().to(self.device), target.to(self.device)

    def _roughness(self, curves: Curves) -> Tensor:
        # What each cell does to greys stands for all nine of its curves.
        greys = curves.knots.sum(3).clamp(-0.2, 1.2)
        bends = greys.diff(n=2, dim=3).abs().mean()
        patches = greys.diff(dim=1).abs().mean() + greys.diff(dim=2).abs().mean()
        return self.lesson.bend_penalty * bends + self.lesson.patch_penalty * patches
