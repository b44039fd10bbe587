"""Filters on small pictures laid out as planes, [..., height, width]."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]


def size_of(planes: Tensor) -> Size:
    return planes.shape[-2], planes.shape[-1]


def within(size: Size, pixels: float) -> Size:
    """The size, reduced in its own shape to about that many pixels if it has more."""
    scale = min(1, (pixels / (size[0] * size[1])) ** 0.5)
    height, width = (min(max(1, round(side * scale)), round(pixels**0.5 * 8)) for side in size)
    return height, width


def blurred(planes: Tensor, radius: float, size: Size | None = None) -> Tensor:
    """Gaussian means, `radius` pixels of the result wide, at another size if one is given."""
    height, width = size or size_of(planes)
    return _gaussian(planes.shape[-2], height, radius) @ (planes @ _gaussian(planes.shape[-1], width, radius).T)


def scaled(planes: Tensor, size: Size) -> Tensor:
    if size_of(planes) == size:
        return planes
    return F.interpolate(planes[None], size, mode="bilinear", antialias=min(size) > 1)[0]


def dilated(planes: Tensor, reach: int) -> Tensor:
    return F.max_pool2d(planes, 2 * reach + 1, 1, reach)


def mean(planes: Tensor, weights: Tensor) -> Tensor:
    return (planes * weights).mean() / (weights.mean() + 1e-12)


def typical(values: Tensor, weights: Tensor) -> Tensor:
    """The median where the weights are high."""
    return values[weights >= weights.max() / 2].median()


@functools.lru_cache(64)
def _gaussian(given: int, wanted: int, radius: float) -> Tensor:
    away = (torch.arange(wanted)[:, None] + 0.5 - (torch.arange(given) + 0.5) * wanted / given) / radius
    return F.threshold((-away.square() / 2).softmax(1), 1e-6, 0)
