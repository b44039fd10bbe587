"""The slice in numba.

Each row is cut into blocks that stay in the first-level cache. A block goes through a few short loops, each
simple enough to vectorise, so main memory is read once and written once.
"""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from ..curves import Curves
from ..native.compiling import helper, kernel
from ..native.samples import ZERO, Array, accepts, as_array, clamp, decode, encode, flat_rows, unit
from ..native.threads import share_out, task_pixels
from ..native.vectors import load, multiply, multiply_add, prefetch, spread, store_folded, subtract
from .lattice import positions

__all__ = ["accepts", "run"]

BLOCK_PIXELS = 256
SLACK = 8  # vector loads and stores run past the values they need
NOTHING = np.empty(0, np.float32)

# One load takes the RGB of two neighbouring knots. START + share * STEP weighs them.
START = np.array([1, 1, 1, 0, 0, 0, 0, 0], np.float32)
STEP = np.array([-1, -1, -1, 1, 1, 1, 0, 0], np.float32)


def run(image: Tensor, curves: Curves, strength: float, mask: Tensor | None, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    _, rows, columns, _, knots, _ = curves.knots.shape
    source, result = as_array(image), as_array(out)
    grids = np.ascontiguousarray(as_array(curves.knots)).reshape(frames, rows, -1)
    guides = None if curves.guide is None else as_array(curves.guide).reshape(frames, 12).copy()
    masks = None if mask is None else as_array(mask)
    above, down = positions(height, rows)
    left, across = positions(width, columns)
    # Where each sample's curve starts in its block's table. Alpha has no curve, and its entry is never used.
    block_left = left[np.arange(width) // BLOCK_PIXELS * BLOCK_PIXELS]
    origins = ((3 * (left - block_left)[:, None] + np.arange(channels, dtype=np.int32)) * (3 * knots)).ravel()
    band_rows = max(1, task_pixels(frames * height * width) // width)

    def slice_bands(bands: Iterator[tuple[int, slice]]) -> None:
        table = np.zeros(grids.shape[2] + SLACK, np.float32)
        places = np.zeros(BLOCK_PIXELS * channels, np.int32)
        scratch = np.zeros((3, BLOCK_PIXELS * channels + SLACK), np.float32)
        for frame, band in bands:
            _slice_band(
                flat_rows(source[frame, band]),
                flat_rows(result[frame, band]),
                NOTHING if masks is None else masks[frame, band].ravel(),
                np.float32(strength),
                (grids[frame], knots, NOTHING if guides is None else guides[frame], bool(curves.tanh)),
                (above[band], down[band], left, across, origins),
                (table, places, *scratch),
            )

    tops = range(0, height, band_rows)
    share_out(slice_bands, [(frame, slice(top, top + band_rows)) for frame in range(frames) for top in tops])


@kernel
def _slice_band(
    source: Array,
    out: Array,
    mask: Array,
    strength: np.float32,
    curves: tuple[Array, int, Array, bool],
    lattice: tuple[Array, ...],
    scratch: tuple[Array, ...],
) -> None:
    grid, knots, guide, tanh = curves
    above, down, left, across, origins = lattice
    table, places, shares, graded, amounts = scratch
    width, cell = len(left), 9 * knots
    channels = source.shape[1] // width
    next_row = 1 if len(grid) > 1 else 0
    next_cell = cell if grid.shape[1] > cell else 0
    for i in range(len(places)):
        amounts[i] = ZERO if i % channels == 3 else strength

    for y in range(len(source)):
        for start in range(0, width, BLOCK_PIXELS):
            stop = min(start + BLOCK_PIXELS, width)
            block = slice(start * channels, stop * channels)
            samples, result = source[y][block], out[y][block]
            first, last = left[start] * cell, (left[stop - 1] + 1) * cell + next_cell
            _blend_rows(grid[above[y]][first:last], grid[above[y] + next_row][first:last], down[y], table)
            if len(guide):
                _apply_guide(samples, channels, guide, graded)
                _find_knots(graded[: len(samples)], origins[block], knots, places, shares)
            else:
                _find_knots(samples, origins[block], knots, places, shares)
            _look_up(table, next_cell, across[start:stop], channels, places, shares, graded, samples, result)
            if tanh:
                _squash(graded[: len(samples)])
            if len(mask):
                _weigh(mask[y * width + start : y * width + stop], strength, channels, amounts)
            _finish(samples, graded, amounts, result)


@helper
def _blend_rows(upper: Array, lower: Array, share: np.float32, table: Array) -> None:
    for i in range(len(upper)):
        table[i] = upper[i] + share * (lower[i] - upper[i])


@helper
def _apply_guide(samples: Array, channels: int, guide: Array, guided: Array) -> None:
    for i in range(0, len(samples), channels):
        red, green, blue = unit(decode(samples[i])), unit(decode(samples[i + 1])), unit(decode(samples[i + 2]))
        for row in range(3):
            at = 4 * row
            guided[i + row] = guide[at] * red + guide[at + 1] * green + guide[at + 2] * blue + guide[at + 3]


@helper
def _find_knots(samples: Array, origins: Array, knots: int, places: Array, shares: Array) -> None:
    # White lands on the last knot. What the table holds after that is finite, and gets a share of 0.
    scale = np.float32(knots - 1)
    for i in range(len(samples)):
        along = unit(decode(samples[i])) * scale
        before = np.int32(along)
        places[i] = origins[i] + 3 * before
        shares[i] = along - np.float32(before)


@helper
def _look_up(
    table: Array,
    next_cell: int,
    across: Array,
    channels: int,
    places: Array,
    shares: Array,
    graded: Array,
    samples: Array,
    result: Array,
) -> None:
    start, step, beyond = load(START, 0), load(STEP, 0), table[next_cell:]
    for x in range(len(across)):
        i = x * channels
        # This loop leaves main memory idle, so it fetches the next block's input and this block's output.
        prefetch(samples, len(samples) + i)
        prefetch(result, i)
        weights, place = multiply_add(spread(shares, i), step, start), places[np.uintp(i)]
        here, beside = multiply(load(table, place), weights), multiply(load(beyond, place), weights)
        for channel in range(1, 3):
            weights, place = multiply_add(spread(shares, i + channel), step, start), places[np.uintp(i + channel)]
            here = multiply_add(load(table, place), weights, here)
            beside = multiply_add(load(beyond, place), weights, beside)
        store_folded(graded, i, multiply_add(subtract(beside, here), spread(across, x), here))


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
def _weigh(mask: Array, strength: np.float32, channels: int, amounts: Array) -> None:
    if channels == 3:  # a constant stride lets each loop vectorise
        for x in range(len(mask)):
            amounts[3 * x] = amounts[3 * x + 1] = amounts[3 * x + 2] = strength * unit(mask[x])
    else:
        for x in range(len(mask)):
            amounts[4 * x] = amounts[4 * x + 1] = amounts[4 * x + 2] = strength * unit(mask[x])
            amounts[4 * x + 3] = ZERO


@helper
def _finish(samples: Array, graded: Array, amounts: Array, out: Array) -> None:
    for i in range(len(samples)):
        sample, amount = samples[i], amounts[i]
        original = decode(sample)
        inside = unit(original)
        result = encode(unit(inside + amount * (unit(graded[i]) - inside)) + (original - inside), sample)
        out[i] = sample if amount == ZERO else result
