"""How each task is trained. A new task is a row in this table."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from .synthesis import flaws, haze
from .synthesis.dice import Dice


@dataclass(frozen=True)
class Recipe:
    suitability: Callable[[Tensor], Tensor]  # how often to draw each plain photo
    synthesise: Callable[[Tensor, Dice], tuple[Tensor, Tensor]]  # (input, target) from plain photos
    bend_penalty: float  # on kinks along a curve, which show as bands
    patch_penalty: float  # on differences between neighbouring cells, which show as halos and blotches


RECIPES = {
    "dehaze": Recipe(haze.suitability, haze.synthesise, bend_penalty=0.03, patch_penalty=0.04),
    "retouch": Recipe(flaws.suitability, flaws.synthesise, bend_penalty=0.02, patch_penalty=0.1),
}
