"""Filters on small float32 pictures on the CPU, laid out as planes: [..., height, width]."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]

FAINTEST_DETAIL = 0.004  # one 8-bit level: `local_contrast` does not amplify what is fainter


def size_of(planes: Tensor) -> Size:
    return planes.shape[-2], planes.shape[-1]


def within(size: Size, pixels: float) -> Size:
    """The size, reduced in its own shape to about that many pixels if it has more."""
    scale = min(1, (pixels / (size[0] * size[1])) ** 0.5)
    height, width = (min(max(1, round(side * scale)), round(pixels**0.5 * 8)) for side in size)
    return height, width


def blurred(planes: Tensor, sigma: float, size: Size | None = None) -> Tensor:
    """A Gaussian blur, resampled to `size` if one is given. `sigma` is in pixels of the result."""
    height, width = size or size_of(planes)
    return _gaussian(planes.shape[-2], height, sigma) @ (planes @ _gaussian(planes.shape[-1], width, sigma).T)


def local_contrast(planes: Tensor, fine: float = 0.7, coarse: float = 2.5, size: Size | None = None) -> Tensor:
    """A difference of Gaussians divided by its local RMS, which a change of light or colour leaves much the same.

    `fine` and `coarse` are the two sigmas. With a `fine` of 0 it is a high-pass, and `size` is not used.
    """
    sharp = blurred(planes, fine, size) if fine else planes
    band = sharp - blurred(sharp, coarse)
    return band * blurred(band.square(), 1.2 * coarse).add_(FAINTEST_DETAIL**2).rsqrt_()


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


def centres(count: int) -> Tensor:
    """The centres of that many pixels, on a side that runs from -1 to 1."""
    return (torch.arange(count, dtype=torch.float32, device="cpu") + 0.5) * (2 / count) - 1


@functools.lru_cache(256)
@torch.inference_mode(False)
def _gaussian(given: int, wanted: int, sigma: float) -> Tensor:
    away = (centres(wanted)[:, None] - centres(given)) * (wanted / 2 / sigma)
    return F.threshold((-away.square() / 2).softmax(1), 1e-6, 0)
