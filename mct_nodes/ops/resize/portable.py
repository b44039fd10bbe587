"""The area resize in torch alone: differentiable, on any device, a band of rows at a time."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ...utils.tensors import TINY, channels_first, channels_last, clamp01, to_float
from .windows import windows

BAND_VALUES = 1 << 20
MAX_BAND_ROWS = 128
GPU_BAND_VALUES = 1 << 25  # a 4K frame
# torch's pooling takes the fewest launches. But it is slow on a CPU, and fails on Apple GPUs unless the sizes divide.
WITHOUT_POOLING = ("cpu", "mps")


def run(image: Tensor, weights: Tensor | None, out: Tensor, visible_only: bool = False) -> None:
    _, rows, columns, _ = out.shape

    def values(band: slice) -> Tensor:
        found = clamp01(to_float(image[:, band]))
        if weights is not None:
            found = torch.cat([found[..., :3] * clamp01(to_float(weights[:, band, :, None])), found[..., 3:]], 3)
        if visible_only:  # a fifth channel counts the visible pixels
            visible = (found[..., 3:] > 0).float()
            found = torch.cat([found * visible, visible], 3)
        return found

    if image.device.type in WITHOUT_POOLING:
        shorter = _average_rows(values, image, rows).transpose(1, 2)
        means = _average_rows(lambda band: shorter[:, band], shorter, columns).transpose(1, 2)
    else:
        means = _pooled(values, image, rows, columns)
    if visible_only:
        means = torch.cat([means[..., :3] / means[..., 4:].clamp(min=TINY), means[..., 3:4]], 3)
    out[:] = means.clamp(max=1)


def _pooled(values: Callable[[slice], Tensor], image: Tensor, rows: int, columns: int) -> Tensor:
    band_rows = max(1, GPU_BAND_VALUES // image[:, 0].numel())
    bands = (slice(top, top + band_rows) for top in range(0, image.shape[1], band_rows))
    narrow = [F.adaptive_avg_pool2d(channels_first(values(band)), (None, columns)) for band in bands]
    return channels_last(F.adaptive_avg_pool2d(torch.cat(narrow, 2), (rows, columns)))


def _average_rows(values: Callable[[slice], Tensor], image: Tensor, count: int) -> Tensor:
    """Of the values of each band of the image's rows, as products with a banded matrix."""
    height = image.shape[1]
    starts, stops = windows(height, count)
    edges = torch.arange(count + 1, device=image.device)[:, None] * height
    rows = torch.arange(height, device=image.device) * count
    band_rows = min(BAND_VALUES // image[:, 0].numel(), MAX_BAND_ROWS)
    group = max(1, band_rows * count // height)
    bands = []
    for first in range(0, count, group):
        last = min(first + group, count)
        band = slice(int(starts[first]), int(stops[last - 1]))
        inside = ((rows[band] + count > edges[first:last]) & (rows[band] < edges[first + 1 : last + 1])).float()
        bands.append((inside / inside.sum(1, keepdim=True)) @ values(band).flatten(2))
    return torch.cat(bands, 1).view(len(image), count, image.shape[2], -1)
