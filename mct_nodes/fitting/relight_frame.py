"""Fit Curves for one frame: align, leave out what was redrawn, fit global curves, then local light."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import Size, blurred, dilated, mean, scaled, size_of, within
from ..utils.tensors import linear_step
from . import outliers
from .alignment import align
from .guided_filter import fit_field, grid_for, local_knots, through_field
from .least_squares import identity_table, overall_curves, through_table
from .preprocess import Pair, aligned_pair, reduced, reduced_mask, shape_of, subsampled
from .sharpness import equally_sharp
from .tone import tone_table, without_averaging_bias

DEFAULT_LOCALITY = 0.7
FEWEST_NODES = 3  # along a side, as locality nears 0
STIFF_NODES = 8
NEW_EDGES = 0.3
MISSED_ERROR = 0.04, 0.07  # where `missed` starts, and where it is full


class Effort(NamedTuple):
    """Sides are those of a square picture; other shapes get the same area."""

    side: int  # of the working copies
    alignment_sides: tuple[int, ...]
    nodes: int  # along a side of the grid, at the default locality
    knots: int
    samples: int  # for the global curves
    map_side: int
    thorough: bool  # optical flow, equal sharpness and the averaging bias


STILL = Effort(256, (44, 88, 176), 96, 33, 6000, 96, thorough=True)
CLIP = Effort(112, (44, 88), 32, 9, 1500, 48, thorough=False)


class Evidence(NamedTuple):
    pair: Pair  # with no weight on what was redrawn
    redrawn: Tensor  # a small map
    unshared: Tensor  # another: the density of edges that only one picture has
    unrelated: bool


class FrameFit(NamedTuple):
    knots: Tensor
    missed: Tensor  # a small map
    kept: float


def gather_evidence(source: Tensor, target: Tensor, mask: Tensor | None, invert_mask: bool, effort: Effort) -> Evidence:
    """From one frame of each, [1, height, width, channels], and a mask [1, height, width] of any size."""
    pair = _paired(source, target, mask, invert_mask, effort)
    size = within(size_of(pair.source), min(effort.map_side**2, pair.weights.numel() / 2))
    graded = through_table(pair.source, tone_table(pair, CLIP.knots, CLIP.samples))
    edges = outliers.compare_edges(pair, graded, size)
    weights = blurred(pair.weights, 0.5, size)
    unshared = outliers.unshared(edges)
    doubtful = unshared > outliers.DOUBTFUL
    if not doubtful.any():
        return Evidence(pair, torch.zeros_like(weights), unshared, False)
    if not edges.unrelated(weights):
        trusted = weights * (1 - dilated(doubtful.float(), 1)) * (0.2 + edges.shared.relu())
        small = blurred(torch.cat([graded, pair.target]), 0.5, size)
        field = fit_field(small[:3], small[3:], trusted, grid_for(size, STIFF_NODES))
        error = (pair.target - through_field(graded, field).clamp(0, 1)) * pair.covered
        redrawn = outliers.redrawn_regions(edges, pair.target - pair.source, error)
        if (weights * (1 - redrawn)).sum() > 0.02 * weights.sum():
            kept = pair.weights * (scaled(redrawn, size_of(graded)) < 0.5)
            return Evidence(pair._replace(weights=kept), redrawn, unshared, False)
    return Evidence(pair._replace(weights=torch.zeros_like(pair.weights)), torch.ones_like(weights), unshared, True)


def fit_frame(evidence: Evidence, locality: float, effort: Effort, shape: Size) -> FrameFit:
    pair = evidence.pair
    nodes = FEWEST_NODES * (effort.nodes / FEWEST_NODES) ** min(locality / DEFAULT_LOCALITY, 1)
    grid = grid_for(shape, nodes + effort.nodes * max(locality - DEFAULT_LOCALITY, 0) * 2) if locality else (1, 1)
    if evidence.unrelated:
        return FrameFit(identity_table(effort.knots).view(3, -1, 3).expand(1, *grid, -1, -1, -1), evidence.redrawn, 0)

    def table_for(pair: Pair) -> Tensor:
        if locality:
            return tone_table(pair, effort.knots, effort.samples)
        return overall_curves(pair.source, pair.target, pair.weights, 0.1, effort.knots).knots.view(-1, 3)

    table = table_for(pair)
    result = through_table(pair.source, table)
    if effort.thorough:
        if pair.averaged:
            pair = without_averaging_bias(pair, table, result)
        # Backfitting: the global curves are fitted again, to what broad light leaves.
        broad = fit_field(result, pair.target, pair.weights, grid_for(shape, min(nodes, STIFF_NODES)))
        table = table_for(pair._replace(target=pair.target - (through_field(result, broad) - result) * (locality > 0)))
        result = through_table(pair.source, table)
    knots = table.view(1, 1, 1, 3, -1, 3)
    if locality:
        # The slice clamps, so where the target is black or white the curves may pass it.
        clipped = ((pair.target > 0.995) & (result > 1)) | ((pair.target < 0.005) & (result < 0))
        field = fit_field(result, torch.where(clipped, result, pair.target), pair.weights, grid)
        knots, result = local_knots(table, field), through_field(result, field)
    return FrameFit(knots, *judged(evidence, result))


def judged(evidence: Evidence, result: Tensor) -> tuple[Tensor, float]:
    """A small map of where the result misses the target, and the share of the edit, by RMS, that it makes."""
    source, target, covered = evidence.pair[:3]
    size = size_of(evidence.redrawn)
    error = (target - result.clamp(0, 1)) * covered
    left, edit = outliers.misfit(error, size), outliers.misfit((target - source) * covered, size)
    # Fine error counts only at new edges, such as a moon's. Elsewhere it is the editor's rendering of old detail.
    fine = blurred(error.square().mean(0), 1.0, size).sqrt() * (evidence.unshared > NEW_EDGES)
    missed = torch.maximum(dilated(linear_step(torch.maximum(left, fine), *MISSED_ERROR), 1), evidence.redrawn)
    kept = 1 - float(left.square().mean().sqrt() / edit.square().mean().sqrt().clamp(min=1 / 255))
    return linear_step(blurred(outliers.past_the_border(missed, covered), 0.8), 0.05, 0.8), max(kept, 0)


def _paired(source: Tensor, target: Tensor, mask: Tensor | None, invert_mask: bool, effort: Effort) -> Pair:
    shapes = shape_of(source), shape_of(target)
    pixels = min(effort.side**2, *(1.5 * height * width for height, width in shapes))
    planes, target_planes = (reduced(each, pixels, 1 + effort.thorough) for each in (source, target))
    size = size_of(planes)
    selected = torch.ones_like(planes[:1]) if mask is None else reduced_mask(mask, size, invert_mask)
    # Pixels at the mask's edge are partly what it leaves out, so they count only if there are no others.
    selected = 0.01 * selected - dilated(-selected, 1)
    selected = (selected / selected.max().clamp(min=1e-12)) ** 4
    alignment = align(planes[:3], target_planes[:3], selected, shapes, effort.alignment_sides, effort.thorough)
    pair = aligned_pair(planes, target_planes, selected, alignment, "bicubic" if effort.thorough else "bilinear")
    if not effort.thorough:
        return pair
    pair = equally_sharp(pair)
    if shapes[0] == shapes[1] != size and alignment.unmoved:
        # If the edit changed only colours, single pixels show it exactly, where averages would blur its curves.
        pair = min(
            pair,
            pair._replace(source=subsampled(source, size), target=subsampled(target, size), averaged=False),
            key=_grain,
        )
    return pair


def _grain(pair: Pair) -> float:
    """The fine part of the error that one global grade leaves."""
    error = pair.target - through_table(pair.source, tone_table(pair, STILL.knots, CLIP.samples)).clamp(0, 1)
    return float(mean((error - blurred(error, 1.5)).square().clamp(max=0.003), pair.weights))
