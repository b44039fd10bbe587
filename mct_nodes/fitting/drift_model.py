"""Estimates a small colour drift among large, intended changes, by iteratively reweighted least squares.

Drift is a sum of a few modes, each with a Gaussian prior, so colours that only the new content has are hardly moved.
"""

import functools
import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import Size, blurred
from .guided_filter import FLARE, splat
from .least_squares import curve_basis, identity_table, samples

SAMPLES = 1000
# Graduated non-convexity: the scale of the Geman-McClure weights in each round, as an RMS over the channels.
SCALES = (0.15, 0.07, 0.035, 0.02)
CAUTIOUS_ROUNDS = 3
INDEPENDENT_SAMPLES = 12  # errors are correlated over a picture, so its pixels count only as this many
# The prior's standard deviations, for a mode that the channels share and for each channel's own.
GAIN, BLACK, GAMMA, CONTRAST = (0.06, 0.05), (0.02, 0.012), (0.12, 0.04), (0.1, 0.03)
SATURATION, CROSSTALK = 0.12, 0.04
LOCAL_SIGMAS = 8.0, 2.5, 0.9  # in nodes, coarse to fine
LOCAL_SCALE, LARGEST_LOCAL = 0.04, 0.035  # of the weights, and the change that is only half taken out
LOCAL_SPARSE = 0.02  # a window with this share of the highest weight takes half of its step


class Drift(NamedTuple):
    table: Tensor  # from the edit's colours to the original's
    size: float  # the RMS of its change on the trusted pixels


def estimate_drift(edit: Tensor, original: Tensor, weights: Tensor, trusted: Tensor, knots: int) -> Drift:
    """From planes. The first rounds, which start from no change, use only the `trusted` weights."""
    colours, change, rest = samples(torch.cat([edit, original - edit, weights, trusted]), SAMPLES).split(3, 1)
    weights, trusted = rest.T
    modes = _modes(knots)
    # [modes, 3, pixels]: what each mode does to each sample. The prior keeps float32 well enough conditioned.
    effects, wanted = (
        (modes.mT.flatten(0, 1) @ curve_basis(colours, knots).T).view(len(modes), 3, -1),
        change.T.contiguous(),
    )
    error = wanted.square().mean(0)
    for index, scale in enumerate(SCALES):
        inliers = geman_mcclure(error, scale).mul_(trusted if index < CAUTIOUS_ROUNDS else weights).add_(1e-12)
        inliers /= inliers.sum()
        weighted = (effects * inliers).flatten(1)
        system = weighted @ effects.flatten(1).T
        system.diagonal().add_((inliers @ error) / INDEPENDENT_SAMPLES + 1e-8)
        amounts = torch.linalg.solve(system, weighted @ wanted.flatten())
        found = (amounts @ effects.flatten(1)).view(3, -1)
        error = (wanted - found).square_().mean(0)
    inliers = trusted * geman_mcclure(error, 3 * SCALES[-1])
    size = ((inliers @ found.square().mean(0)) / (inliers.sum() + 1e-12)).sqrt()
    return Drift(identity_table(knots) + torch.tensordot(amounts, modes, 1), float(size))


def local_drift(graded: Tensor, original: Tensor, weights: Tensor, grid: Size) -> Tensor:
    """A field (see `guided_filter`) of smooth gains for what the global table leaves, by normalised convolution."""
    left, light = original - graded, graded + FLARE
    inliers = weights * geman_mcclure(left.square().mean(0), LOCAL_SCALE)
    wanted, total = splat(torch.stack([left, light]) * inliers, grid)
    gain = torch.zeros_like(wanted)
    for sigma in LOCAL_SIGMAS:
        left, weight = blurred(torch.stack([wanted - gain * total, total]), sigma)
        gain += left / (weight + LOCAL_SPARSE * total.max() + 1e-9)
    # A local change that is plain to see was meant, however smooth it is.
    gain /= 1 + ((gain * splat(light, grid)).square().mean(0) / LARGEST_LOCAL**2).square()
    return torch.cat([torch.diag_embed(gain.movedim(0, -1), 0, 0, 1), FLARE * gain[None]])


def geman_mcclure(squared_error: Tensor, scale: float) -> Tensor:
    return (squared_error / scale**2).add_(1).pow_(-2)


@functools.cache
@torch.inference_mode(False)
def _modes(knots: int) -> Tensor:
    """[modes, 3 * knots, 3]: changes to a table, each of one standard deviation."""
    x = torch.linspace(0, 1, knots, dtype=torch.float32, device="cpu")
    unit = torch.eye(3, dtype=torch.float32, device="cpu")
    modes = [(x, SATURATION * (unit - 1 / 3))]
    modes += [
        (x, CROSSTALK * torch.outer(unit[one] - unit[to], unit[to])) for one, to in itertools.permutations(range(3), 2)
    ]
    shapes = (x, GAIN), (1 - x, BLACK), (torch.xlogy(x, x), GAMMA), (x * (1 - x) * (1 - 2 * x), CONTRAST)
    for shape, (shared, own) in shapes:
        modes += [(shape, shared * unit), *((shape, own * channel.diag()) for channel in unit)]
    return torch.stack([(mixing[:, None] * shape[:, None]).flatten(0, 1) for shape, mixing in modes])
