"""Allocates large results in main memory, where page faults can take longer than the work on the pixels."""

import math
import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CACHE_LINE = 64
# Blocks of these sizes are kept for reuse once their tensors are freed. The largest holds a 4K frame with alpha.
MIN_SPARE_BYTES, MAX_SPARE_BYTES = 1 << 22, 140_000_000
SPARE_BLOCKS = 2  # a picture and its mask
_spare: deque[NDArray[np.uint8]] = deque(maxlen=SPARE_BLOCKS)  # no lock, since a finalizer can run at any moment


def allocate(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """As `torch.empty`. On the CPU the memory is numpy's, which asks for huge pages."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    size = math.prod(shape) * dtype.itemsize
    block = _block(size + CACHE_LINE)
    start = -block.ctypes.data % CACHE_LINE
    lent = block[start : start + size]  # only the tensor's storage refers to this view
    if MIN_SPARE_BYTES <= len(block) <= MAX_SPARE_BYTES:
        weakref.finalize(lent, _spare.append, block).atexit = False
    return torch.from_numpy(lent).view(dtype).view(shape)


def release_spare_memory() -> None:
    _spare.clear()


def _block(size: int) -> NDArray[np.uint8]:
    """Spare blocks of other sizes are freed before a new one is made, so that they do not raise the peak."""
    if size >= MIN_SPARE_BYTES:
        others: list[NDArray[np.uint8]] = []
        while True:
            try:
                block = _spare.pop()
            except IndexError:
                break
            if len(block) == size:
                _spare.extend(others)
                return block
            others.append(block)
    return np.empty(size, np.uint8)
