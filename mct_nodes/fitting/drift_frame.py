"""Fix Edit Drift for one frame: align, estimate the drift where both pictures agree, then mark changes or the seam."""

from enum import Enum
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..ops.filters import Size, blurred, dilated, local_contrast, mean, size_of, within
from ..ops.masks import selects_nothing
from ..ops.registration import identity
from ..ops.slicing import slice_curves
from ..utils.tensors import channels_first, channels_last, linear_step
from . import seams
from .alignment import Alignment, align
from .changes import changed_map
from .drift_model import Drift, estimate_drift, geman_mcclure, local_drift
from .guided_filter import grid_for, local_knots
from .least_squares import through_table
from .preprocess import Pair, aligned_pair, reduced, reduced_mask, shape_of

WORKING_SIDES, MAX_REDUCTION = (180, 384), 6  # a larger edit gets larger copies, so that its small changes show
FIT_SIDE, ALIGNMENT_SIDES = 68, (40, 80)
KNOTS, LOCAL_NODES = 9, 36
SAME_TEXTURE = 0.5, 0.85  # a local correlation
PLAIN_WEIGHT = 0.5  # of a pixel with no texture to show that it is the same thing
MIN_SAME = 0.02  # of the textured area
# The RMS of the largest drift. The less of the difference one global grade explains, the less is believed.
LARGEST_DRIFT, EXPLAINED_ERROR = 0.15, 0.07
STEEP = 0.012  # the fine part of the difference at which a pixel keeps half its weight
ALL_CHANGED, ALL_REDRAWN = 0.7, 0.65
MIN_OUTSIDE = 0.002  # of the picture, beside a mask
PASTED_ERROR = 0.5 / 255


class Problem(Enum):
    UNRELATED = "The image and the original are not the same picture{}, so the colours were left as they are."
    REGRADED = (
        "The light or colour differs too much to be drift{}, so it was taken as meant and left as it is. "
        "To match the original all the same, use Fit Curves."
    )
    EMPTY_MASK = "The mask is empty{}, so the changed parts were found without it. Paint it, or leave it out."
    FULL_MASK = "The mask leaves nothing to compare{}, so the colours were left as they are. Mask only what changed."


class FrameFix(NamedTuple):
    knots: Tensor  # [rows, columns, 3, knots, 3]
    changed: Tensor | None  # a small map, or None where the given mask says
    placement: Tensor
    problems: tuple[Problem, ...] = ()
    size: float = 0.0
    seam: Tensor | None = None  # added to the knots inside the mask
    pasted: bool = False


def fix_frame(image: Tensor, original: Tensor, mask: Tensor | None) -> FrameFix:
    if mask is not None and selects_nothing(mask, invert=False):
        unmasked = fix_frame(image, original, None)
        return unmasked._replace(problems=(Problem.EMPTY_MASK, *unmasked.problems))
    shapes = shape_of(original), shape_of(image)
    areas = [height * width for height, width in shapes]
    pixels = min(max(WORKING_SIDES[0] ** 2, areas[1] / MAX_REDUCTION**2), WORKING_SIDES[1] ** 2, *areas)
    before, after = reduced(original, pixels), reduced(image, pixels)
    size = size_of(before)
    inside = torch.zeros(1, *size) if mask is None else reduced_mask(mask, size)
    outside = 1 - inside if mask is None else 1 - dilated((inside > 0.02).float(), 1)
    if outside.mean() < MIN_OUTSIDE:
        return _left_alone(identity(), Problem.FULL_MASK)

    pasted = mask is not None and shapes[0] == shapes[1] and _equal(before, after, outside)
    alignment = (
        Alignment(identity(), 1.0)
        if pasted
        else align(before[:3], after[:3], outside, shapes, ALIGNMENT_SIDES, flow=False)
    )
    pair = aligned_pair(before, after, outside, alignment, "bilinear")
    grid = grid_for(size, LOCAL_NODES)
    knots, corrected, drift_size, explained = Curves.identity(seams.KNOTS).knots[0], pair.target, 0.0, 1.0
    if not pasted:
        found = _drift(pair, grid)
        if isinstance(found, Problem):
            return _left_alone(alignment.placement, found, masked=mask is not None)
        drift, field, explained = found
        curves = Curves(local_knots(drift.table, field))
        corrected = channels_first(slice_curves(channels_last(pair.target[None]).contiguous(), curves))[0].contiguous()
        knots, drift_size = _in_edit_frame(curves.knots[0], alignment), drift.size
    if mask is None:
        changed = changed_map(pair._replace(target=corrected))
        if changed.mean() > ALL_CHANGED and explained < ALL_REDRAWN:  # what is left matches only by chance
            changed = torch.ones(1, 1, 1)
        return FrameFix(knots, changed, alignment.placement, size=drift_size)
    seam, step = seams.seam_change(pair, corrected, inside, grid)
    return FrameFix(knots, None, alignment.placement, (), max(drift_size, step), seam, pasted)


def _drift(pair: Pair, grid: Size) -> tuple[Drift, Tensor, float] | Problem:
    """The global drift, its local field, and the share that the first explains of what both pictures show."""
    size = within(size_of(pair.source), FIT_SIDE**2)
    small = blurred(torch.cat([pair.source, pair.target, pair.weights]), 0.5, size)
    original, edit, weights = small.split(3)
    weights = weights.pow(4)
    old, new = local_contrast(torch.stack([original.mean(0), edit.mean(0)]), 0.4, 2.0)
    shared, own, other = blurred(torch.stack([old * new, old.square(), new.square()]), 1.5)
    same = linear_step(2 * shared / (own + other + 0.1), *SAME_TEXTURE) * weights
    textured = float(mean(torch.maximum(own, other), weights))
    if same.sum() < MIN_SAME * (textured - 0.3) * weights.sum() or not weights.any():
        return Problem.UNRELATED
    plain = weights / (1 + (own + other - 2 * shared) / 0.2)
    # Drift is smooth, so a steep difference marks the border of something new, or an edge that is out of place.
    difference = original - edit
    smooth = 1 / (1 + blurred((difference - blurred(difference, 1.0)).square().mean(0), 1.0) / STEEP**2)
    weights = (same + PLAIN_WEIGHT * plain) * smooth
    drift = estimate_drift(edit, original, weights, (same + 0.01 * plain) * smooth, KNOTS)
    graded = through_table(edit, drift.table)
    explained = float(mean(geman_mcclure((original - graded).square().mean(0), EXPLAINED_ERROR), same + 0.01 * plain))
    if drift.size > LARGEST_DRIFT * min(1.2 * explained**1.5, 1):
        return Problem.REGRADED
    return drift, local_drift(graded, original, weights, grid), explained


def _left_alone(placement: Tensor, problem: Problem, masked: bool = False) -> FrameFix:
    return FrameFix(Curves.identity().knots[0], None if masked else torch.ones(1, 1, 1), placement, (problem,))


def _equal(first: Tensor, second: Tensor, where: Tensor) -> bool:
    return bool(mean((first[:3] - second[:3]).abs().clamp_(max=4 * PASTED_ERROR), where) < PASTED_ERROR)


def _in_edit_frame(knots: Tensor, alignment: Alignment) -> Tensor:
    """A grid that was fitted in the original's frame, resampled into the edit's."""
    if alignment.unmoved:
        return knots
    inverse = torch.linalg.inv(torch.cat([alignment.placement[0], torch.tensor([[0.0, 0, 1]])]))[None, :2]
    planes = channels_first(knots.flatten(2)[None])
    places = F.affine_grid(inverse, list(planes.shape), align_corners=True)
    return channels_last(F.grid_sample(planes, places, padding_mode="border", align_corners=True)).reshape(knots.shape)
