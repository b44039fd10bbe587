"""Where pixels fall on the grid of curves. All kernels share it."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


def positions(pixels: int, cells: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """For each pixel along one side, the cell before it and how far it lies towards the next."""
    place = np.linspace(0, cells - 1, pixels)
    before = np.minimum(place.astype(np.int32), max(cells - 2, 0))
    return before, (place - before).astype(np.float32)


def neighbours(position: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
    """The two lattice points around each position from 0 to 1, each with its weight (equation 8)."""
    scaled = position * (count - 1)
    below = scaled.floor().long()
    return [(below, 1 - (scaled - below)), ((below + 1).clamp(max=count - 1), scaled - below)]
