"""Tells the changes of colour that a shot was meant to have (fades, dissolves, lamps, flashes) from drift.

Drift and flicker are small and the same all over the frame. A change is deliberate if it is large, or uneven.
All thresholds are natural logs of a gain.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .ramps import find_ramps, median_filtered
from .tracking import Track

LARGE_STEP, LARGE_RAMP = 0.22, 0.34  # in one frame, and in RAMP_FRAMES or more
RAMP_FRAMES = 10
SLOWEST_RAMP, BEYOND_DRIFT = 0.002, 0.9  # a ramp that is slower than this a frame is drift, up to that size
CONTRAST_WEIGHT = 0.6  # drift in gamma changes contrast more than brightness
LAMP_GAIN, LAMP_RATE, LAMP_UNEVEN = 0.1, 0.012, 0.035  # a smaller ramp is a lamp if it is this fast and uneven
UNEVEN_STEP = 0.022
DISSOLVE_FRAMES, DISSOLVE_UNEVEN = 12, 0.075
FLASH = 0.35


def deliberate_steps(shot: Track) -> Tensor:
    """[frames]: True where the step to the frame is part of a change that must stay."""
    uneven, unevenness = shot.uneven.cumsum(0), shot.uneven.std(1)
    deliberate = unevenness > max(UNEVEN_STEP, 3 * float(unevenness.median()))
    if (span := min(DISSOLVE_FRAMES, len(uneven) - 1)) > 0:
        dissolving = ((uneven[span:] - uneven[:-span]).std(1) > DISSOLVE_UNEVEN).float()
        deliberate[1:] |= F.max_pool1d(F.pad(dissolving, (span - 1, span - 1))[None], span, 1)[0] > 0
    for levels in median_filtered(_levels(shot)).T:
        for start, end in find_ramps(levels):
            size, frames = abs(float(levels[end] - levels[start])), end - start
            large = size > LARGE_STEP + (LARGE_RAMP - LARGE_STEP) * min(1, (frames - 1) / RAMP_FRAMES)
            lamp = size > max(LAMP_GAIN, LAMP_RATE * frames) and (uneven[end] - uneven[start]).std() > LAMP_UNEVEN
            if lamp or (large and size > min(SLOWEST_RAMP * frames, BEYOND_DRIFT)):
                deliberate[start + 1 : end + 1] = True
    return deliberate


def flashes(shot: Track) -> Tensor:
    """[frames]: True for a frame or two that are far brighter or darker than those around them."""
    levels = _levels(shot)
    uneven = shot.uneven.cumsum(0)
    local = (uneven - median_filtered(uneven)).std(1) > 2 * UNEVEN_STEP
    return local | ((levels - median_filtered(levels)).abs().amax(1) > FLASH)


def _levels(shot: Track) -> Tensor:
    return torch.cat([shot.brightness, CONTRAST_WEIGHT * shot.contrast[:, None]], 1).cumsum(0)
