"""The table of tasks. A new task is a file in synthesis/ and a row here."""

from functools import partial

from .losses.skin import skin_error
from .synthesis import day2dusk, dusk2day, exposure, haze, retouch, seasons, white_balance
from .synthesis.scenery import GRAPHICS, STUDIO_WORK
from .synthesis.task import TaskConfig

_scenery = partial(
    TaskConfig,
    bend_penalty=0.04,
    patch_penalty=0.04,
    glow_penalty=2.0,
    needs_regions=True,
    region_loss=skin_error,
    unchanged=GRAPHICS,
    free_waves=5,
    loss_side=43,
)
TASKS = {
    "dehaze": haze.TASK,
    "retouch": retouch.TASK,
    "exposure": exposure.TASK,
    "whitebalance": white_balance.TASK,
    "day2dusk": _scenery(
        day2dusk.sampling_weight, day2dusk.synthesise, gram_weight=0.16, detail_penalty=1.0, paints_target=True
    ),
    "dusk2day": _scenery(
        dusk2day.sampling_weight, dusk2day.synthesise, gram_weight=0.15, pulls_colour=False, unchanged=STUDIO_WORK
    ),
    "summer2autumn": _scenery(seasons.summer_weight, seasons.to_autumn, gram_weight=0.08, paints_target=True),
    "autumn2summer": _scenery(seasons.autumn_weight, seasons.to_summer, gram_weight=0.08),
}
TASK_NAMES = (*TASKS, "style")
# The tasks that go from domain B to domain A, each with the task that goes the other way.
BACKWARDS = {"dusk2day": "day2dusk", "autumn2summer": "summer2autumn"}
OPPOSITES = BACKWARDS | {forwards: backwards for backwards, forwards in BACKWARDS.items()}
