"""The slice in torch alone: differentiable, on any device, a band of rows at a time."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...curves import Curves
from ...utils.tensors import clamp01, kept_where, to_float
from .lattice import positions

BAND_VALUES = {"cpu": 1 << 19}  # small enough to stay in cache
GPU_BAND_VALUES = 1 << 22


def run(image: Tensor, curves: Curves, strength: float, mask: Tensor | None, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    row_values = frames * (width * channels + curves.knots[0, 0].numel())
    band_rows = max(1, BAND_VALUES.get(image.device.type, GPU_BAND_VALUES) // row_values)
    for top in range(0, height, band_rows):
        band = slice(top, top + band_rows)
        original = to_float(image[:, band, :, :3])
        inside = clamp01(original)
        amount = inside.new_tensor(strength) if mask is None else strength * clamp01(mask[:, band, :, None])
        graded = transform(inside, curves, top, height).clamp(0, 1)
        result = torch.lerp(inside, graded, amount).clamp(0, 1) + (original - inside)
        out[:, band, :, :3] = kept_where(amount == 0, image[:, band, :, :3], result)
    out[..., 3:] = image[..., 3:]


def transform(colours: Tensor, curves: Curves, top: int = 0, height: int | None = None) -> Tensor:
    """T, unclamped, for colours [frames, rows, width, 3] that start at row `top` of pictures `height` tall."""
    frames, band_rows, width, _ = colours.shape
    _, rows, columns, _, knots, _ = curves.knots.shape
    if curves.guide is not None:
        colours = (colours @ curves.guide[:, None, :, :3].mT + curves.guide[:, None, None, :, 3]).clamp(0, 1)

    above, down = (values[top : top + band_rows] for values in positions(height or band_rows, rows))
    # With y resolved, each row and input channel is a 2-D look-up: column by knot. Apple GPUs have no 3-D one.
    grid = curves.knots[:, above[0] : above[-1] + 2].permute(1, 0, 3, 5, 2, 4)
    shares = 1 - np.abs((above - above[0] + down)[:, None] - np.arange(len(grid))).clip(max=1)
    tables = torch.from_numpy(shares.astype(np.float32)).to(colours.device) @ grid.flatten(1)

    along = colours.permute(1, 0, 3, 2).reshape(-1, 1, width) * 2 - 1
    across = torch.linspace(-1, 1, width, device=colours.device).expand_as(along)
    found = F.grid_sample(tables.view(-1, 3, columns, knots), torch.stack([along, across], -1), align_corners=True)
    total = found.view(band_rows, frames, 3, 3, width).sum(2).permute(1, 0, 3, 2)
    return (1 + total.tanh()) / 2 if curves.tanh else total
