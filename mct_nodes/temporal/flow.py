"""Dense optical flow between thumbnails, by pyramidal Lucas-Kanade on their local contrast.

A flow, [pairs, 2, CELLS, CELLS], is added to (x, y) in the later frame to give the place in the earlier one. Both run
from -1 to 1.
"""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.filters import blurred, local_contrast
from ..ops.registration import find_shift, identity, refine_affine, sampling_grid
from ..ops.resize import resize
from ..utils.tensors import channels_first, channels_last, linear_step

SIDE, CELLS = 64, 16
AFFINE_STEPS, MAX_DISTORTION = 2, 0.2
STEPS = (2, 1)  # Gauss-Newton steps at half size, and at full size
REFINING_STEPS = 3
FINE_BAND = 0.6, 1.5  # the sigmas of the band-pass
WINDOW = 1.5  # sigma, in cells
SHARED = 0.05  # the weight of the whole frame's motion in each window, which moves the regions that have no detail
FAINT = 0.05  # a frame with a lower standard deviation is amplified to this one
DAMPING = 0.003
MISMATCH = 0.15  # the squared difference of local contrast at which a cell keeps a quarter of its weight
SAME_CELL = 0.65, 0.85  # correlations between which a cell comes to count as matching
SAME_SHOT = 0.33  # the share of the detailed cells that must match
BARELY_CHANGED = 0.008  # frames with too little detail to match, such as fog, are one shot up to this difference


class Thumbnails(NamedTuple):
    colours: Tensor  # [frames, 3, SIDE, SIDE]
    coarse: Tensor  # [frames, 1, SIDE / 2, SIDE / 2]: local contrast
    fine: Tensor  # [frames, 1, SIDE, SIDE]

    @classmethod
    def of(cls, colours: Tensor) -> "Thumbnails":
        grey = colours.mean(1, keepdim=True)
        grey /= (grey.std((2, 3), keepdim=True) / FAINT).clamp_(0.1, 1)  # the end of a fade keeps its detail
        return cls(colours, local_contrast(grey, size=(SIDE // 2, SIDE // 2)), local_contrast(grey, *FINE_BAND))

    def take(self, frames: slice | Tensor) -> "Thumbnails":
        return Thumbnails(*(planes[frames] for planes in self))


class Matches(NamedTuple):
    """What two frames show of the same things, cell by cell."""

    before: Tensor  # [pairs, 3, CELLS * CELLS]: mean colours
    after: Tensor
    outward: Tensor  # [pairs, 1, CELLS * CELLS]: how much the cell's squared distance from the centre grew
    trust: Tensor  # [pairs, 1, CELLS * CELLS]: 0 where a frame lacks the cell, and low where the detail differs
    related: Tensor  # [pairs]: False across a cut


def thumbnails(frames: Tensor) -> Tensor:
    """[frames, 3, SIDE, SIDE] on the CPU, from frames of any size."""
    return channels_first(resize(frames, SIDE, SIDE)[..., :3].detach().cpu()).contiguous()


def camera_motion(before: Thumbnails, after: Thumbnails) -> Tensor:
    """[pairs, 2, 3]: the affine map from places in the later frame to the earlier one."""
    shifted = placements = find_shift(after.coarse, before.coarse)
    for _ in range(AFFINE_STEPS):  # one at a time, since it stops early only when the whole batch has converged
        placements = refine_affine(after.coarse, before.coarse, placements, steps=1)
    failed = (placements - shifted).abs().amax((1, 2), keepdim=True) > MAX_DISTORTION
    return torch.where(failed, shifted, placements)


def find_flow(before: Thumbnails, after: Thumbnails, placements: Tensor | None = None) -> Tensor:
    """It starts from the camera's motion, which is all that regions without detail can follow."""
    placements = camera_motion(before, after) if placements is None else placements
    flow = channels_first(sampling_grid(placements, (CELLS, CELLS))) - _places(CELLS)
    return _lucas_kanade(before.fine, after.fine, _lucas_kanade(before.coarse, after.coarse, flow, STEPS[0]), STEPS[1])


def refine_flow(before: Thumbnails, after: Thumbnails, flow: Tensor) -> Tensor:
    """At full size only: a band-pass does not scale with the picture, so the coarse one underestimates a zoom."""
    return _lucas_kanade(before.fine, after.fine, flow, REFINING_STEPS)


def compose(earlier: Tensor, later: Tensor) -> Tensor:
    """The flow across two steps."""
    return later + _sample(earlier, later)


def match(before: Thumbnails, after: Thumbnails, flow: Tensor) -> Matches:
    # Interpolation lowers contrast, which would read as drift. So each frame is moved by half of the fraction of a
    # pixel, in opposite directions, and both lose the same.
    dense = _enlarged(flow, SIDE)
    pixels = dense * (SIDE / 2)
    back = pixels.round().sub_(pixels).div_(SIDE)
    old = _sample(torch.cat([before.colours, before.fine], 1), dense.add_(back))
    new = _sample(torch.cat([after.colours, after.fine], 1), back)
    old_colours, new_colours, inside = _cell_means(old[:, :3]), _cell_means(new[:, :3]), _inside(flow).flatten(2)
    mismatch = _cell_means((old[:, 3:] - new[:, 3:]).square_())
    energy = _cell_means(old[:, 3:].square().addcmul_(new[:, 3:], new[:, 3:]))
    # Only detail in both directions counts, so the straight edge of a black bar does not join two pictures.
    corners = _cell_means(_slopes(after.fine).square_()).amin(1, keepdim=True)
    detailed = linear_step(corners, 0.004, 0.04) * inside
    matching = linear_step(1 - mismatch / (energy + 0.02), *SAME_CELL)
    agreement = (detailed * matching).sum((1, 2)) / (detailed.sum((1, 2)) + 4)
    still = (after.colours - before.colours).abs_().mean((1, 2, 3)) < BARELY_CHANGED
    trust = inside / (1 + mismatch / MISMATCH).square()
    outward = (_places(CELLS).square() - (_places(CELLS) + flow).square()).sum(1, keepdim=True).flatten(2)
    return Matches(old_colours, new_colours, outward, trust, (agreement > SAME_SHOT) | still)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over the cells, which are kept as an axis of length 1."""
    return (values * weights).sum(2, keepdim=True) / (weights.sum(2, keepdim=True) + 1e-6)


def _slopes(detail: Tensor) -> Tensor:
    derivative = _derivative(detail.shape[-1])
    return torch.cat([detail @ derivative.T, derivative @ detail], 1)


def _lucas_kanade(old: Tensor, new: Tensor, flow: Tensor, steps: int) -> Tensor:
    side, slopes = new.shape[-1], _slopes(new)
    structure = _cell_means(torch.cat([slopes.square(), slopes[:, :1] * slopes[:, 1:]], 1))
    for _ in range(steps):
        error = new - _sample(old, _enlarged(flow, side))
        residuals, misfit = _cell_means(slopes * error), _cell_means(error.square_())
        weights = _inside(flow).flatten(2) / (1 + 2 * misfit)
        terms = (torch.cat([structure, residuals], 1) * weights).unflatten(2, (CELLS, CELLS))
        xx, yy, xy, xe, ye = (blurred(terms, WINDOW) + SHARED * terms.mean((2, 3), keepdim=True)).unbind(1)
        xx, yy = xx + DAMPING, yy + DAMPING
        step = torch.stack([yy * xe - xy * ye, xx * ye - xy * xe], 1) / (xx * yy - xy * xy)[:, None]
        flow = flow + step.clamp_(-1.5, 1.5).mul_(2 / side)
    return flow


def _sample(planes: Tensor, flow: Tensor) -> Tensor:
    grid = channels_last(flow + _places(flow.shape[-1]))
    return F.grid_sample(planes, grid, padding_mode="border", align_corners=False)


def _inside(flow: Tensor) -> Tensor:
    return ((flow + _places(CELLS)).abs_().amax(1, keepdim=True) < 1 - 0.75 / CELLS).float()


def _enlarged(flow: Tensor, side: int) -> Tensor:
    weights = _interpolation(side)
    return weights @ (flow @ weights.T)


def _cell_means(planes: Tensor) -> Tensor:
    """[pairs, channels, CELLS * CELLS]. Two matrix products take a fraction of the time of `avg_pool2d`."""
    weights = _pooling(planes.shape[-1])
    return ((weights @ planes) @ weights.T).flatten(2)


@functools.cache
@torch.inference_mode(False)
def _places(side: int) -> Tensor:
    return channels_first(sampling_grid(identity(), (side, side))).contiguous()


@functools.cache
@torch.inference_mode(False)
def _interpolation(side: int) -> Tensor:
    return F.interpolate(torch.eye(CELLS, dtype=torch.float32)[None], side, mode="linear")[0].T.contiguous()


@functools.cache
@torch.inference_mode(False)
def _pooling(side: int) -> Tensor:
    return torch.eye(CELLS, dtype=torch.float32).repeat_interleave(side // CELLS, 1) * (CELLS / side)


@functools.cache
@torch.inference_mode(False)
def _derivative(side: int) -> Tensor:
    return torch.gradient(torch.eye(side, dtype=torch.float32), dim=0)[0]
