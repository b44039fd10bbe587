"""How each task is trained on each backbone. A new task is a row in LESSONS."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from mct_nodes import InputError
from mct_nodes.backbones import STYLE_BACKBONES, backbones_for

from .data.pairs import TaskConfig
from .engine.optim import MUON, OptimConfig
from .schemes.base import Scheme, SchemeContext
from .schemes.cycle import CycleGANScheme, UnitScheme
from .schemes.gram_matching import GramMatching
from .schemes.lite_style import StyleScheme
from .schemes.paired import Paired, PairedL1
from .schemes.transfer import AdaINScheme, WCT2Scheme
from .synthesis import camera, day2dusk, dusk2day, haze, seasons

PHOTOS, PAIRS, DOMAINS = "synthesised", "given", "none"  # where a run's pairs come from

_scenery = partial(
    TaskConfig, bend_penalty=0.04, patch_penalty=0.04, glow_penalty=2.0, needs_regions=True, free_waves=5
)
TASKS = {
    "dehaze": TaskConfig(haze.sampling_weight, haze.synthesise, bend_penalty=0.03, patch_penalty=0.04),
    "retouch": TaskConfig(camera.sampling_weight, camera.synthesise, bend_penalty=0.02, patch_penalty=0.1),
    "day2dusk": _scenery(day2dusk.sampling_weight, day2dusk.synthesise, paints_target=True),
    "dusk2day": _scenery(dusk2day.sampling_weight, dusk2day.synthesise, likeness=0.15, pulls_colour=False),
    # Pulled harder, a season becomes a tint on everything.
    "summer2autumn": _scenery(seasons.greenery, seasons.to_autumn, likeness=0.08, paints_target=True),
    "autumn2summer": _scenery(seasons.any_leaves, seasons.to_summer, likeness=0.08),
}
TASK_NAMES = (*TASKS, "style")
# From domain B to domain A, and the task that goes the other way.
BACKWARDS = {"dusk2day": "day2dusk", "autumn2summer": "summer2autumn"}
OPPOSITES = BACKWARDS | {forwards: backwards for backwards, forwards in BACKWARDS.items()}


@dataclass(frozen=True)
class Recipe:
    scheme: Callable[[SchemeContext], Scheme]
    batch_size: int
    optim_config: OptimConfig
    shift: int = 1
    both_ways: bool = False


def _fading(progress: float) -> float:
    return min(1, 2 * (1 - progress))


def _halving(progress: float) -> float:
    return 0.5 ** int(10 * progress)


GAN_BETAS = (0.5, 0.999)
CYCLEGAN = Recipe(CycleGANScheme, 1, OptimConfig(2e-4, _fading, GAN_BETAS), both_ways=True)
UNIT_RECIPE = Recipe(UnitScheme, 1, OptimConfig(1e-4, _halving, GAN_BETAS, weight_decay=1e-4), both_ways=True)
STYLES = {
    "lite": Recipe(StyleScheme, 16, MUON, shift=0),
    "adain": Recipe(AdaINScheme, 8, OptimConfig(1e-4, lambda progress: 1 / (1 + 8 * progress))),
    "wct2": Recipe(WCT2Scheme, 8, OptimConfig(1e-4, _fading)),
}
# The paper gives no batch sizes or rates for paired training. These follow the base models where they publish any.
PAIRED = {"gcanet": (12, 1e-3), "msbdn": (16, 1e-4), "dped": (50, 5e-4)}
OTHER_PAIRED = 8, 2e-4
SHIFTS = {"dpe": 8}


def check_suits(task: str, backbone: str) -> None:
    if backbone in backbones_for(task):
        return
    if task == "style":
        choices = ", ".join(STYLE_BACKBONES)
        raise InputError(f"{backbone} has no input for a reference, so it cannot learn style. Use one of {choices}.")
    raise InputError(f"{backbone} works by copying from a reference, which {task} does not have. Use --task style.")


def recipe_for(task: str, backbone: str, pairs: str, ours: bool) -> Recipe:
    """`ours` asks for lite's losses and optimizer in place of the paper's."""
    if task == "style":
        if pairs != PHOTOS:
            raise InputError("A style model learns from plain photos. To learn a look from pairs, use --task retouch.")
        if ours != (backbone == "lite"):
            raise InputError(f"For style, {backbone} has only its own recipe. Leave out --recipe.")
        return STYLES[backbone]
    if ours:
        return Recipe(partial(GramMatching if pairs == DOMAINS else Paired, TASKS[task]), 32, MUON, shift=0)
    if pairs == DOMAINS:
        recipe = UNIT_RECIPE if backbone == "unit" else CYCLEGAN
    else:
        batch_size, rate = PAIRED.get(backbone, OTHER_PAIRED)
        recipe = Recipe(partial(PairedL1, TASKS[task]), batch_size, OptimConfig(rate, _fading))
    return replace(recipe, shift=SHIFTS.get(backbone, 1))
