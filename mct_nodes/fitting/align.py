"""Finds how a target is shifted, scaled or cropped against its source, whatever was done to its colours.

A placement is a 2 x 3 matrix from the source's coordinates to the target's, each from -1 to 1.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from .planes import Size, blurred, scaled, size_of, within

LEVEL_SIDES = (40, 80, 160)
MIN_SIDE = 12
SCALES = (0.88, 0.94, 1.0, 1.06, 1.13)
MAX_SHIFT = 0.12  # of a side
STEPS = 6
NEGLIGIBLE = 0.15  # pixels
MIN_AGREEMENT = 0.15


def placement(source: Tensor, target: Tensor, weights: Tensor) -> Tensor | None:
    """For planes [3, height, width] and the source's weights [1, height, width]. None if the frames coincide."""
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
    unmoved = torch.eye(2, 3)
    if ((found - unmoved).abs().sum(1) * torch.tensor(size_of(source)[::-1]) / 2).max() < NEGLIGIBLE:
        return None
    better = _agreement(*levels[-1], found) > max(_agreement(*levels[-1], unmoved), MIN_AGREEMENT)
    return found if better else None


def placed(planes: Tensor, placements: Tensor, size: Size, mode: str = "bilinear") -> tuple[Tensor, Tensor]:
    """The target's planes in the source's frame, and 1 where it has pixels there, for each placement."""
    across, down = _coordinates(size)
    places = placements[:, None, None, :, 0] * across[..., None] + placements[:, None, None, :, 1] * down[..., None]
    places = places + placements[:, None, None, :, 2]
    moved = F.grid_sample(planes.expand(len(places), -1, -1, -1), places, mode, "border", align_corners=False)
    across, down = places[:, None].abs().unbind(4)
    return moved, ((across <= 1 - 0.8 / planes.shape[2]) & (down <= 1 - 0.8 / planes.shape[1])).float()


def _coordinates(size: Size) -> tuple[Tensor, Tensor]:
    down, across = ((torch.arange(side) + 0.5) * 2 / side - 1 for side in size)
    return across[None, :], down[:, None]


def _texture(planes: Tensor, size: Size) -> Tensor:
    """Detail at one contrast, which a change of light or colour leaves much the same."""
    grey = blurred(planes.mean(0, keepdim=True), 0.7, size)
    detail = grey - blurred(grey, 2.5)
    return detail * (blurred(detail.square(), 3.0) + 0.004**2).rsqrt()


def _agreement(source: Tensor, target: Tensor, weights: Tensor, placement: Tensor) -> float:
    moved, inside = placed(target, placement[None], size_of(source), "bicubic")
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
    moved, inside = placed(target, placements, size)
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
        moved, inside = placed(target, placement[None], size, "bicubic")
        error = source - moved[0]
        say = (weights * inside / (1 + blurred(error.square(), 2.0) / 0.25).square()).flatten()
        normal = (slopes * say) @ slopes.T
        damping = (1e-3 * normal.diagonal().mean() + 1) * torch.eye(6)
        step = torch.linalg.solve(normal + damping, slopes @ (say * error.flatten())).view(2, 3)
        placement = placement + placement[:, :2] @ step
        if step.abs().max() * max(size) / 2 < NEGLIGIBLE / 10:
            break
    return placement
