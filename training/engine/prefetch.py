"""Makes the next steps' batches while the network learns from this one's."""

import ctypes
import itertools
import platform
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from mct_nodes.utils.threads import use_threads

Batch = TypeVar("Batch")
STEPS_AHEAD = 2
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
MEGABYTE = 1 << 20


@contextmanager
def drawn_ahead(draw: Callable[[int], Batch], first_step: int, share: float) -> Iterator[Iterator[Batch]]:
    """The batches of that step and all later ones. Drawing takes `share` of torch's threads, and at least one.

    Small operations gain little from more threads, so two teams at different work beat one team of twice the size.
    """
    _keep_freed_memory()
    threads = torch.get_num_threads()
    drawing = int(threads * share)
    drawer = ThreadPoolExecutor(1, "draw")

    def batches() -> Iterator[Batch]:
        waiting = deque(drawer.submit(draw, first_step + later) for later in range(STEPS_AHEAD))
        for step in itertools.count(first_step + STEPS_AHEAD):
            batch = waiting.popleft().result()
            waiting.append(drawer.submit(draw, step))
            yield batch

    try:
        drawer.submit(use_threads, drawing).result()
        use_threads(threads - drawing)
        yield batches()
    finally:
        drawer.shutdown(cancel_futures=True)
        use_threads(threads)


def _keep_freed_memory() -> None:
    """glibc would hand each step's tensors back to the system, and spend a fifth of the time getting them again."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in {_M_TRIM_THRESHOLD: 512, _M_TOP_PAD: 64, _M_MMAP_THRESHOLD: 32}.items():
            ctypes.CDLL(None).mallopt(option, megabytes * MEGABYTE)
