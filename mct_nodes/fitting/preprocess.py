"""Brings a source and its target to one small size and one frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import Size, blurred, mean, scaled, size_of, within
from ..ops.masks import fitted_mask
from ..ops.resize import resize
from ..utils.tensors import clamp01, subsample, to_float
from . import alignment
from .least_squares import overall_curves, regraded
from .sharpness import equally_sharp

WORKING_PIXELS = 224**2


class Pair(NamedTuple):
    source: Tensor  # [3, height, width]
    target: Tensor
    covered: Tensor  # [1, height, width], 1 where both have pixels
    weights: Tensor  # and where the mask selects them, too


def prepare(source: Tensor, target: Tensor, mask: Tensor | None, invert_mask: bool) -> Pair:
    """From one frame of each, [1, height, width, channels], and a mask [1, height, width] of any size."""
    pixels = min(WORKING_PIXELS, *(1.5 * side.shape[1] * side.shape[2] for side in (source, target)))
    planes, target_planes = _reduced(source, pixels), _reduced(target, pixels)
    size = size_of(planes)
    selected = torch.ones(1, *size)
    if mask is not None:
        selected = _planes(fitted_mask(mask, mask.shape[1], mask.shape[2], invert_mask)[..., None], size)
    # A pixel on the mask's edge is partly what the mask leaves out.
    selected = (selected / selected.max().clamp(min=1e-12)) ** 4

    averaged = _aligned(planes, target_planes, selected)
    if source.shape[1:3] != target.shape[1:3]:
        return averaged
    # If the edit changed only colours, single pixels show it exactly, where averages would blur its curves.
    opaque = _opacity(planes, target_planes)
    return min(averaged, Pair(_picked(source, size), _picked(target, size), opaque, opaque * selected), key=_grain)


def _aligned(source: Tensor, target: Tensor, selected: Tensor) -> Pair:
    places = alignment.places_in_target(source[:3], target[:3], selected)
    if places is None:
        target, covered = scaled(target, size_of(source)), torch.ones_like(selected)
    else:
        (target,), (covered,) = alignment.sampled(target, places)
    covered = covered * _opacity(source, target)
    source, target = equally_sharp(source[:3], target[:3], covered * selected)
    return Pair(clamp01(source), clamp01(target), covered, covered * selected)


def _opacity(source: Tensor, target: Tensor) -> Tensor:
    return clamp01(torch.cat([source[3:], target[3:]])).prod(0, keepdim=True).pow(4)


def _grain(pair: Pair) -> float:
    """The fine part of the error that one overall grade leaves."""
    error = pair.target - clamp01(regraded(pair.source, overall_curves(pair.source, pair.target, pair.weights)))
    return float(mean((error - blurred(error, 1.5)).square().clamp(max=0.003), pair.weights))


def _picked(picture: Tensor, size: Size) -> Tensor:
    return clamp01(to_float(subsample(picture, *size)[0, ..., :3].cpu())).movedim(-1, 0).contiguous()


def _reduced(picture: Tensor, pixels: float) -> Tensor:
    """RGB planes, and for RGBA a fourth: the share of each pixel that is not wholly transparent."""
    size = within((picture.shape[1], picture.shape[2]), pixels)
    colours = _planes(picture, size)[:3]
    if picture.shape[3] == 3:
        return colours
    return torch.cat([colours, _planes((to_float(picture[..., 3:]) > 0).float(), size)])


def _planes(image: Tensor, size: Size) -> Tensor:
    # Area averages do most of the way quickly, but their whole-pixel windows would jitter at the last.
    height, width = (min(given, 3 * wanted) for given, wanted in zip(image.shape[1:3], size, strict=True))
    reduced = resize(image, height, width).cpu()[0]
    return scaled(reduced.movedim(-1, 0), size).contiguous()
