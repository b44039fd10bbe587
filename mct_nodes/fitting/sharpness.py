"""Makes two pictures equally sharp. Curves fitted to a softer target would take contrast from the original's detail."""

import math

import torch
from torch import Tensor

from ..ops.filters import blurred

RADII = (0.45, 0.55, 0.7, 0.9, 1.2, 1.6, 2.2)
# A target may really have gained local contrast, as by dehazing, so it gets more leeway that way.
SOFTER, SHARPER = -0.1, 0.25


def equally_sharp(source: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    greys = torch.stack([source.mean(0), target.mean(0)])
    gap = _sharpness_gap(greys, weights)
    if SOFTER < gap < SHARPER:
        return source, target
    sharper, best = int(gap > 0), None
    for radius in RADII:
        trial = greys.clone()
        trial[sharper] = blurred(greys[sharper], radius)
        if abs(left := _sharpness_gap(trial, weights)) > abs(gap):
            break
        gap, best = left, radius
    if best is None:
        return source, target
    return (source, blurred(target, best)) if sharper else (blurred(source, best), target)


def _sharpness_gap(greys: Tensor, weights: Tensor) -> float:
    """Above 0 if the target's fine detail follows the source's more strongly than its coarse detail does."""
    soft = blurred(greys, 1.5)
    bands = torch.stack([greys - soft, soft - blurred(soft, 3.0)])
    bands = bands * (blurred(bands[1].square(), 4.0) + 0.004**2).rsqrt()  # whatever the local contrast
    fine, coarse = ((bands * bands[:, :1] * weights).mean((2, 3)) + 1e-4).tolist()
    if min(*fine, *coarse) <= 1e-3:
        return 0.0  # nothing in common to judge by
    return math.log(fine[1] / fine[0] * coarse[0] / coarse[1])
