"""The slice in Triton. Each program grades a run of pixels in one row, as a tile of pixels by channels."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...curves import Curves
from .lattice import positions

BLOCK_PIXELS = 256


def accepts(image: Tensor) -> bool:
    return image.dtype in (torch.float32, torch.float16)


def run(image: Tensor, curves: Curves, strength: float, mask: Tensor | None, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    _, rows, columns, _, knots, _ = curves.knots.shape
    lattice = (*positions(height, rows), *positions(width, columns))
    grid = curves.knots.contiguous()
    with torch.cuda.device_of(image):
        slice_pixels[(frames * height * triton.cdiv(width, BLOCK_PIXELS),)](
            image,
            out,
            grid,
            grid if curves.guide is None else curves.guide.contiguous(),  # what a flag turns off is never read
            grid if mask is None else mask.contiguous(),
            *(torch.from_numpy(values).to(image.device) for values in lattice),
            strength,
            *image.stride(),
            height,
            width,
            rows,
            columns,
            knots,
            CHANNELS=channels,
            GUIDED=curves.guide is not None,
            MASKED=mask is not None,
            TANH=bool(curves.tanh),
            BLOCK=BLOCK_PIXELS,
        )


# Triton reads annotations as its own types, so these parameters can have none.
def _slice_pixels(  # type: ignore[no-untyped-def]
    image,
    out,
    grid,
    guide,
    mask,
    above,
    down,
    left,
    across,
    strength,
    frame_stride,
    row_stride,
    pixel_stride,
    channel_stride,
    height,
    width,
    rows,
    columns,
    knots,
    CHANNELS: tl.constexpr,
    GUIDED: tl.constexpr,
    MASKED: tl.constexpr,
    TANH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    blocks = (width + BLOCK - 1) // BLOCK
    line = tl.program_id(0).to(tl.int64) // blocks
    frame, y = line // height, line % height
    x = (tl.program_id(0).to(tl.int64) % blocks * BLOCK + tl.arange(0, BLOCK))[:, None]
    lane = tl.arange(0, 4)[None, :]
    present = (x < width) & (lane < CHANNELS)
    colour = lane < 3

    at = frame * frame_stride + y * row_stride + x * pixel_stride + lane.to(tl.int64) * channel_stride
    sample = tl.load(image + at, mask=present, other=0.0)
    original = sample.to(tl.float32)
    inside = tl.minimum(tl.where(original > 0.0, original, 0.0), 1.0)  # NaN becomes 0

    row, row_share = tl.load(above + y), tl.load(down + y)
    column = tl.load(left + x, mask=x < width, other=0)
    column_share = tl.load(across + x, mask=x < width, other=0.0)
    total = tl.zeros((BLOCK, 4), tl.float32)
    for channel in tl.static_range(3):
        if GUIDED:
            weights = tl.load(guide + frame * 12 + channel * 4 + lane)
            value = tl.sum(tl.where(colour, inside, 1.0) * weights, 1, keep_dims=True)
            value = tl.minimum(tl.maximum(value, 0.0), 1.0)
        else:
            value = tl.sum(tl.where(lane == channel, inside, 0.0), 1, keep_dims=True)
        along = value * (knots - 1)
        knot = tl.minimum(along.to(tl.int32), knots - 2)
        knot_share = along - knot
        for lower in tl.static_range(2):
            cells = grid + (frame * rows + tl.minimum(row + lower, rows - 1)) * columns * knots * 9
            for right in tl.static_range(2):
                curve = cells + ((tl.minimum(column + right, columns - 1) * 3 + channel) * knots + knot) * 3 + lane
                first, second = tl.load(curve, mask=colour, other=0.0), tl.load(curve + 3, mask=colour, other=0.0)
                weight = (row_share if lower else 1.0 - row_share) * (column_share if right else 1.0 - column_share)
                total += weight * (first + knot_share * (second - first))
    if TANH:
        total = tl.sigmoid(2.0 * total)

    amount = tl.where(colour, strength, 0.0)
    if MASKED:
        selected = tl.load(mask + line * width + x, mask=x < width, other=0.0)
        amount = amount * tl.minimum(tl.where(selected > 0.0, selected, 0.0), 1.0)
    blended = inside + amount * (tl.minimum(tl.maximum(total, 0.0), 1.0) - inside)
    result = tl.minimum(tl.maximum(blended, 0.0), 1.0) + (original - inside)
    result = tl.where(amount == 0.0, sample, result.to(sample.dtype))
    tl.store(out + (line * width + x) * CHANNELS + lane, result, mask=present)


# Otherwise each new picture size could cost a compilation.
_SIZES = ["frame_stride", "row_stride", "height", "width", "rows", "columns", "knots"]
slice_pixels: Any = triton.jit(_slice_pixels, do_not_specialize=_SIZES)
