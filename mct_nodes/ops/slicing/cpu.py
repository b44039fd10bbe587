"""The slice in numba.

Each row is cut into blocks that stay in the first-level cache. A block goes through a few short loops, each
simple enough to vectorise, so main memory is read once and written once.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ...curves import Curves
from ...utils.memory import allocate
from ...utils.tensors import CPU
from .._numba.dtypes import ZERO, Array, accepts, as_array, clamp, clamp01, decode, encode, weigh
from .._numba.jit import helper, kernel
from .._numba.lookup import (
    FLOATS_PER_KNOT,
    FLOATS_PER_SLOPE,
    SLACK,
    blend_rows,
    look_up_knots,
    look_up_slopes,
    make_slopes,
)
from .._numba.parallel import run_on_threads, task_pixels
from .._numba.strides import flat_rows
from ..interpolation import positions

__all__ = ["accepts", "run"]

BLOCK_PIXELS = 256
PIXELS_PER_SLOPE = 2  # in a row, for a table of slopes to pay
NOTHING = np.empty(0, np.float32)


def run(image: Tensor, curves: Curves, strength: float, mask: Tensor | None, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    _, rows, columns, _, knots, _ = curves.knots.shape
    source, result = as_array(image), as_array(out).reshape(frames, height, -1)
    grids = np.ascontiguousarray(as_array(curves.knots)).reshape(frames, rows, -1)
    guides = None if curves.guide is None else as_array(curves.guide).reshape(frames, 12).copy()
    masks = None if mask is None else as_array(mask)
    above, down = positions(height, rows)
    left, across = positions(width, columns)
    across = np.concatenate([across, np.zeros(SLACK, np.float32)])
    entries = columns * 3 * knots
    sloped = entries * PIXELS_PER_SLOPE <= width
    # Where each sample's curve starts in the table, which spans a row of slopes or a block of knots.
    cells = left if sloped else left - left[np.arange(width) // BLOCK_PIXELS * BLOCK_PIXELS]
    curve_floats = knots * (FLOATS_PER_SLOPE if sloped else FLOATS_PER_KNOT)
    origins = ((3 * cells[:, None] + np.arange(channels, dtype=np.int32)) * curve_floats).ravel()

    def slice_bands(bands: Iterator[tuple[int, slice]]) -> None:
        tables = _zeros(entries * FLOATS_PER_KNOT), _zeros(entries * FLOATS_PER_SLOPE) if sloped else NOTHING
        places, *scratch = (_zeros(BLOCK_PIXELS * channels) for _ in range(4))
        for frame, band in bands:
            _slice_band(
                flat_rows(source[frame, band]),
                result[frame, band],
                NOTHING if masks is None else masks[frame, band].ravel(),
                np.float32(strength),
                (grids[frame], knots),
                None if guides is None else guides[frame],
                curves.tanh or None,
                (above[band], down[band], left, across, origins),
                (*tables, places.view(np.int32), *scratch),
            )

    band_rows = max(1, task_pixels(frames * height * width) // width)
    tops = range(0, height, band_rows)
    run_on_threads(slice_bands, [(frame, slice(top, top + band_rows)) for frame in range(frames) for top in tops])


def _zeros(count: int) -> Array:
    array = as_array(allocate((count + SLACK,), torch.float32, CPU))
    array.fill(0)
    return array


@kernel
def _slice_band(
    source: Array,
    out: Array,
    mask: Array,
    strength: np.float32,
    curves: tuple[Array, int],
    guide: Array | None,  # numba does not compile a branch that a None rules out
    tanh: bool | None,
    lattice: tuple[Array, ...],
    scratch: tuple[Array, ...],
) -> None:
    grid, knots = curves
    above, down, left, across, origins = lattice
    table, slopes, places, fractions, graded, amounts = scratch
    width, cell = len(left), 9 * knots
    channels = out.shape[1] // width
    next_row = 1 if len(grid) > 1 else 0
    next_cell = cell if grid.shape[1] > cell else 0
    knot_floats = FLOATS_PER_SLOPE if len(slopes) else FLOATS_PER_KNOT
    for i in range(len(amounts)):
        amounts[i] = strength

    for y in range(len(out)):
        upper, lower = grid[above[y]], grid[above[y] + next_row]
        if len(slopes):
            blend_rows(upper, lower, down[y], table)
            make_slopes(table, (left[width - 1] + 1) * 3 * knots, next_cell, slopes)
        for start in range(0, width, BLOCK_PIXELS):
            stop = min(start + BLOCK_PIXELS, width)
            span = slice(start * channels, stop * channels)
            samples, result = source[y][span], out[y][span]
            if guide is not None:
                _apply_guide(samples, channels, guide, graded)
                _find_knots(graded[: len(samples)], origins[span], knots, knot_floats, places, fractions)
            else:
                _find_knots(samples, origins[span], knots, knot_floats, places, fractions)
            block = samples, result, across[start:stop], places, fractions, graded
            if len(slopes):
                look_up_slopes(slopes, channels, block)
            else:
                reach = slice(left[start] * cell, (left[stop - 1] + 1) * cell + next_cell)
                blend_rows(upper[reach], lower[reach], down[y], table)
                look_up_knots(table, next_cell, channels, block)
            if tanh is not None:
                _squash(graded[: len(samples)])
            if len(mask):
                weigh(mask[y * width + start : y * width + stop], strength, channels, amounts)
            if len(mask) or strength != 1:
                _blend(samples, graded, amounts, result)
            else:
                _replace(samples, graded, result)
            if channels == 4:
                _keep_alpha_and_hidden(samples, result)


@helper
def _apply_guide(samples: Array, channels: int, guide: Array, guided: Array) -> None:
    for i in range(0, len(samples), channels):
        red, green, blue = clamp01(decode(samples[i])), clamp01(decode(samples[i + 1])), clamp01(decode(samples[i + 2]))
        for row in range(3):
            at = 4 * row
            guided[i + row] = guide[at] * red + guide[at + 1] * green + guide[at + 2] * blue + guide[at + 3]


@helper
def _find_knots(samples: Array, origins: Array, knots: int, knot_floats: int, places: Array, fractions: Array) -> None:
    # White lands on the last knot. What the table holds after that is finite, and gets a fraction of 0.
    scale = np.float32(knots - 1)
    for i in range(len(samples)):
        along = clamp01(decode(samples[i])) * scale
        before = np.int32(along)
        places[i] = origins[i] + np.int32(knot_floats) * before
        fractions[i] = along - np.float32(before)


@helper
def _squash(logits: Array) -> None:
    """(1 + tanh) / 2 to within 1e-5, by a Padé approximant: the library's tanh does not vectorise."""
    f32 = np.float32
    for i in range(len(logits)):
        x = clamp(logits[i], f32(-6.3), f32(6.3))
        s = x * x
        odd = f32(34459425) + s * (f32(4729725) + s * (f32(135135) + s * (f32(990) + s)))
        even = f32(34459425) + s * (f32(16216200) + s * (f32(945945) + s * (f32(13860) + s * f32(45))))
        logits[i] = f32(0.5) + f32(0.5) * x * odd / even


@helper
def _blend(samples: Array, graded: Array, amounts: Array, out: Array) -> None:
    for i in range(len(samples)):
        sample, amount = samples[i], amounts[i]
        original = decode(sample)
        inside = clamp01(original)
        result = encode(clamp01(inside + amount * (clamp01(graded[i]) - inside)) + (original - inside), sample)
        out[i] = sample if amount == ZERO else result


@helper
def _replace(samples: Array, graded: Array, out: Array) -> None:
    """`_blend` for an amount of 1, in half the steps."""
    for i in range(len(samples)):
        original = decode(samples[i])
        out[i] = encode(clamp01(graded[i]) + (original - clamp01(original)), samples[i])


@helper
def _keep_alpha_and_hidden(samples: Array, out: Array) -> None:
    for x in range(len(samples) // 4):
        visible = decode(samples[4 * x + 3]) > ZERO
        for channel in range(3):
            graded, original = out[4 * x + channel], samples[4 * x + channel]
            out[4 * x + channel] = graded if visible else original
        out[4 * x + 3] = samples[4 * x + 3]
