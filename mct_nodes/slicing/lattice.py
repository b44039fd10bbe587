"""Where pixels fall on the grid of curves. All kernels share it."""

import numpy as np
from numpy.typing import NDArray


def positions(pixels: int, cells: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """For each pixel along one side, the cell before it and how far it lies towards the next."""
    place = np.linspace(0, cells - 1, pixels)
    before = np.minimum(place.astype(np.int32), max(cells - 2, 0))
    return before, (place - before).astype(np.float32)
