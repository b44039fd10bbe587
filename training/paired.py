"""The paired scheme: a pixel loss on pairs that come from folders or are synthesised."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mct_nodes import Curves, slice_curves
from mct_nodes.backbones import Backbone
from mct_nodes.downsampling import resize
from mct_nodes.slicing.portable import transform

from .data import Data
from .recipes import Recipe
from .synthesis.dice import Dice
from .synthesis.oddities import with_oddities

LOSS_SIDE = 32  # the loss is taken on this many pixels a side: curves have far fewer unknowns than a picture
# Below this error a picture's loss is quadratic. With L1 the network bets on "no change" whenever it is unsure.
SOFTNESS = 0.03
HALO_PENALTY = 1.0
CHUNK = 32
VALIDATION_DRAWS = 512


class Paired:
    def __init__(self, data: Data, recipe: Recipe, size: int, batch_size: int, device: torch.device) -> None:
        self.data, self.recipe, self.size, self.batch_size, self.device = data, recipe, size, batch_size, device
        self.odds = torch.ones(len(data.pictures))
        if not data.paired:
            small = (resize(photos, size, size).movedim(-1, 1) for photos in data.pictures[:, 0].split(CHUNK))
            self.odds = torch.cat([recipe.suitability(photos) for photos in small])

    def loss(self, network: Backbone, generator: torch.Generator) -> Tensor:
        source, target = self._draw(self.data.training, self.batch_size, generator)
        curves = network(source)
        picked = torch.linspace(0, self.size - 1, min(LOSS_SIDE, self.size), device=self.device).round().long()
        source, target = (pictures[:, picked][:, :, picked] for pictures in (source, target))
        result = transform(source, curves)
        # The slice clamps, so passing a target that is itself black or white costs nothing.
        excused = ((result < 0) & (target < 0.004)) | ((result > 1) & (target > 0.996))
        error = (result - target) * ~excused
        distance = (error.square().mean((1, 2, 3)) + SOFTNESS**2).sqrt().mean()
        return distance + HALO_PENALTY * _halos(source, error) + self._roughness(curves)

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
                side.movedim(1, -1) for side in with_oddities(*self.recipe.synthesise(photos, dice), dice)
            )
        return source.contiguous().to(self.device), target.to(self.device)

    def _roughness(self, curves: Curves) -> Tensor:
        # What each cell does to greys stands for all nine of its curves.
        greys = curves.knots.sum(3).clamp(-0.2, 1.2)
        bends = greys.diff(n=2, dim=3).abs().mean()
        patches = greys.diff(dim=1).abs().mean() + greys.diff(dim=2).abs().mean()
        return self.recipe.bend_penalty * bends + self.recipe.patch_penalty * patches


def _halos(source: Tensor, error: Tensor) -> Tensor:
    """How much the error varies where the picture is smooth: a glow that the eye sees and a mean hardly counts."""
    total = error.new_zeros(())
    for axis in (1, 2):
        smooth = (-source.diff(dim=axis).abs().mean(3, keepdim=True) / 0.015).exp()
        total = total + (error.diff(dim=axis).abs() * smooth).mean()
    return total
