"""The samples that curves keep of their picture, and the test of whether another picture is the same one.

This runs before every slice, so it is in numpy, whose calls on small arrays take a fraction of torch's time.
"""

import functools
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..curves import Curves
from ..utils.tensors import checked_image, subsample, to_float

SIDE, CELLS = 48, 12  # samples along a side, and the cells that they are averaged into for a comparison
# Each pair is (another picture, the same picture). Between them the similarity rises linearly.
GRADIENT_CORRELATION = (0.45, 0.65)
RELATIVE_DIFFERENCE = (0.17, 0.14)
SMALL_STEP = 0.02  # differences below this are taken for noise
_POOLING = np.eye(CELLS, dtype=np.float32).repeat(SIDE // CELLS, 1) * np.float32(CELLS / SIDE)


def thumbnail(image: Tensor) -> Tensor:
    """Evenly spread pixels of each frame: [frames, SIDE, SIDE, RGBA], uint8, on the CPU."""
    image = checked_image(image).detach()
    if image.is_cpu and image.dtype == torch.float32 and image.is_contiguous():
        samples = image.numpy().reshape(len(image), -1, image.shape[3]).take(_places(*image.shape[1:3]), 1)
    else:
        samples = to_float(subsample(image, SIDE, SIDE)).cpu().numpy()
    levels = np.fmin(np.fmax(samples, 0), 1) * 255 + 0.5  # fmax turns NaN to 0
    out = np.full((len(image), SIDE, SIDE, 4), 255, np.uint8)
    for channel in range(image.shape[3]):
        out[..., channel] = levels[..., channel]
    return torch.from_numpy(out)


def with_thumbnail(curves: Curves, image: Tensor) -> Curves:
    """The curves, marked as made for these frames, which may be at any size."""
    samples = thumbnail(image)
    return replace(curves, thumbnail=samples.expand(len(curves), -1, -1, -1) if len(samples) == 1 else samples)


def similarity(first: Tensor, second: Tensor) -> np.ndarray:
    """For each pair of thumbnails, 1 if they show the same picture and 0 if not. A lone one pairs with all.

    They are the same if their mean absolute difference is small, or else if their gradients correlate, which holds
    after any grade. Transparent pixels are left out.
    """
    planes = np.empty((2, max(len(first), len(second)), 4, SIDE, SIDE), np.float32)
    planes[0], planes[1] = (samples.numpy().transpose(0, 3, 1, 2) for samples in (first, second))
    visible = np.minimum(planes[0, :, 3:], planes[1, :, 3:]) / 255
    coverage = _POOLING @ visible @ _POOLING.T
    cells = _POOLING @ (planes[:, :, :3] * visible) @ _POOLING.T / (255 * coverage + 1e-6)
    weights = coverage / (3 * _total(coverage)[:, None, None, None] + 1e-6)
    level, difference = _total(cells[0] * weights), _total(np.abs(cells[0] - cells[1]) * weights)
    score = _between(difference / (np.minimum(level, 1 - level) + SMALL_STEP), RELATIVE_DIFFERENCE)
    if score.min() < 1:
        score = np.maximum(score, _between(_gradient_correlation(cells, coverage), GRADIENT_CORRELATION))
    return score


@functools.lru_cache(16)
def _places(height: int, width: int) -> np.ndarray:
    rows, columns = (np.linspace(0, side - 1, SIDE).round().astype(np.int64) for side in (height, width))
    return rows[:, None] * width + columns


def _gradient_correlation(cells: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    products = np.zeros((2, 2, len(coverage)), np.float32)
    for grid, weights in ((cells, coverage), (cells.swapaxes(-1, -2), coverage.swapaxes(-1, -2))):
        steps = np.diff(grid) * weights[..., 1:] * weights[..., :-1]
        steps /= np.sqrt(np.abs(steps) + SMALL_STEP)  # so that one horizon does not outweigh all else
        products += _total(steps[:, None] * steps)
    correlation: np.ndarray = products[0, 1] / np.sqrt(products[0, 0] * products[1, 1] + 1e-9)
    return correlation


def _between(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    shares: np.ndarray = np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)
    return shares


def _total(planes: np.ndarray) -> np.ndarray:
    totals: np.ndarray = planes.sum((-1, -2, -3))
    return totals
