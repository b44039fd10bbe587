"""The slice in torch alone: differentiable, on any device, a band of rows at a time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...curves import Curves
from ...utils.tensors import clamp01, kept_where, to_float
from ..interpolation import hat_basis

BAND_VALUES = 1 << 19  # small enough to stay in a CPU's cache
GPU_BAND_VALUES = 1 << 23


def bands(image: Tensor, values_per_row: int) -> list[slice]:
    rows = max(1, (BAND_VALUES if image.is_cpu else GPU_BAND_VALUES) // values_per_row)
    return [slice(top, top + rows) for top in range(0, image.shape[1], rows)]


def run(image: Tensor, curves: Curves, strength: float, mask: Tensor | None, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    for band in bands(image, frames * (width * channels + curves.knots[0, 0].numel())):
        original = to_float(image[:, band, :, :3])
        inside = clamp01(original)
        amount = inside.new_full((), strength) if mask is None else strength * clamp01(mask[:, band, :, None])
        if channels == 4:
            amount = amount * (to_float(image[:, band, :, 3:]) > 0)
        graded = transform(inside, curves, band.start, height).clamp(0, 1)
        result = torch.lerp(inside, graded, amount).clamp(0, 1) + (original - inside)
        out[:, band, :, :3] = kept_where((amount == 0) | graded.isnan(), image[:, band, :, :3], result)
    if channels == 4:
        out[..., 3] = image[..., 3]


def transform(colours: Tensor, curves: Curves, top: int = 0, height: int | None = None) -> Tensor:
    """T, unclamped, for colours [frames, rows, width, 3] that start at row `top` of pictures `height` tall."""
    frames, band_rows, width, _ = colours.shape
    _, rows, columns, _, knots, _ = curves.knots.shape
    if curves.guide is not None:
        colours = (colours @ curves.guide[:, None, :, :3].mT + curves.guide[:, None, None, :, 3]).clamp(0, 1)

    last_row = max((height or band_rows) - 1, 1)
    first, last = top * (rows - 1) // last_row, (top + band_rows - 1) * (rows - 1) // last_row + 1
    weights = hat_basis(torch.arange(top, top + band_rows, device=colours.device) / last_row, rows)
    # With y resolved, each row and input channel is a 2-D look-up: column by knot. Apple GPUs have no 3-D one.
    grid = curves.knots[:, first : last + 1].permute(1, 0, 3, 5, 2, 4)
    tables = weights[:, first : last + 1] @ grid.flatten(1)

    along = colours.permute(1, 0, 3, 2).reshape(-1, 1, width) * 2 - 1
    across = torch.linspace(-1, 1, width, device=colours.device).expand_as(along)
    found = F.grid_sample(tables.view(-1, 3, columns, knots), torch.stack([along, across], -1), align_corners=True)
    total = found.view(band_rows, frames, 3, 3, width).sum(2).permute(1, 0, 3, 2)
    return (1 + total.tanh()) / 2 if curves.tanh else total
