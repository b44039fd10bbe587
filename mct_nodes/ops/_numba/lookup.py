"""The slice's innermost loops: looking colours up in one row of the grid, once y is resolved.

A row's table has one of two layouts. `knots` is the grid's own, [cell, input channel, knot, RGB], and costs
next to nothing to make. `slopes` takes longer to make and less to use, so it pays where cells span many pixels.
Each knot there has two vectors, its RGB and their slope along the curve, each followed by its slope along x.

Both look up four pixels at a time, so up to three too many. Those take the stale places of an earlier block.
"""

from typing import Any

import numpy as np

from .dtypes import Array
from .jit import helper
from .simd import add, load, multiply, multiply_add, prefetch, shuffling, splat, store, subtract

FLOATS_PER_KNOT, FLOATS_PER_SLOPE = 3, 16
SLACK = 16  # loads and stores run past the values they need

# One load takes the RGB of two neighbouring knots. START + fraction * STEP weighs them.
START = np.array([1, 1, 1, 0, 0, 0, 0, 0], np.float32)
STEP = np.array([-1, -1, -1, 1, 1, 1, 0, 0], np.float32)

_low_halves, _high_halves = shuffling(0, 1, 2, 3, 8, 9, 10, 11), shuffling(4, 5, 6, 7, 12, 13, 14, 15)
_second_rgb = shuffling(3, 4, 5, 6, 3, 4, 5, 6)
_first_two_lanes = shuffling(0, 0, 0, 0, 1, 1, 1, 1)
_without_padding = shuffling(0, 1, 2, 4, 5, 6, 7, 7)


@helper
def blend_rows(upper: Array, lower: Array, fraction: np.float32, knots: Array) -> None:
    for i in range(len(upper)):
        knots[i] = upper[i] + fraction * (lower[i] - upper[i])


@helper
def make_slopes(knots: Array, count: int, next_cell: int, slopes: Array) -> None:
    entry = _low_halves(load(knots, 0), subtract(load(knots, next_cell), load(knots, 0)))
    for i in range(count):
        at = FLOATS_PER_KNOT * (i + 1)
        following = _low_halves(load(knots, at), subtract(load(knots, at + next_cell), load(knots, at)))
        store(slopes, FLOATS_PER_SLOPE * i, entry)
        store(slopes, FLOATS_PER_SLOPE * i + 8, subtract(following, entry))
        entry = following


@helper
def look_up_knots(knots: Array, next_cell: int, channels: int, block: tuple[Array, ...]) -> None:
    samples, result, across, places, fractions, graded = block
    beyond = knots[next_cell:]
    for first in range(0, len(across), 4):
        _fetch_ahead(samples, result, first * channels)
        for step in range(4):
            x = first + step
            both = _between_cells(knots, beyond, places, fractions, splat(across[np.uintp(x)]), x * channels)
            store(graded, x * channels, add(both, _second_rgb(both, both)))


@helper
def _between_cells(knots: Array, beyond: Array, places: Array, fractions: Array, across: Any, i: int) -> Any:
    start, step = load(START, 0), load(STEP, 0)
    weights, place = multiply_add(splat(fractions[np.uintp(i)]), step, start), places[np.uintp(i)]
    here, beside = multiply(load(knots, place), weights), multiply(load(beyond, place), weights)
    for channel in range(1, 3):
        at = np.uintp(i + channel)
        weights = multiply_add(splat(fractions[at]), step, start)
        here = multiply_add(load(knots, places[at]), weights, here)
        beside = multiply_add(load(beyond, places[at]), weights, beside)
    return multiply_add(subtract(beside, here), across, here)


@helper
def look_up_slopes(slopes: Array, channels: int, block: tuple[Array, ...]) -> None:
    samples, result, across, places, fractions, graded = block
    if channels == 3:  # constant strides spare a quarter of the time
        for x in range(0, len(across), 4):
            _fetch_ahead(samples, result, 3 * x)
            for first in (x, x + 2):
                pair = _two_pixels(slopes, places, fractions, load(across, first), 3 * first, 3)
                store(graded, 3 * first, _without_padding(pair, pair))
    else:
        for x in range(0, len(across), 4):
            _fetch_ahead(samples, result, 4 * x)
            for first in (x, x + 2):
                store(graded, 4 * first, _two_pixels(slopes, places, fractions, load(across, first), 4 * first, 4))


@helper
def _two_pixels(slopes: Array, places: Array, fractions: Array, across: Any, i: int, channels: int) -> Any:
    first, second = _pixel(slopes, places, fractions, i), _pixel(slopes, places, fractions, i + channels)
    return multiply_add(_high_halves(first, second), _first_two_lanes(across, across), _low_halves(first, second))


@helper
def _pixel(slopes: Array, places: Array, fractions: Array, i: int) -> Any:
    """Its RGB at the cell's left edge, and their slope along x."""
    total = _on_curve(slopes, places, fractions, i)
    return add(add(total, _on_curve(slopes, places, fractions, i + 1)), _on_curve(slopes, places, fractions, i + 2))


@helper
def _on_curve(slopes: Array, places: Array, fractions: Array, i: int) -> Any:
    place = places[np.uintp(i)]
    return multiply_add(load(slopes, place + 8), splat(fractions[np.uintp(i)]), load(slopes, place))


@helper
def _fetch_ahead(samples: Array, result: Array, i: int) -> None:
    """A look-up leaves main memory idle, so it asks for the next block's input and this block's output."""
    prefetch(samples, len(samples) + i)
    prefetch(result, i)
