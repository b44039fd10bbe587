"""Local affine colour maps by a coarse-to-fine guided filter (He, Sun and Tang, 2010).

A field, [4, 3, rows, columns], holds for each node of a grid the change to a colour: rows 0 to 2 multiply its
channels and row 3 is added. Each level of a pyramid fits what the coarser ones left, so holes fill from around them.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import Size, blurred, centres, size_of, typical

BROAD_NODES = 8  # along a side
COARSEST = 4  # nodes along the longer side
WINDOW, SMOOTHING = 0.6, 0.6  # sigmas in nodes: of the regression's window, and over its coefficients
LAST_WINDOW, LAST_SMOOTHING = 0.5, 0.4
# The ridge on the slopes: a constant, and a multiple of the variance that they leave unexplained. Without the second,
# detail that the editor moved a little would dilute the slopes and blur the original.
RIDGE, RIDGE_PER_UNEXPLAINED = 2e-5, 70.0
FLARE = 0.35  # added to a colour before a change is read as a gain, so that shadows' noise is not amplified
SPARSE = 0.02  # a window with this much weight takes half of its step
FAINTEST_STEP = 1e-5  # for each node along a side: a smaller step is mostly dropped


class Moments(NamedTuple):
    """Weighted means around each node, of the terms (red, green, blue, 1) and the change that is wanted."""

    terms: Tensor  # [4, 4, rows, columns]
    cross: Tensor  # [4, 3, rows, columns]
    change: Tensor  # [rows, columns]: its square, summed over the channels

    def after(self, field: Tensor) -> "Moments":
        """The same for what the field leaves to do."""
        cross = self.cross - _product(self.terms, field)
        return Moments(self.terms, cross, self.change - (field * (self.cross + cross)).sum((0, 1)))

    def pooled(self, grid: Size, sigma: float) -> "Moments":
        return Moments(*(blurred(splat(each, grid, nodes=True), sigma) for each in self))


def fit_field(guide: Tensor, target: Tensor, weights: Tensor, grid: Size) -> Tensor:
    """From planes [3, height, width] and weights [1, height, width]."""
    terms, change = torch.cat([guide, torch.ones_like(weights)]), target - guide
    weighted = terms * weights
    products = weighted[:, None] * terms, weighted[:, None] * change, (change.square() * weights[0]).sum(0)
    moments = Moments(*(splat(each, grid) for each in products))
    levels = [grid]
    while max(levels[-1]) > COARSEST:
        levels.append((levels[-1][0] // 2 + 1, levels[-1][1] // 2 + 1))
    grain = _grain(moments.pooled(levels[min(1, len(levels) - 1)], WINDOW))

    def shrunk(step: Tensor, explained: Tensor) -> Tensor:
        """Wiener-like shrinkage: a step that explains no more than the grain would is dropped."""
        noise = explained.numel() * (grain / weights.numel() + FAINTEST_STEP**2)
        signal = blurred(explained, 1.0).square_()
        return step.mul_(signal / (signal + noise**2))

    # Broad light goes first, or slopes would explain it by whichever colours happen to lie under it.
    field = spread(
        _broad_light(moments, [level for level in levels if level[0] * level[1] <= BROAD_NODES**2]), grid, nodes=True
    )
    for level in reversed(levels):
        step = shrunk(*_regression(moments.after(field).pooled(level, WINDOW)))
        field += spread(blurred(step, SMOOTHING), grid, nodes=True)
    # A last pass of light alone, in a smaller window, sharpens the edges of beams and lamps.
    step, wanted = _light(blurred(_light_sums(moments, field), LAST_WINDOW))
    return field.add_(blurred(shrunk(step, wanted.square().mean(0)), LAST_SMOOTHING))


def _broad_light(moments: Moments, levels: list[Size]) -> Tensor:
    moments = Moments(*(splat(each, levels[0], nodes=True) for each in moments))
    field = torch.zeros_like(moments.cross)
    for level in reversed(levels):
        step, _ = _light(blurred(splat(_light_sums(moments, field), level, nodes=True), WINDOW))
        field += spread(step, levels[0], nodes=True)
    return field


def _light_sums(moments: Moments, field: Tensor) -> Tensor:
    return torch.cat([moments.terms[3], moments.cross[3] - _product(moments.terms[3:], field)[0]])


def _light(sums: Tensor) -> tuple[Tensor, Tensor]:
    """The field of gains that makes each node's mean change, and that change."""
    colour, wanted = sums[:3] / (sums[3] + 1e-9), sums[4:] / (sums[3] + SPARSE)
    return _through_mean(torch.diag_embed(_gain(colour, wanted).movedim(0, -1), 0, 0, 1), colour, wanted), wanted


def grid_for(shape: Size, nodes: float) -> Size:
    """Nearly square cells, as many as a square picture has with that many nodes along a side."""
    stretch = min(max(shape[1] / shape[0], 1 / 16), 16) ** 0.5
    return max(round(nodes / stretch), 2), max(round(nodes * stretch), 2)


def through_field(guide: Tensor, field: Tensor) -> Tensor:
    """The guide's planes after the field's change, unclamped."""
    maps = spread(field, size_of(guide))
    return (guide + maps[3]).addcmul_(maps[0], guide[0]).addcmul_(maps[1], guide[1]).addcmul_(maps[2], guide[2])


def local_knots(table: Tensor, field: Tensor) -> Tensor:
    """[1, rows, columns, 3, knots, 3]: a table's curves followed by the field."""
    terms = torch.cat([table, torch.full_like(table[:, :1], 1 / 3)], 1)
    unit = torch.eye(3, dtype=table.dtype, device=table.device)
    knots = torch.addmm(table.flatten(), field.flatten(0, 1).flatten(1).T, torch.kron(terms.T.contiguous(), unit))
    return knots.view(1, *size_of(field), 3, -1, 3)


def splat(planes: Tensor, grid: Size, nodes: bool = False) -> Tensor:
    """Each node's mean of the pixels around it, or of a finer grid's nodes, by bilinear weights."""
    if nodes and size_of(planes) == grid:
        return planes
    down, across = (_bilinear(side, count, nodes)[1] for side, count in zip(size_of(planes), grid, strict=True))
    return down @ (planes @ across.T)


def spread(planes: Tensor, size: Size, nodes: bool = False) -> Tensor:
    """A grid's values at each pixel, or at a finer grid's nodes."""
    if nodes and size_of(planes) == size:
        return planes
    down, across = (_bilinear(side, count, nodes)[0] for side, count in zip(size, size_of(planes), strict=True))
    return (down @ planes) @ across.T


def _regression(moments: Moments) -> tuple[Tensor, Tensor]:
    """Each window's ridge regression, as a field, and the mean square of the change that it explains."""
    colour, covariance, cross, variance = _centred(moments)
    total = moments.terms[3, 3] + SPARSE
    wanted = moments.cross[3] / total
    prior = _gain(colour, wanted)
    slopes = _slopes(covariance, cross, RIDGE * total, prior)
    unexplained = (variance - _explained(covariance, cross, slopes)).relu_()
    # Where the slopes explain nearly all, as at an edge that both pictures have, they are trusted further.
    unexplained *= (unexplained / (variance.relu() + 1e-12)).clamp_(max=1) ** 2
    slopes = _slopes(covariance, cross, RIDGE * total + RIDGE_PER_UNEXPLAINED * unexplained, prior)
    explained = wanted.square().sum(0) + _explained(covariance, cross, slopes).relu_() / total
    return _through_mean(slopes, colour, wanted), explained / 3


def _grain(moments: Moments) -> float:
    """The variance that a local affine map leaves in the quieter windows."""
    colour, covariance, cross, variance = _centred(moments)
    count = moments.terms[3, 3]
    slopes = _slopes(covariance, cross, RIDGE * (count + SPARSE), torch.zeros_like(colour))
    return max(float(typical((variance - _explained(covariance, cross, slopes)) / (3 * count + 1e-9), count)), 0)


def _centred(moments: Moments) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean colour, and the three moments about their means."""
    terms, cross, change = moments
    count = terms[3, 3] + 1e-9
    colour = terms[3, :3] / count
    variance = change - cross[3].square().sum(0) / count
    return colour, terms[:3, :3] - colour[:, None] * terms[3, :3], cross[:3] - colour[:, None] * cross[3], variance


def _gain(colour: Tensor, wanted: Tensor) -> Tensor:
    """The slope of each channel if the change is one of light, which is assumed where no detail says otherwise."""
    return wanted / (colour.clamp(min=0) + FLARE)


def _slopes(covariance: Tensor, cross: Tensor, ridge: Tensor, prior: Tensor) -> Tensor:
    """Solves each 3 x 3 system by LDL factorisation. `linalg.solve` takes ten times as long on so many."""
    aim = cross.clone()
    aim.diagonal().add_((prior * ridge).movedim(0, -1))
    (a, b, c), (_, d, e), (_, _, f) = covariance
    first = a.relu() + ridge
    b_share, c_share = b / first, c / first
    second, e = (d - b * b_share).relu_().add_(ridge), e - c * b_share
    e_share = e / second
    third = (f - c * c_share - e * e_share).relu_().add_(ridge)
    red, green, blue = aim
    green.addcmul_(red, b_share, value=-1)
    blue.addcmul_(red, c_share, value=-1).addcmul_(green, e_share, value=-1).div_(third)
    green.div_(second).addcmul_(blue, e_share, value=-1)
    red.div_(first).addcmul_(green, b_share, value=-1).addcmul_(blue, c_share, value=-1)
    return aim


def _explained(covariance: Tensor, cross: Tensor, slopes: Tensor) -> Tensor:
    return (slopes * (2 * cross - _product(covariance, slopes))).sum((0, 1))


def _through_mean(slopes: Tensor, colour: Tensor, wanted: Tensor) -> Tensor:
    """The field with these slopes that changes the mean colour as wanted."""
    return torch.cat([slopes, (wanted - (slopes * colour[:, None]).sum(0))[None]])


def _product(first: Tensor, second: Tensor) -> Tensor:
    """The matrix product over the two leading axes."""
    total = first[:, :1] * second[0]
    for index in range(1, len(second)):
        total.addcmul_(first[:, index, None], second[index])
    return total


@functools.lru_cache(256)
@torch.inference_mode(False)
def _bilinear(side: int, count: int, nodes: bool) -> tuple[Tensor, Tensor]:
    """The weights of `count` nodes at each of `side` places, and their transpose with rows that sum to 1."""
    places = torch.linspace(-1, 1, side, dtype=torch.float32, device="cpu") if nodes else centres(side)
    weights = (1 - ((places[:, None] + 1) * (count - 1) / 2 - torch.arange(count, device="cpu")).abs()).relu()
    return weights, (weights / weights.sum(0).clamp(min=1e-6)).T.contiguous()
