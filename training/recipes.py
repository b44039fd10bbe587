"""Chooses the scheme and the optimizer for a task, a backbone and a kind of data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

from mct_nodes import InputError
from mct_nodes.backbones import STYLE_BACKBONES, backbones_for
from mct_nodes.backbones.base import TrainingSpec

from .engine.optim import MUON, OptimConfig
from .schemes.adain import AdaINScheme
from .schemes.base import Scheme, SchemeContext
from .schemes.cyclegan import CycleGANScheme
from .schemes.gram_matching import GramMatching
from .schemes.lite_style import StyleScheme
from .schemes.paired import Paired, PairedL1
from .schemes.unit import UNITScheme
from .schemes.wct2 import WCT2Scheme
from .synthesis.task import TaskConfig

LITE, PAPER = RECIPES = ("lite", "paper")
LITE_BATCH_SIZE = 32
GAN_BETAS = (0.5, 0.999)


class Supervision(Enum):
    """Where a run's pairs come from. A weights file records the value."""

    PHOTOS = "synthesised"
    PAIRS = "given"
    DOMAINS = "none"


@dataclass(frozen=True)
class Recipe:
    scheme: Callable[[SchemeContext], Scheme]
    batch_size: int
    optim_config: OptimConfig
    shift: int = 0
    both_ways: bool = False


def _linear_decay(done: float) -> float:
    """Constant over the first half."""
    return min(1, 2 * (1 - done))


def _step_decay(done: float) -> float:
    return 0.5 ** int(10 * done)


# For style, and for two sets under the paper's recipe. A backbone's TrainingSpec names its row.
SCHEMES = {
    "cyclegan": Recipe(CycleGANScheme, 1, OptimConfig(2e-4, _linear_decay, GAN_BETAS), both_ways=True),
    "unit": Recipe(UNITScheme, 1, OptimConfig(1e-4, _step_decay, GAN_BETAS, weight_decay=1e-4), both_ways=True),
    "lite_style": Recipe(StyleScheme, 16, MUON),
    "adain": Recipe(AdaINScheme, 8, OptimConfig(2e-4, _linear_decay)),
    "wct2": Recipe(WCT2Scheme, 4, OptimConfig(3e-4, _linear_decay)),
}


def check_suits(task: str, backbone: str) -> None:
    if backbone in backbones_for(task):
        return
    if task == "style":
        choices = ", ".join(STYLE_BACKBONES)
        raise InputError(f"{backbone} has no input for a reference, so it cannot learn style. Use one of {choices}.")
    raise InputError(f"{backbone} works by copying from a reference, which {task} does not have. Use --task style.")


def recipe_for(task: TaskConfig | None, spec: TrainingSpec, supervision: Supervision, name: str) -> Recipe:
    """`task` is None for style. `name` is one of RECIPES."""
    if task is None:
        if supervision is not Supervision.PHOTOS:
            raise InputError("A style model learns from plain photos. To learn a look from pairs, use --task retouch.")
        if name != spec.recipe:
            raise InputError("For style, each backbone has only its own recipe. Leave out --recipe.")
        recipe = SCHEMES[spec.scheme]
    elif name == LITE:
        scheme = GramMatching if supervision is Supervision.DOMAINS else Paired
        recipe = Recipe(partial(scheme, task), LITE_BATCH_SIZE, MUON)
    elif supervision is Supervision.DOMAINS:
        recipe = SCHEMES[spec.scheme]
    else:
        task = replace(task, unchanged=None)  # the paper trains on changed pairs alone
        recipe = Recipe(partial(PairedL1, task), spec.batch_size, OptimConfig(spec.learning_rate, _linear_decay))
    return replace(recipe, shift=spec.shift) if name == PAPER else recipe
