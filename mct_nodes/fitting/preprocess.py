"""Brings a source and its target to one small size and one frame."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import Size, scaled, size_of, within
from ..ops.masks import fitted_mask
from ..ops.resize import resize
from ..utils.memory import allocate
from ..utils.tensors import clamp01, subsample, to_float
from .alignment import Alignment


class Pair(NamedTuple):
    source: Tensor  # [3, height, width]
    target: Tensor
    covered: Tensor  # [1, height, width], 1 where both have visible pixels
    weights: Tensor  # the same, where the mask selects them too
    averaged: bool = True  # its pixels may be means of finer ones


def shape_of(image: Tensor) -> Size:
    return image.shape[1], image.shape[2]


def reduced(image: Tensor, pixels: float, oversampling: int = 1) -> Tensor:
    """One frame as RGB planes, and for RGBA a fourth: the share of each pixel that is not wholly transparent.

    An area resize has whole-pixel windows, whose centres jitter. `oversampling` leaves the last step to a filter.
    """
    size = within(shape_of(image), pixels)
    colours = _planes(image, size, oversampling)[:3]
    if image.shape[3] == 3:
        return colours
    return torch.cat([colours, _planes((to_float(image[..., 3:]) > 0).float(), size, 1)])


def reduced_mask(mask: Tensor, size: Size, invert: bool = False) -> Tensor:
    """[1, height, width] on the CPU, from one frame of any size."""
    return clamp01(fitted_mask(mask, *size, invert).cpu())


def aligned_pair(source: Tensor, target: Tensor, selected: Tensor, alignment: Alignment, mode: str) -> Pair:
    """From the planes of `reduced`."""
    target, covered = alignment.applied(target, size_of(source), mode)
    for alpha in (source[3:], target[3:]):
        covered = covered * alpha.clamp(0, 1).pow(4) if len(alpha) else covered
    return Pair(source[:3], target[:3].clamp(0, 1), covered, covered * selected)


def full_size_masks(maps: Sequence[Tensor], like: Tensor) -> Tensor:
    """Small maps, [1, rows, columns] each, as one mask with the size and device of a picture."""
    if len(maps) == 1 and size_of(maps[0]) != shape_of(like) and maps[0].min() < maps[0].max():
        return fitted_mask(maps[0].to(like.device), *shape_of(like), invert=False).clamp_(max=1)
    out = allocate((len(maps), *shape_of(like)), torch.float32, like.device)
    for frame, small in zip(out, maps, strict=True):
        if (lowest := float(small.min())) == float(small.max()):
            frame.fill_(lowest)
        else:
            frame.copy_(fitted_mask(small.to(like.device), *shape_of(like), invert=False)[0]).clamp_(max=1)
    return out


def subsampled(image: Tensor, size: Size) -> Tensor:
    """Single pixels as RGB planes."""
    return clamp01(to_float(subsample(image, *size)[0, ..., :3].cpu())).movedim(-1, 0).contiguous()


def _planes(image: Tensor, size: Size, oversampling: int) -> Tensor:
    height, width = (min(given, oversampling * wanted) for given, wanted in zip(shape_of(image), size, strict=True))
    return scaled(resize(image, height, width).cpu()[0].movedim(-1, 0), size).contiguous()
