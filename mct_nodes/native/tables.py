"""The slice's innermost loops: looking colours up in one row of the grid, once y is resolved.

A row's table has one of two layouts. `knots` is the grid's own, [cell, input channel, knot, RGB], and costs
next to nothing to make. `slopes` takes longer to make and less to use, so it pays where cells span many pixels.
Each knot there has two vectors, its RGB and their slope along the curve, each followed by its slope along x.
"""

import numpy as np

from .compiling import helper
from .samples import ONE, Array
from .vectors import (
    add,
    join_halves,
    load,
    multiply,
    multiply_add,
    prefetch,
    spread,
    store,
    store_folded_at_3,
    store_folded_at_4,
    subtract,
)

FLOATS_PER_KNOT, FLOATS_PER_SLOPE = 3, 16
SLACK = 16  # loads and stores run past the values they need

# One load takes the RGB of two neighbouring knots. START + share * STEP weighs them.
START = np.array([1, 1, 1, 0, 0, 0, 0, 0], np.float32)
STEP = np.array([-1, -1, -1, 1, 1, 1, 0, 0], np.float32)


@helper
def blend_rows(upper: Array, lower: Array, share: np.float32, knots: Array) -> None:
    for i in range(len(upper)):
        knots[i] = upper[i] + share * (lower[i] - upper[i])


@helper
def make_slopes(knots: Array, count: int, next_cell: int, slopes: Array) -> None:
    entry = join_halves(load(knots, 0), subtract(load(knots, next_cell), load(knots, 0)))
    for i in range(count):
        at = FLOATS_PER_KNOT * (i + 1)
        following = join_halves(load(knots, at), subtract(load(knots, at + next_cell), load(knots, at)))
        store(slopes, FLOATS_PER_SLOPE * i, entry)
        store(slopes, FLOATS_PER_SLOPE * i + 8, subtract(following, entry))
        entry = following


@helper
def look_up_knots(knots: Array, next_cell: int, channels: int, block: tuple[Array, ...]) -> None:
    samples, result, across, places, shares, graded = block
    start, step, beyond = load(START, 0), load(STEP, 0), knots[next_cell:]
    for x in range(len(across)):
        i = x * channels
        _fetch_ahead(samples, result, i)
        weights, place = multiply_add(spread(shares, i), step, start), places[np.uintp(i)]
        here, beside = multiply(load(knots, place), weights), multiply(load(beyond, place), weights)
        for channel in range(1, 3):
            weights, place = multiply_add(spread(shares, i + channel), step, start), places[np.uintp(i + channel)]
            here = multiply_add(load(knots, place), weights, here)
            beside = multiply_add(load(beyond, place), weights, beside)
        store_folded_at_3(graded, i, multiply_add(subtract(beside, here), spread(across, x), here), ONE)


@helper
def look_up_slopes(slopes: Array, channels: int, block: tuple[Array, ...]) -> None:
    samples, result, across, places, shares, graded = block
    for x in range(len(across)):
        i = x * channels
        _fetch_ahead(samples, result, i)
        place = places[np.uintp(i)]
        total = multiply_add(load(slopes, place + 8), spread(shares, i), load(slopes, place))
        for channel in range(1, 3):
            place = places[np.uintp(i + channel)]
            total = add(total, multiply_add(load(slopes, place + 8), spread(shares, i + channel), load(slopes, place)))
        store_folded_at_4(graded, i, total, across[x])


@helper
def _fetch_ahead(samples: Array, result: Array, i: int) -> None:
    """A look-up leaves main memory idle, so it asks for the next block's input and this block's output."""
    prefetch(samples, len(samples) + i)
    prefetch(result, i)
