"""Finds where a source lies in its target, whatever was done to the colours.

First one affine placement (see `ops.registration`), then optical flow on top of it, because generative editors also
move things a little.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import Size, blurred, local_contrast, scaled, size_of, within
from ..ops.registration import correlation, find_shift, identity, refine_affine, sampling_grid, warp
from ..utils.tensors import linear_step

MIN_SIDE = 12  # pixels; smaller pictures are not aligned
SEARCH_SIDE = 56
# The side of the target's frame over the source's: from a tight crop to an outpaint.
SEARCH_SCALES = tuple(1.05**step for step in range(-22, 11))
CANDIDATES = 3
# Correlations: below the first two pictures share nothing, and above the others no search or no flow is needed.
CHANCE, CONVINCING, PERFECT = 0.15, 0.55, 0.99
SEARCH_MARGIN, FLOW_MARGIN = 0.08, 0.004
NEGLIGIBLE = 0.15  # a move, in pixels of the finest level
LATENT_PIXELS, MAX_LATENT_CROP = 8, 64
FLOW_STEPS, FLOW_SIGMA, FLOW_MATCH = 2, 3.5, (0.65, 0.85)


class Level(NamedTuple):
    source: Tensor  # [1, 1, height, width], band-passed
    target: Tensor
    weights: Tensor

    def score(self, placements: Tensor, flow: Tensor | None = None) -> Tensor:
        return correlation(self.source, self.target, _grid(placements, flow, size_of(self.source)), self.weights)

    def refine(self, placements: Tensor, steps: int) -> Tensor:
        source = self.source.expand(len(placements), -1, -1, -1)
        return refine_affine(source, self.target, placements, self.weights, steps)


class Alignment(NamedTuple):
    placement: Tensor  # [1, 2, 3]
    correlation: float  # of the two pictures' detail, once aligned
    flow: Tensor | None = None  # [2, height, width], added to the placement's grid

    @property
    def unmoved(self) -> bool:
        return self.flow is None and torch.equal(self.placement, identity())

    def applied(self, planes: Tensor, size: Size, mode: str = "bicubic") -> tuple[Tensor, Tensor]:
        """The target's planes in the source's frame, and 1 where it has pixels there."""
        if self.unmoved:
            return scaled(planes, size), planes.new_ones(1, *size)
        moved, inside = warp(planes[None], _grid(self.placement, self.flow, size), mode)
        return moved[0], inside[0]


def align(
    source: Tensor, target: Tensor, weights: Tensor, shapes: tuple[Size, Size], sides: tuple[int, ...], flow: bool
) -> Alignment:
    """From planes [3, height, width], coarse to fine over `sides`. `shapes` are the two pictures' full sizes."""
    greys = source.mean(0)[None, None], target.mean(0)[None, None]
    levels = [
        Level(local_contrast(greys[0], size=size), local_contrast(greys[1], size=size), blurred(weights, 0.5, size))
        for size in dict.fromkeys(within(size_of(source), side**2) for side in sides)
        if min(size) >= MIN_SIDE
    ]
    usual = _usual_placements(*shapes)
    if not levels:
        return Alignment(usual[:1], 0.0)
    coarse, fine = levels[0], levels[-1]

    def refined(placements: Tensor) -> tuple[Tensor, float]:
        placements = coarse.refine(placements, 5)
        best = placements[coarse.score(placements).argmax(), None] if len(placements) > 1 else placements
        for level in levels[1:]:
            best = level.refine(best, 3)
        return best, float(fine.score(best))

    found, score = refined(find_shift(coarse.source * coarse.weights, coarse.target))
    if score < CONVINCING:
        other, other_score = refined(_search(*greys, weights, shapes))
        # A small overlap correlates well by chance.
        overlap = float(warp(fine.target, sampling_grid(other, size_of(fine.source)))[1].mean())
        if other_score > max(score + SEARCH_MARGIN, 1.5 * CHANCE / math.sqrt(overlap + 1e-3)):
            found, score = other, other_score

    distances = ((usual - found).abs().sum(2) * found.new_tensor(size_of(fine.source)[::-1]) / 2).amax(1)
    if distances.min() < NEGLIGIBLE * len(usual) ** 2:  # sizes that fit a VAE's crop make either the likelier
        found = usual[distances.argmin(), None]
    elif score < max(plain := float(fine.score(usual[:1])), CHANCE):
        found, score = usual[:1], plain
    if flow and CHANCE < score < PERFECT:
        field = found.new_zeros(2, 1, 1)
        for level in levels[-2:]:
            field = _optical_flow(level, found, field)
        field = field * _flow_confidence(fine, found, field)
        if (followed := float(fine.score(found, field))) > score + FLOW_MARGIN + 0.15 * (1 - score):
            return Alignment(found, followed, field)
    return Alignment(found, score)


def _usual_placements(source: Size, target: Size) -> Tensor:
    """The exact ones that an estimate snaps to, likeliest first: a VAE's centre crop if the sizes fit, and a resize."""
    cut = [full - kept for full, kept in zip(source, target, strict=True)]
    if not any(cut) or any(side % LATENT_PIXELS for side in target) or not all(0 <= n < MAX_LATENT_CROP for n in cut):
        return identity()
    crop = identity()
    for axis, (full, kept, lost) in enumerate(zip(source[::-1], target[::-1], cut[::-1], strict=True)):
        crop[0, axis, axis], crop[0, axis, 2] = full / kept, lost % 2 / kept
    return torch.cat([crop, identity()] if max(cut) < LATENT_PIXELS else [identity(), crop])


def _grid(placements: Tensor, flow: Tensor | None, size: Size) -> Tensor:
    grid = sampling_grid(placements, size)
    return grid if flow is None else grid + scaled(flow, size).movedim(0, -1)


def _search(source: Tensor, target: Tensor, weights: Tensor, shapes: tuple[Size, Size]) -> Tensor:
    """The best few placements among many scales, with every shift tried at once by cross-correlation."""
    height, width = size = within(size_of(source), SEARCH_SIDE**2)
    stretch = math.sqrt(shapes[1][1] * shapes[0][0] / (shapes[1][0] * shapes[0][1]))
    scales = [(scale / stretch, scale * stretch) for scale in SEARCH_SCALES]
    scales += [(scale, scale) for scale in SEARCH_SCALES if 0.85 < scale < 1.2]  # squeezed to another shape
    canvas = 2 * height, 2 * width
    sizes = list(
        dict.fromkeys(
            (min(max(round(y * height), 2), canvas[0]), min(max(round(x * width), 2), canvas[1])) for y, x in scales
        )
    )
    target = blurred(target, 0.4, within(size_of(target), 4 * SEARCH_SIDE**2))[0, 0]
    patches = target.new_zeros(len(sizes), *canvas)
    for patch, (rows, columns) in zip(patches, sizes, strict=True):
        shared = min(rows, height) * min(columns, width)
        patch[:rows, :columns] = local_contrast(target, size=(rows, columns)) / math.sqrt(shared)
    detail = local_contrast(source[0, 0], size=size) * blurred(weights[0], 0.5, size)
    scores = torch.fft.irfft2(torch.fft.rfft2(patches).conj() * torch.fft.rfft2(detail, canvas), canvas).flatten(1)
    placements = identity(min(CANDIDATES, len(sizes)))
    for placement, best in zip(placements, scores.amax(1).topk(len(placements)).indices.tolist(), strict=True):
        corner = divmod(int(scores[best].argmax()), canvas[1])
        for axis, start, side, patch_side in zip((1, 0), corner, size, sizes[best], strict=True):
            start -= 2 * side * (start >= side)
            placement[axis, axis], placement[axis, 2] = side / patch_side, (side - 2 * start) / patch_side - 1
    return placements


def _optical_flow(level: Level, placement: Tensor, flow: Tensor) -> Tensor:
    """Dense Lucas-Kanade steps. The flow stays 0 where there is nothing to follow."""
    source, size = level.source[0], size_of(level.source)
    half = (size[0] + 1) // 2, (size[1] + 1) // 2
    down, across = torch.gradient(source, dim=(1, 2))
    pixel = 2 / source.new_tensor(size[::-1]).view(2, 1, 1)
    for _ in range(FLOW_STEPS):
        moved, inside = warp(level.target, _grid(placement, flow, size))
        error = source - moved[0]
        terms = torch.cat([across * across, down * down, across * down, across * error, down * error, error * error])
        xx, yy, xy, xe, ye, ee = blurred(terms * (level.weights * inside[0]), FLOW_SIGMA / 2, half)
        xx, yy = xx + 0.01 + 0.1 * ee, yy + 0.01 + 0.1 * ee
        step = torch.stack([yy * xe - xy * ye, xx * ye - xy * xe]) / (xx * yy - xy * xy)
        flow = scaled(flow, half) + step.clamp(-1, 1) * pixel
    return flow


def _flow_confidence(level: Level, placement: Tensor, flow: Tensor) -> Tensor:
    """1 where the flow leads to a close match. Elsewhere it chased new light, such as an edge of reversed contrast."""
    source = level.source[0]
    moved = warp(level.target, _grid(placement, flow, size_of(source)))[0][0]
    both, energy = blurred(
        torch.stack([2 * source * moved, source.square() + moved.square()]), FLOW_SIGMA, size_of(flow)
    )
    return linear_step(both / (energy + 0.05), *FLOW_MATCH)
