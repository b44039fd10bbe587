"""Finds where each pixel of a source lies in its target, whatever was done to the colours.

First one placement for the whole picture: a 2 x 3 matrix from the source's coordinates to the target's, each from
-1 to 1. Then a smooth drift on top of it, because generative editors also move things a little.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.filters import Size, blurred, scaled, size_of, within

LEVEL_SIDES = (40, 80, 160)
MIN_SIDE = 12
SCALES = (0.88, 0.94, 1.0, 1.06, 1.13)
MAX_SHIFT = 0.12  # of a side
STEPS = 6
NEGLIGIBLE = 0.15  # pixels
MIN_AGREEMENT, FULL_AGREEMENT, DRIFT_MARGIN = 0.15, 0.99, 0.004
DRIFT_STEPS, DRIFT_RADIUS = 3, 3.5
UNMOVED = torch.eye(2, 3)


def places_in_target(source: Tensor, target: Tensor, weights: Tensor) -> Tensor | None:
    """[1, height, width, 2], for planes [3, height, width] and the source's weights. None if the frames coincide."""
    sizes = dict.fromkeys(within(size_of(source), side**2) for side in LEVEL_SIDES)
    levels = [
        (_texture(source, size), _texture(target, size), scaled(weights, size))
        for size in sizes
        if min(size) >= MIN_SIDE
    ]
    if not levels:
        return None
    stretch = source.shape[2] * target.shape[1] / (source.shape[1] * target.shape[2])
    found = _search(*levels[0], stretch)
    for level in levels:
        found = _refine(*level, found)

    finest, size = size_of(levels[-1][0]), size_of(source)
    still, moved = (_agreement(*levels[-1], _places(each[None], finest)) for each in (UNMOVED, found))
    largest_move = ((found - UNMOVED).abs().sum(1) * torch.tensor(size[::-1]) / 2).max()
    if largest_move < NEGLIGIBLE or moved < max(still, MIN_AGREEMENT):
        found, moved = UNMOVED, still
    if MIN_AGREEMENT < moved < FULL_AGREEMENT:
        drift = torch.zeros(2, 1, 1)
        for level in levels[-2:]:
            drift = _follow(*level, found, drift)
        if _agreement(*levels[-1], _places(found[None], finest, drift)) > moved + DRIFT_MARGIN + 0.15 * (1 - moved):
            return _places(found[None], size, drift)
    return None if found is UNMOVED else _places(found[None], size)


def sampled(planes: Tensor, places: Tensor, mode: str = "bicubic") -> tuple[Tensor, Tensor]:
    """The target's planes in the source's frame, and 1 where it has pixels there, for each set of places."""
    moved = F.grid_sample(planes.expand(len(places), -1, -1, -1), places, mode, "border", align_corners=False)
    across, down = places[:, None].abs().unbind(4)
    return moved, ((across <= 1 - 0.8 / planes.shape[2]) & (down <= 1 - 0.8 / planes.shape[1])).float()


def _places(placements: Tensor, size: Size, drift: Tensor | None = None) -> Tensor:
    across, down = _coordinates(size)
    by_across, by_down, shift = placements[:, None, None].unbind(4)
    places = by_across * across[..., None] + (by_down * down[..., None] + shift)
    return places if drift is None else places + scaled(drift, size).movedim(0, -1)


def _coordinates(size: Size) -> tuple[Tensor, Tensor]:
    down, across = ((torch.arange(side) + 0.5) * 2 / side - 1 for side in size)
    return across[None, :], down[:, None]


def _texture(planes: Tensor, size: Size) -> Tensor:
    """Detail at one contrast, which a change of light or colour leaves much the same."""
    grey = blurred(planes.mean(0, keepdim=True), 0.7, size)
    detail = grey - blurred(grey, 2.5)
    return detail * (blurred(detail.square(), 3.0) + 0.004**2).rsqrt()


def _agreement(source: Tensor, target: Tensor, weights: Tensor, places: Tensor) -> float:
    moved, inside = sampled(target, places)
    weights = weights * inside
    energy = (weights * source.square()).sum() * (weights * moved.square()).sum()
    return float((weights * source * moved).sum() / (energy.sqrt() + 0.01 * weights.sum() + 1e-9))


def _search(source: Tensor, target: Tensor, weights: Tensor, stretch: float) -> Tensor:
    """The best of some scales, with every shift tried at once as a correlation."""
    # A target of another shape was squeezed, or else cropped or padded along one side.
    cropped = [(scale * stretch, scale) for scale in SCALES] + [(scale, scale / stretch) for scale in SCALES]
    scales = torch.tensor([*itertools.product(SCALES, SCALES), *cropped])
    placements = F.pad(scales.diag_embed(), (0, 1))
    height, width = size = size_of(source)
    moved, inside = sampled(target, _places(placements, size), "bilinear")
    scores = torch.fft.irfft2(torch.fft.rfft2(moved * inside) * torch.fft.rfft2(source * weights).conj(), size)
    down, across = torch.fft.fftfreq(height), torch.fft.fftfreq(width)
    distance = torch.maximum(down[:, None].abs(), across.abs())
    # Among the equal peaks of a repeating pattern, the smallest move wins.
    favour = (1 - distance - scales.log().abs().amax(1).clamp(max=0.12).view(-1, 1, 1, 1) / 2) * (distance < MAX_SHIFT)
    best, place = divmod(int((scores * favour).argmax()), height * width)
    placements[best, :, 2] = scales[best] * 2 * torch.stack([across[place % width], down[place // width]])
    return placements[best]


def _refine(source: Tensor, target: Tensor, weights: Tensor, placement: Tensor) -> Tensor:
    """Gauss-Newton steps, in which regions that do not agree lose their say."""
    height, width = size = size_of(source)
    down, across = torch.gradient(source[0], spacing=[2 / height, 2 / width])
    basis = torch.stack(torch.broadcast_tensors(*_coordinates(size), torch.ones(())))
    slopes = torch.cat([across * basis, down * basis]).flatten(1)
    for _ in range(STEPS):
        moved, inside = sampled(target, _places(placement[None], size))
        error = source - moved[0]
        say = (weights * inside / (1 + blurred(error.square(), 2.0) / 0.25).square()).flatten()
        normal = (slopes * say) @ slopes.T
        damping = (1e-3 * normal.diagonal().mean() + 1) * torch.eye(6)
        step = torch.linalg.solve(normal + damping, slopes @ (say * error.flatten())).view(2, 3)
        placement = placement + placement[:, :2] @ step
        if step.abs().max() * max(size) / 2 < NEGLIGIBLE / 10:
            break
    return placement


def _follow(source: Tensor, target: Tensor, weights: Tensor, placement: Tensor, drift: Tensor) -> Tensor:
    """Lucas-Kanade steps for the drift, [2, height, width]. It stays 0 where there is nothing to follow."""
    size = size_of(source)
    down, across = torch.gradient(source, dim=(1, 2))
    pixel = 2 / torch.tensor(size[::-1]).view(2, 1, 1)
    for _ in range(DRIFT_STEPS):
        moved, inside = sampled(target, _places(placement[None], size, drift))
        error, say = source - moved[0], weights * inside[0]
        terms = torch.cat([across * across, down * down, across * down, across * error, down * error, error * error])
        xx, yy, xy, xe, ye, ee = blurred(terms * say, DRIFT_RADIUS)
        xx, yy = xx + 0.01 + 0.1 * ee, yy + 0.01 + 0.1 * ee
        step = torch.stack([yy * xe - xy * ye, xx * ye - xy * xe]) / (xx * yy - xy * xy)
        drift = scaled(drift, size) + step.clamp(-1, 1) * pixel
    return blurred(drift, 1.0)
