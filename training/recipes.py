"""How each task is trained. A new task is a row in this table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .loop import Scheme, Setting
from .paired import Lesson, Paired
from .style.scheme import StyleScheme
from .synthesis import flaws, haze


@dataclass(frozen=True)
class Recipe:
    scheme: Callable[[Setting], Scheme]
    batch_size: int = 32


RECIPES = {
    "dehaze": Recipe(partial(Paired, Lesson(haze.suitability, haze.synthesise, bend_penalty=0.03, patch_penalty=0.04))),
    "retouch": Recipe(
        partial(Paired, Lesson(flaws.suitability, flaws.synthesise, bend_penalty=0.02, patch_penalty=0.1))
    ),
    "style": Recipe(StyleScheme, batch_size=16),
}
