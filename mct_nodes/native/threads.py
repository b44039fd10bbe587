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


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "mct")


def share_out(worker: Callable[[Iterator[Task]], None], tasks: Iterable[Task]) -> None:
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
