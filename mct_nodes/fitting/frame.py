"""Fits one frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..curves import Curves
from ..slicing.portable import transform
from ..tensors import unit
from . import redrawn
from .pair import Pair
from .planes import Size, blurred, dilated, ramp, scaled, size_of, typical
from .solve import OVERALL_SAMPLES, local_curves, overall_curves

UNRELATED = 0.7  # the share of edges that are new
SMOOTHEST, ROUGHEST = 1e-2, 1e-7
MIN_CELLS, MAX_CELLS = 8, 44
FIRST, FLOOR, GRAIN, ABSORBED, CAP = 0.1, 0.001, 0.015, 8, 1.3
LEAST = 0.02


class Evidence(NamedTuple):
    """What a frame's curves are to be fitted to."""

    pair: Pair
    weights: Tensor  # the pair's, less what was redrawn
    redrawn: Tensor  # a small map
    unrelated: bool


def weigh(pair: Pair) -> Evidence:
    source, target, covered, weights = pair
    graded = unit(_graded(source, overall_curves(source, target, weights, stiffness=3)))
    new, share = redrawn.new_edges(pair, graded)
    if share > UNRELATED:
        return _by_rank(pair, torch.ones_like(new))
    if not new.any():
        return Evidence(pair, weights, new, False)

    sure = weights * (1 - 0.999 * scaled(dilated(new, 1), size_of(source)))
    for _ in range(3):
        curves = overall_curves(source, target, sure * _leniency(target - graded, sure, new, 0.01), stiffness=100)
        graded = unit(_graded(source, curves))
    regions = redrawn.regions(new, (target - graded) * covered, weights)
    return Evidence(pair, weights * (scaled(regions, size_of(source)) < 0.5), regions, False)


def fit(evidence: Evidence, locality: float) -> tuple[Curves, Tensor]:
    """The curves, and a small map of where they miss the target."""
    (source, target, covered, _), weights, regions, unrelated = evidence
    smoothness = SMOOTHEST * (ROUGHEST / SMOOTHEST) ** locality

    def solve(aim: Tensor, say: Tensor, stiffness: float) -> Curves:
        if locality and not unrelated:
            return local_curves(source, aim, say, _grid(size_of(source), locality), smoothness, stiffness)
        return overall_curves(source, aim, say, 1e5 if unrelated else stiffness)

    first = solve(target, weights, FIRST)
    result = _graded(source, first)
    error = target - unit(result)
    # The slice clamps, so where the target is black or white the curves may pass it.
    aim = torch.where(((target > 0.995) & (result > 1)) | ((target < 0.005) & (result < 0)), result, target)
    aim = aim - _averaging_bias(source, first, error, weights)
    # A clean target earns finely shaped curves. A grainy one would only make them wobble.
    grain = typical(error.square().mean(0, keepdim=True), weights)
    curves = solve(aim, weights * _leniency(error, weights, regions, LEAST), float(grain + FLOOR**2) / GRAIN**2)
    error = (target - unit(_graded(source, curves))) * covered
    # Every frame of a batch gets the same grid, whatever became of it.
    knots = curves.knots.expand(1, *_grid(size_of(source), locality), -1, -1, -1)
    return Curves(knots), regions if unrelated else _missed(error, regions)


def _averaging_bias(source: Tensor, curves: Curves, error: Tensor, weights: Tensor) -> Tensor:
    """What the target owes to being small. Each pixel is a mean of finer ones, and a curve of a mean is no mean of curves.

    The finer pixels are taken to vary as the neighbours do, and the error says how much of that effect there is.
    """
    detail = source - blurred(source, 1.0)
    grey = detail.mean(0, keepdim=True)
    spread = blurred(detail * grey, 1.0) * (blurred(grey.square(), 1.0) + 1e-7).rsqrt()
    spread = spread.clamp(-source, source).clamp(source - 1, 1 - source)
    darker, same, lighter = (unit(_graded(source + side * spread, curves)) for side in (-1, 0, 1))
    bias = (darker + lighter) / 2 - same
    fine_bias, fine_error = (planes - blurred(planes, 1.5) for planes in (bias, error))
    amount = (weights * fine_bias * fine_error).sum() / ((weights * fine_bias.square()).sum() + 1e-9)
    return bias * (ABSORBED * amount).clamp(0, CAP)


def _graded(source: Tensor, curves: Curves) -> Tensor:
    return transform(source.movedim(0, -1)[None], curves)[0].movedim(-1, 0).contiguous()


class Pool:
    """Gathers pixels from every frame, for one grade that fits them all."""

    def __init__(self, frames: int) -> None:
        self._each, self._samples = max(OVERALL_SAMPLES // frames, 64), list[Tensor]()

    def add(self, evidence: Evidence) -> None:
        pixels = torch.cat([evidence.pair.source, evidence.pair.target, evidence.weights]).flatten(1)
        order = torch.randperm(pixels.shape[1], generator=torch.Generator().manual_seed(len(self._samples)))
        self._samples.append(pixels[:, order[: self._each]])

    def curves(self) -> Curves:
        source, target, weights = torch.cat(self._samples, 1).split(3)
        return overall_curves(source, target, weights)


def _missed(error: Tensor, regions: Tensor) -> Tensor:
    visible = ramp(redrawn.misfit(error, regions), 0.04, 0.08)
    return ramp(blurred(dilated(torch.maximum(visible, regions), 1), 0.8), 0.05, 0.8)


def _grid(size: Size, locality: float) -> Size:
    """Nearly square cells."""
    cells = MIN_CELLS * (MAX_CELLS / MIN_CELLS) ** locality
    stretch = min(max(size[1] / size[0], 1 / 16), 16) ** 0.5
    return (round(cells / stretch) + 1, round(cells * stretch) + 1) if locality else (1, 1)


def _leniency(error: Tensor, weights: Tensor, like: Tensor, least: float) -> Tensor:
    """Cauchy weights: places that the fit misses by far more than most have less say in the next round."""
    size = redrawn.misfit(error, like)
    scale = (2 * typical(size, blurred(weights, 0.5, size_of(like)))).clamp(min=least)
    return scaled(1 / (1 + (size / scale).square()), size_of(error))


def _by_rank(pair: Pair, regions: Tensor) -> Evidence:
    """With no pixel to pair another with, each takes the target's value of its own rank, channel by channel."""
    ranks = pair.source.flatten(1).argsort(1).argsort(1)
    target = pair.target.flatten(1).sort(1).values.gather(1, ranks).view_as(pair.source)
    return Evidence(pair._replace(target=target), pair.weights, regions, True)
