"""Runs serial kernels on several threads.

numba's own `prange` will not do: one of its layers dies after a fork, the other when two threads call it.
"""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Task = TypeVar("Task")
MIN_TASK_PIXELS, MAX_TASK_PIXELS = 1 << 16, 1 << 19


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "mct")


def task_pixels(total: int) -> int:
    """Large tasks keep threads off each other's fresh pages; small ones keep all threads busy on a small job."""
    return min(max(total // (2 * torch.get_num_threads()), MIN_TASK_PIXELS), MAX_TASK_PIXELS)


def run_on_threads(worker: Callable[[Iterator[Task]], None], tasks: Iterable[Task]) -> None:
    """Calls `worker` once on each of as many threads as torch uses. Together the calls drain the tasks."""
    queue = deque(tasks)

    def drain() -> Iterator[Task]:
        while True:
            try:
                yield queue.popleft()
            except IndexError:
                return

    others = min(torch.get_num_threads(), len(queue)) - 1
    helpers = [_pool(os.getpid()).submit(worker, drain()) for _ in range(others)]
    try:
        worker(drain())
    finally:
        queue.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
