import numpy as np
from numpy.typing import NDArray


def windows(before: int, after: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The starts and stops of the pixels that each new pixel averages, as in torch's area mode."""
    edges = np.arange(after + 1, dtype=np.int64) * before
    return edges[:-1] // after, -(-edges[1:] // after)
