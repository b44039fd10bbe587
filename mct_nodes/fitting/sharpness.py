"""Makes two pictures equally sharp. Curves fitted to a softer target would take contrast from the original's detail."""

import math

import torch
from torch import Tensor

from ..ops.filters import band_pass, blurred
from .preprocess import Pair

SIGMAS = (0.45, 0.55, 0.7, 0.85, 1.0, 1.15, 1.35, 1.6, 2.0)
CLOSE_ENOUGH = 0.15  # the gaps are logarithms of a ratio of contrasts
# A target may really have gained local contrast, as by dehazing, so it gets more leeway that way.
SOFTER, SHARPER = -0.1, 0.13


def equally_sharp(pair: Pair) -> Pair:
    greys = torch.stack([pair.source.mean(0), pair.target.mean(0)])
    gap = _sharpness_gap(greys, pair.weights)
    if SOFTER < gap < SHARPER:
        return pair
    sharper, best = int(gap > 0), None
    for sigma in SIGMAS:
        trial = greys.clone()
        trial[sharper] = blurred(greys[sharper], sigma)
        if abs(left := _sharpness_gap(trial, pair.weights)) > abs(gap):
            break
        gap, best = left, sigma
        if abs(gap) < CLOSE_ENOUGH:
            break
    if best is None:
        return pair
    if sharper:
        return pair._replace(target=blurred(pair.target, best))
    return pair._replace(source=blurred(pair.source, best))


def _sharpness_gap(greys: Tensor, weights: Tensor) -> float:
    """Above 0 if the target's fine detail follows the source's more strongly than its coarse detail does."""
    soft, band, gain = band_pass(greys, 1.5, 3.0)
    bands = torch.stack([greys - soft, band]) * gain
    fine, coarse = ((bands * bands[:, :1] * weights).mean((2, 3)) + 1e-4).tolist()
    if min(*fine, *coarse) <= 1e-3:
        return 0.0  # nothing in common to judge by
    return math.log(fine[1] / fine[0] * coarse[0] / coarse[1])
