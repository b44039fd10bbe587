"""Fits one frame: first decides which pixels to believe, then solves twice."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..curves import Curves
from ..ops.filters import Size, blurred, dilated, mean, scaled, size_of, typical
from ..utils.tensors import clamp01, linear_step
from . import outliers
from .least_squares import OVERALL_SAMPLES, local_curves, overall_curves, regraded
from .preprocess import Pair

UNRELATED_EDGES, UNRELATED_AREA = 0.7, 0.4  # the shares that are new in two different pictures
SMOOTHEST, ROUGHEST = 1e-2, 1e-7  # at the ends of locality
MIN_CELLS, MAX_CELLS = 8, 44
TRIAL_LOCALITY, TRIAL_SMOOTHNESS = 0.55, 3e-6
FIRST_STIFFNESS = 0.1
LEAST_GRAIN, USUAL_GRAIN = 0.001, 0.03
USUAL_CLARITY = 15.0  # how far local light usually stands out from grain, in energy
MAX_CAUTION = 1000.0
BELL = ((0.6, 0.35), (1.8, 0.15))  # each side of a bell curve, as distances and shares
ABSORBED, MAX_BIAS = 8.0, 1.3


class Evidence(NamedTuple):
    """What a frame's curves are to be fitted to."""

    pair: Pair  # with no weight on what was redrawn
    redrawn: Tensor  # a small map
    leftover: Tensor  # the error of one overall grade
    unrelated: bool = False


def weigh(pair: Pair) -> Evidence:
    source, target, covered, weights = pair
    graded = clamp01(regraded(source, overall_curves(source, target, weights, stiffness=3)))
    new, new_share = outliers.new_edges(pair, graded)
    if not new.any():
        return Evidence(pair, new, target - graded)

    sure = weights * (1 - 0.999 * scaled(dilated(new, 1).sign(), size_of(source)))
    for _ in range(3):
        curves = overall_curves(source, target, sure * _leniency(target - graded, sure, new, 0.01), stiffness=100)
        graded = clamp01(regraded(source, curves))
    regions = outliers.regions(new, (target - graded) * covered, weights)
    kept = _outside(regions, weights)
    if not kept.any() or (new_share > UNRELATED_EDGES and kept.sum() < (1 - UNRELATED_AREA) * weights.sum()):
        return Evidence(pair._replace(target=_recoloured(pair)), torch.ones_like(new), torch.zeros_like(source), True)

    # A region that local curves can make after all is light, not a drawing.
    trial = local_curves(source, target, weights, _grid(size_of(source), TRIAL_LOCALITY), TRIAL_SMOOTHNESS, 1)
    regions = outliers.confirmed(regions, source, (target - clamp01(regraded(source, trial))) * covered)
    return Evidence(pair._replace(weights=_outside(regions, weights)), regions, target - graded)


def fit(evidence: Evidence, locality: float) -> tuple[Curves, Tensor]:
    """The curves, and a small map of where they miss the target."""
    (source, target, covered, weights), regions, leftover, unrelated = evidence
    grid, smoothness = _grid(size_of(source), locality), SMOOTHEST * (ROUGHEST / SMOOTHEST) ** locality
    if unrelated:  # on the same grid as the other frames of its batch
        return Curves(overall_curves(source, target, weights).knots.expand(1, *grid, -1, -1, -1)), regions

    def solve(aim: Tensor, say: Tensor, stiffness: float, caution: float) -> Curves:
        if locality:
            return local_curves(source, aim, say, grid, smoothness * caution, stiffness)
        return overall_curves(source, aim, say, stiffness)

    first = solve(target, weights, FIRST_STIFFNESS, 1)
    result = regraded(source, first)
    shown = clamp01(result)
    error = target - shown
    # The slice clamps, so where the target is black or white the curves may pass it.
    aim = torch.where(((target > 0.995) & (result > 1)) | ((target < 0.005) & (result < 0)), result, target)
    aim = aim - _averaging_bias(source, first, shown, error, weights)
    # Grain would make the curves wobble and the grid blotchy. Both get as much freedom as the target has earned.
    grain = float(mean(error.square().clamp(max=0.003), weights)) + LEAST_GRAIN**2
    local_light = float(mean(blurred(leftover * weights, 4.0).square(), weights))
    caution = min(0.5 + USUAL_CLARITY * grain / (local_light + 1e-9), MAX_CAUTION)
    curves = solve(aim, weights * _leniency(error, weights, regions, 0.02), grain / USUAL_GRAIN**2, caution)
    return curves, _missed((target - clamp01(regraded(source, curves))) * covered, regions)


class Pool:
    """Gathers pixels from every frame, for one grade that fits them all."""

    def __init__(self, frames: int) -> None:
        self._each, self._samples = max(OVERALL_SAMPLES // frames, 64), list[Tensor]()

    def add(self, pair: Pair) -> None:
        pixels = torch.cat([pair.source, pair.target, pair.weights]).flatten(1)
        odds = pixels[-1] + 1e-12
        chosen = torch.multinomial(odds, self._each, True, generator=torch.Generator().manual_seed(0))
        self._samples.append(pixels[:-1, chosen])

    def curves(self) -> Curves:
        source, target = torch.cat(self._samples, 1).split(3)
        return overall_curves(source, target, torch.ones_like(source[:1]))


def _outside(regions: Tensor, weights: Tensor) -> Tensor:
    return weights * (scaled(regions, size_of(weights)) < 0.5)


def _averaging_bias(source: Tensor, curves: Curves, shown: Tensor, error: Tensor, weights: Tensor) -> Tensor:
    """What the target owes to being small: its pixels are means, and a curve of a mean is no mean of curves.

    The pixels inside each are taken to vary as its neighbours do. The error's fine part says how much of this effect
    there is, though the first fit has absorbed most of it.
    """
    detail = source - blurred(source, 1.0)
    grey = detail.mean(0, keepdim=True)
    spread = blurred(detail * grey, 1.0) * (blurred(grey.square(), 1.0) + 1e-7).rsqrt()
    bias = -shown
    for distance, share in BELL:
        step = (distance * spread).clamp(-source, source).clamp(source - 1, 1 - source)
        bias += share * (clamp01(regraded(source - step, curves)) + clamp01(regraded(source + step, curves)))
    fine_bias, fine_error = (planes - blurred(planes, 1.5) for planes in (bias, error))
    amount = mean(fine_bias * fine_error, weights) / (mean(fine_bias.square(), weights) + 1e-12)
    return bias * (ABSORBED * amount).clamp(0, MAX_BIAS)


def _leniency(error: Tensor, weights: Tensor, like: Tensor, least: float) -> Tensor:
    """Cauchy weights: places that the fit misses by far more than most have less say in the next round."""
    size = outliers.misfit(error, like)
    scale = (2 * typical(size, blurred(weights, 0.5, size_of(like)))).clamp(min=least)
    return scaled(1 / (1 + (size / scale).square()), size_of(error))


def _missed(error: Tensor, regions: Tensor) -> Tensor:
    visible = linear_step(outliers.misfit(error, regions), 0.04, 0.08)
    return linear_step(blurred(torch.maximum(dilated(visible, 1), regions), 0.8), 0.05, 0.8)


def _grid(size: Size, locality: float) -> Size:
    """Nearly square cells."""
    cells = MIN_CELLS * (MAX_CELLS / MIN_CELLS) ** locality
    stretch = min(max(size[1] / size[0], 1 / 16), 16) ** 0.5
    return (round(cells / stretch) + 1, round(cells * stretch) + 1) if locality else (1, 1)


def _recoloured(pair: Pair) -> Tensor:
    """The source with the mean of each of the target's channels, and nearer its contrast."""
    both = torch.stack([pair.source, pair.target])
    shares = (pair.weights + 1e-12) / (pair.weights + 1e-12).sum()
    means = (both * shares).sum((2, 3), keepdim=True)
    own, wanted = ((both - means).square() * shares).sum((2, 3), keepdim=True).sqrt() + 0.01
    return (pair.source - means[0]) * torch.clamp(wanted / own, 0.5, 2) + means[1]
