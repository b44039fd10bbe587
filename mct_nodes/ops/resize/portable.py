"""The area resize as matrix products on bands. torch's own fails on Apple GPUs unless the sizes divide."""

import torch
from torch import Tensor

from ...utils.tensors import clamp01, to_float
from .windows import windows

BAND_VALUES = 1 << 20
MAX_BAND_ROWS = 128


def run(image: Tensor, weights: Tensor | None, out: Tensor) -> None:
    shorter = _average_rows(image, out.shape[1], weights)
    out[:] = _average_rows(shorter.transpose(1, 2), out.shape[2]).transpose(1, 2).clamp(max=1)


def _average_rows(image: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    starts, stops = windows(image.shape[1], count)
    band_rows = min(BAND_VALUES // image[:, 0].numel(), MAX_BAND_ROWS)
    group = max(1, band_rows * count // image.shape[1])
    bands = []
    for first in range(0, count, group):
        start, stop = (torch.from_numpy(edges[first : first + group, None]) for edges in (starts, stops))
        top, bottom = int(start[0]), int(stop[-1])
        rows = torch.arange(top, bottom)
        shares = ((start <= rows) & (rows < stop)) / (stop - start)
        values = clamp01(to_float(image[:, top:bottom]))
        if weights is not None:
            values = values * clamp01(weights[:, top:bottom, :, None])
        bands.append(shares.to(image.device) @ values.flatten(2))
    return torch.cat(bands, 1).view(len(image), count, *image.shape[2:])
