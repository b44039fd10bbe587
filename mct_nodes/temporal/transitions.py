"""How each frame of a batch follows from the one before: by a cut, or by some motion and some change of colour."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.resize import resize
from ..utils.tensors import channels_first, linear_step

SIDE, TILE, BLOCK = 64, 8, 4
PAIRS_AT_ONCE = 32
REFINEMENTS = 4
SAME_TILE, SAME_SHOT = 0.6, 0.42  # the correlation of a tile that matches, and the share of tiles that must
BARELY_CHANGED = 0.008
MIN_OVERLAP = 0.5
DARK = 0.1


class Links(NamedTuple):
    """One row for each frame, about the step to it. The first frame's is a cut."""

    cut: Tensor
    motion: Tensor  # [frames, 3, 3]: where a place in this frame was in the last, from -1 to 1
    gain: Tensor  # [frames, 3]: with `offset`, takes a colour in this frame to what it was in the last
    offset: Tensor
    light: Tensor  # [frames, 3]: the mean change of colour of what both frames show, counted more in the dark
    unexplained: Tensor  # [frames]: how much of that change gain and offset miss
    difference: Tensor  # [frames]: the median size of the change, whatever its kind


def thumbnails(frames: Tensor) -> Tensor:
    """[frames, 3, SIDE, SIDE], on the CPU."""
    return channels_first(resize(frames, SIDE, SIDE)[..., :3].detach().cpu())


def find_links(small: Tensor) -> Links:
    none = torch.zeros(1, 3)
    parts = [Links(torch.ones(1, dtype=torch.bool), torch.eye(3)[None], none + 1, none, none, none[:, 0], none[:, 0])]
    for first in range(0, len(small) - 1, PAIRS_AT_ONCE):
        parts.append(_link(small[first : first + PAIRS_AT_ONCE + 1].contiguous()))
    return Links(*(torch.cat(fields) for fields in zip(*parts, strict=True)))


def _link(small: Tensor) -> Links:
    detail = _detail(small)
    motion = _refined(detail[:-1], detail[1:], _shift(detail[:-1], detail[1:]))
    places = F.affine_grid(motion[:, :2], list(detail[1:].shape), align_corners=False)
    shared = (places.abs().amax(3) < 1 - 0.5 / SIDE)[:, None].float()
    moved = F.grid_sample(torch.cat([small, detail], 1)[:-1], places, "bicubic", "border", align_corners=False)

    pairs = moved[:, 3:] * detail[1:], moved[:, 3:].square(), detail[1:].square()
    both, before, after = (F.avg_pool2d(products * shared, TILE) for products in pairs)
    # A caption, which may outlast a cut, counts only for its tiles. The straight edge of a black bar hardly counts.
    corners = F.avg_pool2d(torch.cat(torch.gradient(detail, dim=(2, 3)), 1).square(), TILE).amin(1, keepdim=True)
    textured = linear_step(torch.maximum(corners[:-1], corners[1:]), 0.004, 0.04) * F.avg_pool2d(shared, TILE)
    matching = linear_step(both / (before * after + 1e-6).sqrt(), SAME_TILE - 0.15, SAME_TILE + 0.15)
    agreement = (textured * matching).sum((1, 2, 3)) / (textured.sum((1, 2, 3)) + 2)
    plausible = (shared.mean((1, 2, 3)) > MIN_OVERLAP) & ((motion - torch.eye(3))[:, :2, :2].abs().amax((1, 2)) < 0.2)
    follows = plausible & (agreement > SAME_SHOT)
    # Fog or a bare sky has too little detail to follow.
    still = ~follows & ((small[1:] - small[:-1]).abs().mean((1, 2, 3)) < BARELY_CHANGED)
    motion[~follows], moved[still, :3], shared[still] = torch.eye(3), small[:-1][still], 1

    old, new, inside = (F.avg_pool2d(planes, BLOCK).flatten(2) for planes in (moved[:, :3], small[1:], shared))
    return Links(~(follows | still), motion, *_colour_change(old, new, (inside > 0.99) + 1e-6))


def _detail(small: Tensor) -> Tensor:
    """Shapes, at one contrast whatever the light."""

    def box(planes: Tensor, side: int) -> Tensor:
        for shape in ((side, 1), (1, side)):
            planes = F.avg_pool2d(planes, shape, 1, (shape[0] // 2, shape[1] // 2), count_include_pad=False)
        return planes

    grey = box(small.mean(1, keepdim=True), 3)
    band = grey - box(grey, 7)
    return band / (box(band.square(), 7) + 0.004**2).sqrt()


def _shift(before: Tensor, after: Tensor) -> Tensor:
    """To the nearest pixel, by correlation. Small shifts are preferred."""
    match = torch.fft.irfft2(torch.fft.rfft2(before) * torch.fft.rfft2(after).conj())[:, 0]
    steps = torch.fft.fftfreq(SIDE) * 2
    best = (match * (1 - steps.abs() / 2) * (1 - steps.abs()[:, None] / 2)).flatten(1).argmax(1)
    motion = torch.eye(3).repeat(len(before), 1, 1)
    motion[:, 0, 2], motion[:, 1, 2] = steps[best % SIDE], steps[best // SIDE]
    return motion


def _refined(before: Tensor, after: Tensor, motion: Tensor) -> Tensor:
    """Gauss-Newton on an affine map, with little say for whatever moves on its own."""
    steps = (torch.arange(SIDE) + 0.5) * 2 / SIDE - 1
    basis = torch.stack([*torch.meshgrid(steps, steps, indexing="xy"), torch.ones(SIDE, SIDE)]).flatten(1)
    slopes = torch.cat(torch.gradient(after, spacing=2 / SIDE, dim=(3, 2)), 1).flatten(2)
    jacobian = (slopes[:, :, None] * basis).flatten(1, 2)
    for _ in range(REFINEMENTS):
        places = (motion[:, :2] @ basis).mT.view(-1, SIDE, SIDE, 2)
        error = after - F.grid_sample(before, places, align_corners=False)
        misfit = F.interpolate(F.avg_pool2d(error.square(), BLOCK), SIDE)
        weights = ((places.abs().amax(3) < 1)[:, None] / (1 + misfit / 0.05)).flatten(2)
        weighted = jacobian * weights
        normal = weighted @ jacobian.mT + 100 * torch.eye(6)
        motion[:, :2] += torch.linalg.solve(normal, weighted @ error.flatten(1)[..., None]).view(-1, 2, 3)
    return motion


def _colour_change(old: Tensor, new: Tensor, inside: Tensor) -> tuple[Tensor, ...]:
    """From the blocks of two frames, [pairs, 3, blocks]. Those that something moved through are left out."""

    def median(values: Tensor) -> Tensor:
        return torch.where(inside > 0.5, values, torch.nan).nanmedian(2, keepdim=True).values.nan_to_num(0)

    def mean(values: Tensor) -> Tensor:
        return (values * weights).sum(2, keepdim=True)

    terms = torch.cat([torch.ones_like(new[:, :1]), new, new.square()], 1).double()
    change = old - new
    explained = median(change)
    for _ in range(3):
        misfit = (change - explained).abs().amax(1, keepdim=True)
        weights = F.normalize(inside * ((1 - (misfit / (4 * median(misfit) + 0.003)).square()).relu() + 1e-6), 1, 2)
        weighted = terms * weights
        fitted = torch.linalg.solve(weighted @ terms.mT + 1e-6 * torch.eye(7), weighted @ change.double().mT)
        explained = (fitted.mT @ terms).float()

    spreads = [(mean((side - mean(side)).square()) + 0.01**2).sqrt() for side in (old, new)]
    gain = spreads[0] / spreads[1]
    offset = mean(old) - gain * mean(new)
    unexplained = mean((new * (gain - 1) + offset - explained).square()).mean((1, 2)).sqrt()
    light = -mean(change) / (mean(old + new).mean(1, keepdim=True) + DARK)
    return (
        gain[..., 0],
        offset[..., 0],
        light[..., 0],
        unexplained,
        median(change.abs().amax(1, keepdim=True)).flatten(),
    )
