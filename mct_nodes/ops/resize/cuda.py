"""The area resize in Triton, in one launch. Each program makes a run of pixels in one row of the result."""

# mypy: allow-untyped-defs, allow-incomplete-defs
import torch
import triton
import triton.language as tl
from torch import Tensor

from .._triton import accepts, clamp01, decode

__all__ = ["accepts", "run"]

TILE_PIXELS = 128  # of a source row, read at once
NARROW_SPAN, WIDE_SPAN = 4, 16  # how many of them belong to one new pixel. Wider windows take several turns.


def run(image: Tensor, weights: Tensor | None, out: Tensor, visible_only: bool = False) -> None:
    frames, height, width, channels = image.shape
    _, rows, columns, _ = out.shape
    span = NARROW_SPAN if width <= 2 * NARROW_SPAN * columns else WIDE_SPAN
    block = TILE_PIXELS // span
    with torch.cuda.device_of(image):
        average_windows[(frames * rows * -(-columns // block),)](
            image,
            weights,
            out,
            *image.stride(),
            *((0, 0, 0) if weights is None else weights.stride()),
            height,
            width,
            rows,
            columns,
            CHANNELS=channels,
            VISIBLE_ONLY=visible_only,
            SPAN=span,
            BLOCK=block,
        )


# Otherwise each new picture size could cost a compilation.
_SIZES = ["frame_stride", "row_stride", "weight_frame_stride", "weight_row_stride", "weight_pixel_stride"]


@triton.jit(do_not_specialize=[*_SIZES, "height", "width", "rows", "columns"])
def average_windows(
    image,
    weights,
    out,
    frame_stride,
    row_stride,
    pixel_stride,
    channel_stride,
    weight_frame_stride,
    weight_row_stride,
    weight_pixel_stride,
    height,
    width,
    rows,
    columns,
    CHANNELS: tl.constexpr,
    VISIBLE_ONLY: tl.constexpr,
    SPAN: tl.constexpr,
    BLOCK: tl.constexpr,
):
    blocks = (columns + BLOCK - 1) // BLOCK
    line, first = tl.program_id(0) // blocks, tl.program_id(0) % blocks * BLOCK
    frame = (line // rows).to(tl.int64)
    top, bottom = _window(line % rows, height, rows)

    # The tile is [BLOCK new pixels, SPAN source pixels, 4 channels], flattened so that a warp reads adjacent samples.
    index = tl.arange(0, BLOCK * SPAN * 4)
    lane, new_x = index % 4, first + index // (4 * SPAN)
    left, right = _window(new_x, width, columns)
    total = tl.zeros((BLOCK * SPAN * 4,), tl.float32)
    counted = tl.zeros((BLOCK * SPAN * 4,), tl.float32)
    for turn in range(0, tl.max(right - left, 0).to(tl.int32), SPAN):
        x = left + turn + index // 4 % SPAN
        present = (new_x < columns) & (x < right) & (lane < CHANNELS)
        samples = image + frame * frame_stride + x * pixel_stride + lane.to(tl.int64) * channel_stride
        for y in range(top, bottom):
            value = clamp01(decode(tl.load(samples + y * row_stride, mask=present, other=0)))
            if weights is not None:
                at = frame * weight_frame_stride + y * weight_row_stride + x * weight_pixel_stride
                value *= tl.where(lane < 3, clamp01(decode(tl.load(weights + at, mask=present, other=0))), 1.0)
            if VISIBLE_ONLY:
                alphas = samples + y * row_stride + (3 - lane.to(tl.int64)) * channel_stride
                visible = (decode(tl.load(alphas, mask=present, other=0)) > 0.0).to(tl.float32)
                value *= visible
                counted += visible
            total += value

    sums = tl.sum(tl.reshape(total, (BLOCK, SPAN, 4)), 1)
    column, channel = first + tl.arange(0, BLOCK)[:, None], tl.arange(0, 4)[None, :]
    start, stop = _window(column, width, columns)
    area = tl.broadcast_to(((bottom - top) * (stop - start)).to(tl.float32), (BLOCK, 4))
    if VISIBLE_ONLY:
        area = tl.where(channel < 3, tl.maximum(tl.sum(tl.reshape(counted, (BLOCK, SPAN, 4)), 1), 1.0), area)
    place = (line.to(tl.int64) * columns + column) * CHANNELS + channel
    tl.store(out + place, tl.div_rn(sums, area), mask=(column < columns) & (channel < CHANNELS))


@triton.jit
def _window(index, before, after):
    """As `windows.windows`."""
    edge = index.to(tl.int64) * before
    return edge // after, (edge + before + after - 1) // after
