"""The slice in Triton, in one launch. Each program grades a run of one row, as a tile of pixels by channels."""

# mypy: allow-untyped-defs, allow-incomplete-defs
import torch
import triton
import triton.language as tl
from torch import Tensor

from ...curves import Curves
from .._triton import accepts, clamp01, decode, encode

__all__ = ["accepts", "run"]

BLOCK_PIXELS = 256


def run(image: Tensor, curves: Curves, strength: float, mask: Tensor | None, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    _, rows, columns, _, knots, _ = curves.knots.shape
    with torch.cuda.device_of(image):
        slice_pixels[(frames * height * -(-width // BLOCK_PIXELS),)](
            image,
            out,
            curves.knots.contiguous(),
            None if curves.guide is None else curves.guide.contiguous(),
            None if mask is None else mask.contiguous(),
            strength,
            (rows - 1) / max(height - 1, 1),
            (columns - 1) / max(width - 1, 1),
            *image.stride(),
            height,
            width,
            rows,
            columns,
            knots,
            CHANNELS=channels,
            TANH=bool(curves.tanh),
            BLOCK=BLOCK_PIXELS,
        )


# Otherwise each new picture size could cost a compilation.
@triton.jit(do_not_specialize=["frame_stride", "row_stride", "height", "width", "rows", "columns", "knots"])
def slice_pixels(
    image,
    out,
    grid,
    guide,
    mask,
    strength,
    rows_per_pixel,
    columns_per_pixel,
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
    TANH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    blocks = (width + BLOCK - 1) // BLOCK
    line = tl.program_id(0) // blocks
    frame, y = (line // height).to(tl.int64), line % height
    x = (tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK))[:, None]
    lane = tl.arange(0, 4)[None, :]
    present = (x < width) & (lane < CHANNELS)
    colour = lane < 3

    at = x.to(tl.int64) * pixel_stride + lane.to(tl.int64) * channel_stride
    sample = tl.load(image + frame * frame_stride + y.to(tl.int64) * row_stride + at, mask=present, other=0)
    original = decode(sample)
    inside = clamp01(original)

    row, row_fraction = _split(y * rows_per_pixel, rows)
    column, column_fraction = _split(x * columns_per_pixel, columns)
    total = tl.zeros((BLOCK, 4), tl.float32)
    for channel in tl.static_range(3):
        if guide is not None:
            weights = tl.load(guide + frame * 12 + channel * 4 + lane)
            value = clamp01(tl.sum(tl.where(colour, inside, 1.0) * weights, 1, keep_dims=True))
        else:
            value = tl.sum(tl.where(lane == channel, inside, 0.0), 1, keep_dims=True)
        knot, knot_fraction = _split(value * (knots - 1), knots)
        for lower in tl.static_range(2):
            cells = grid + (frame * rows + tl.minimum(row + lower, rows - 1)) * columns * knots * 9
            for right in tl.static_range(2):
                curve = cells + (((tl.minimum(column + right, columns - 1) * 3 + channel) * knots + knot) * 3 + lane)
                first, second = tl.load(curve, mask=colour, other=0.0), tl.load(curve + 3, mask=colour, other=0.0)
                weight = (row_fraction if lower else 1.0 - row_fraction) * (
                    column_fraction if right else 1.0 - column_fraction
                )
                total += weight * (first + knot_fraction * (second - first))

    amount = tl.where(colour & (tl.abs(total) < float("inf")), strength, 0.0)
    if CHANNELS == 4:
        amount = tl.where(tl.sum(tl.where(colour, 0.0, inside), 1, keep_dims=True) > 0.0, amount, 0.0)
    if TANH:
        total = tl.sigmoid(2.0 * total)
    if mask is not None:
        amount *= clamp01(tl.load(mask + line.to(tl.int64) * width + x, mask=x < width, other=0.0))
    result = clamp01(inside + amount * (clamp01(total) - inside)) + (original - inside)
    result = tl.where(amount == 0.0, sample, encode(result, sample))
    tl.store(out + line.to(tl.int64) * width * CHANNELS + (x * CHANNELS + lane), result, mask=present)


@triton.jit
def _split(position, count):
    """As `interpolation.split`."""
    before = tl.minimum(position.to(tl.int32), tl.maximum(count - 2, 0))
    return before, position - before
