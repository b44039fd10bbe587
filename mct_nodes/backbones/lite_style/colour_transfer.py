"""Colour transfer in closed form, by matching moments. Each step changes nothing where its two sides agree.

A cell's moments are the mean of f f' over its colours, for f = (1, Y, Cb, Cr, mid-tone). A change to a cell has seven
terms: a shift of Y, Cb and Cr; the gains of Y and of chroma, less 1; and the slopes of Cb and Cr against Y (the tint).
"""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.colour_stats import features_of_knots
from ...ops.interpolation import hat_basis
from ...ops.linalg import solve_positive_definite
from ...utils.colour import to_rgb
from ...utils.tensors import device_constant

CHANGE_TERMS = 7
LUMA_FLOOR, CHROMA_FLOOR = 0.03, 0.003  # standard deviations below these are noise, and are not stretched
FEATURE_NOISE = (0, 0.07, 0.028, 0.028, 0.035)  # the ridge of `blend`: colours closer than this are not told apart
MAX_GAIN, MIN_LUMA_GAIN = 2.0, 0.25
END_STIFFNESS = 0.15  # the ridge that holds black and white in `tone_curve`

Matrix = tuple[tuple[float, ...], ...]


def diagonal(*values: float, columns: slice = slice(None)) -> Matrix:
    return tuple(
        tuple(value * (row == column) for column, value in enumerate(values))[columns] for row in range(len(values))
    )


RIDGE = diagonal(*(noise**2 for noise in FEATURE_NOISE))
UNIT_COLOURS = diagonal(1, 1, 1, 1, columns=slice(3))  # Y, Cb and Cr alone, then no colour
IDENTITY_MAP = diagonal(1, 1, 1, 1, 1, columns=slice(1, 4))


def tone_curve(given: Tensor, wanted: Tensor, knots: int, stiffness: Tensor) -> Tensor:
    """A smoothing spline [frames, knots] that takes each given level near its wanted one."""
    basis = hat_basis(given, knots)
    bends, ends = device_constant(_spline_penalties(knots), given)
    normal = torch.addcmul(basis.mT @ basis + ends, stiffness[..., None], bends)
    change = solve_positive_definite(normal, basis.mT @ (wanted - given)[..., None])[..., 0]
    return change + torch.linspace(0, 1, knots, device=given.device)


@functools.cache
def _spline_penalties(knots: int) -> tuple[Matrix, Matrix]:
    """Quadratic forms on a curve's second differences, and on its two ends."""
    second = np.diff(np.eye(knots), 2, 0)
    return tuple(map(tuple, (second.T @ second).tolist())), diagonal(END_STIFFNESS, *[0] * (knots - 2), END_STIFFNESS)


def statistics(moments: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean YCbCr, the standard deviation of Y, the tint, and the deviation of the chroma that is left."""
    mean = moments[..., 0, 1:4]
    covariance = moments[..., 1:4, 1:4] - mean[..., None] * mean[..., None, :]
    luma_variance = covariance[..., 0, :1] + LUMA_FLOOR**2
    tint = covariance[..., 0, 1:] / luma_variance
    chroma_variance = covariance.diagonal(0, -2, -1)[..., 1:] - tint.square() * luma_variance
    return mean, luma_variance.sqrt(), tint, (chroma_variance.sum(-1, keepdim=True).relu() + CHROMA_FLOOR**2).sqrt()


def change_between(given: Tensor, wanted: Tensor, centre: Tensor) -> Tensor:
    """The change that gives one set of moments the other's statistics, for a cell whose mean colour is `centre`."""
    (mean, luma, tint, chroma), (new_mean, new_luma, new_tint, new_chroma) = statistics(given), statistics(wanted)
    luma_gain, chroma_gain = (new_luma / luma).clamp(max=MAX_GAIN), (new_chroma / chroma).clamp(max=MAX_GAIN)
    slopes = torch.cat([luma_gain - 1, chroma_gain - 1, new_tint * luma_gain - tint * chroma_gain], -1)
    return torch.cat([new_mean - mean + _linear_part(centre - mean, slopes), slopes], -1)


def _linear_part(offset: Tensor, slopes: Tensor) -> Tensor:
    """What a change's gains and tint add to a colour at this offset from its centre."""
    luma, chroma = offset[..., :1], offset[..., 1:]
    return torch.cat([luma * slopes[..., :1], chroma * slopes[..., 1:2] + luma * slopes[..., 2:]], -1)


def blend(moments: Tensor, changes: Tensor, windows: Tensor) -> Tensor:
    """For each window of weights over the cells, the ridge regression [5, 3] of their changes on the features f.

    As in a guided filter, this keeps edges clean: in a window with sky and land, the map tells them apart by colour.
    """
    slopes = changes[..., None, 3:]
    offset = changes[..., None, :3] - _linear_part(moments[..., :1, 1:4], slopes)
    maps = torch.cat([offset, _linear_part(device_constant(UNIT_COLOURS, changes), slopes)], -2)
    moments = moments + device_constant(RIDGE, moments)
    sums = (windows @ torch.cat([moments, moments @ maps], -1).flatten(2)).unflatten(2, (5, 8))
    best = solve_positive_definite(sums[..., :5], sums[..., 5:])
    # Y must keep rising, so it loses its mid-tone term and gets a floor under its gain. The offset keeps its mean.
    excess = torch.stack([(best[..., 1, 0] + 1 - MIN_LUMA_GAIN).clamp(max=0), best[..., 4, 0]], -1)
    offset = (excess * sums[..., 0, 1:5:3]).sum(-1) / sums[..., 0, 0]
    zero = torch.zeros_like(offset)
    return best + F.pad(torch.stack([offset, -excess[..., 0], zero, zero, -excess[..., 1]], -1)[..., None], (0, 2))


def as_knots(tones: Tensor, maps: Tensor, chroma_gain: Tensor) -> Tensor:
    """The knots for a tone curve [frames, knots], then maps [frames, rows, columns, 5, 3], then a gain on chroma."""
    maps = maps + device_constant(IDENTITY_MAP, maps)
    maps = to_rgb(maps * F.pad(chroma_gain.expand(-1, 2), (1, 0), value=1)[:, None, None, None])
    return torch.unflatten(torch.einsum("bkf,brcfo->brcko", features_of_knots(tones), maps), 3, (3, -1))
