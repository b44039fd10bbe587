"""Affine registration of batches of small pictures, [pairs, 1, height, width], as `local_contrast` leaves them.

A placement, [pairs, 2, 3], takes (x, y, 1) in the source to (x, y) in the target, each from -1 to 1 as in
`affine_grid`. `warp(target, sampling_grid(placements, size))` therefore shows the target in the source's frame.
"""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from .filters import Size, blurred, centres, size_of

MISMATCH = 0.25  # the local squared error at which a pixel keeps a quarter of its weight
CONVERGED = 0.02  # a step, in pixels


def identity(pairs: int = 1) -> Tensor:
    return torch.eye(2, 3, dtype=torch.float32, device="cpu").repeat(pairs, 1, 1)


def sampling_grid(placements: Tensor, size: Size) -> Tensor:
    """[pairs, height, width, 2], for a source of that size."""
    return torch.unflatten(placements @ _coordinates(size), 2, size).movedim(1, -1)


def warp(planes: Tensor, grid: Tensor, mode: str = "bilinear") -> tuple[Tensor, Tensor]:
    """The planes, [pairs or 1, channels, height, width], at the grid's places, and 1 where those lie inside them."""
    moved = F.grid_sample(planes.expand(len(grid), -1, -1, -1), grid, mode, "border", align_corners=False)
    across, down = grid[:, None].abs().unbind(4)
    return moved, ((across <= 1 - 0.8 / planes.shape[3]) & (down <= 1 - 0.8 / planes.shape[2])).float()


def find_shift(source: Tensor, target: Tensor) -> Tensor:
    """Placements to the nearest pixel, by circular cross-correlation. Among equal peaks the smallest shift wins."""
    height, width = size = size_of(source)
    scores = torch.fft.irfft2(torch.fft.rfft2(target) * torch.fft.rfft2(source).conj(), size)[:, 0]
    down, across = (torch.fft.fftfreq(side, dtype=torch.float32, device="cpu") for side in (height, width))
    best = (scores * (1 - down.abs())[:, None] * (1 - across.abs())).flatten(1).argmax(1)
    placements = identity(len(scores))
    placements[:, 0, 2], placements[:, 1, 2] = 2 * across[best % width], 2 * down[best // width]
    return placements


def refine_affine(
    source: Tensor, target: Tensor, placements: Tensor, weights: Tensor | float = 1.0, steps: int = 4
) -> Tensor:
    """Lucas-Kanade by Gauss-Newton steps, with Geman-McClure weights against whatever moved on its own.

    The placements must be right to a pixel or two. `weights` are in the source's frame.
    """
    height, width = size = size_of(source)
    slopes = torch.cat(torch.gradient(source, spacing=[2 / width, 2 / height], dim=(3, 2)), 1).flatten(2)
    jacobian = (slopes[:, :, None] * _coordinates(size)).flatten(1, 2)
    for _ in range(steps):
        moved, inside = warp(target, sampling_grid(placements, size))
        error = source - moved
        trust = blurred(error.square(), 2.0).div_(MISMATCH).add_(1).pow_(-2).mul_(inside * weights)
        weighted = jacobian * trust.flatten(2)
        normal = weighted @ jacobian.mT
        diagonal = normal.diagonal(0, 1, 2)
        diagonal += 1e-3 * diagonal.mean(1, keepdim=True) + 1  # Levenberg damping, for pictures with no detail
        step = torch.linalg.solve(normal, weighted @ error.flatten(1)[..., None]).view(-1, 2, 3)
        placements = placements + placements[:, :, :2] @ step
        if float(step.abs().max()) * max(size) / 2 < CONVERGED:
            break
    return placements


def correlation(source: Tensor, target: Tensor, grid: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """[pairs]: the normalised cross-correlation where the two overlap, and near 0 where there is no detail."""
    moved, inside = warp(target, grid)
    shares = inside * weights
    both, own, other = ((shares * each).sum((1, 2, 3)) for each in (source * moved, source.square(), moved.square()))
    return both / ((own * other).sqrt() + 0.01 * shares.sum((1, 2, 3)) + 1e-9)


@functools.lru_cache(32)
@torch.inference_mode(False)
def _coordinates(size: Size) -> Tensor:
    """x, y and 1 for each pixel: [3, pixels]."""
    down, across = torch.meshgrid(centres(size[0]), centres(size[1]), indexing="ij")
    return torch.stack([across, down, torch.ones_like(down)]).flatten(1)
