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


def band_pass(planes: Tensor, fine: float, coarse: float, size: Size | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The planes blurred by the sigma `fine`, the difference of Gaussians, and the reciprocal of its local RMS."""
    smooth = blurred(planes, fine, size)
    band = smooth - blurred(smooth, coarse)
    return smooth, band, blurred(band.square(), 1.2 * coarse).add_(FAINTEST_DETAIL**2).rsqrt_()


def local_contrast(planes: Tensor, fine: float = 0.7, coarse: float = 2.5, size: Size | None = None) -> Tensor:
    """A band-pass at unit contrast, which a change of light or colour leaves much the same."""
    _, band, gain = band_pass(planes, fine, coarse, size)
    return band * gain


def scaled(planes: Tensor, size: Size) -> Tensor:
    if size_of(planes) == size:
        return planes
    return F.interpolate(planes[None], size, mode="bilinear", antialias=min(size) > 1)[0]


def dilated(planes: Tensor, reach: int) -> Tensor:
    """The maximum over squares of side 2 * reach + 1. Shifted copies are many times faster than `max_pool2d`."""
    for axis in (-1, -2):
        given, planes, side = planes, planes.clone(), planes.shape[axis]
        for step in range(1, min(reach, side - 1) + 1):
            for to, start in ((0, step), (step, 0)):
                planes.narrow(axis, to, side - step).clamp_(min=given.narrow(axis, start, side - step))
    return planes


def mean(planes: Tensor, weights: Tensor) -> Tensor:
    return (planes * weights).mean() / (weights.mean() + 1e-12)


def typical(values: Tensor, weights: Tensor) -> Tensor:
    """The median where the weights are high."""
    return values[weights >= weights.max() / 2].median()


def centres(count: int) -> Tensor:
    """The centres of that many pixels, on a side that runs from -1 to 1."""
    return (torch.arange(count, dtype=torch.float32, device="cpu") + 0.5) * (2 / count) - 1


@functools.lru_cache(512)
@torch.inference_mode(False)
def _gaussian(given: int, wanted: int, sigma: float) -> Tensor:
    away = (centres(wanted)[:, None] - centres(given)) * (wanted / 2 / sigma)
    return F.threshold((-away.square() / 2).softmax(1), 1e-6, 0)
