"""Runs serial kernels on several threads.

numba's own `prange` will not do: one of its layers dies after a fork, the other when two threads call it.
"""

import ctypes
import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from ...utils.threads import is_forked

Task = TypeVar("Task")
_Region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
MIN_TASK_PIXELS, MAX_TASK_PIXELS = 1 << 16, 1 << 19


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "mct")


@functools.cache
def _openmp_parallel(process: int) -> Callable[..., object] | None:
    """Opens a parallel region on torch's own threads, as each of its operations does. Only on Linux.

    After a network has run they spin for milliseconds, so threads of our own would have to share the cores with them.
    """
    if sys.platform != "linux" or is_forked():
        return None
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def task_pixels(total: int) -> int:
    """Large tasks keep threads off each other's fresh pages; small ones keep all threads busy on a small job."""
    return min(max(total // (2 * torch.get_num_threads()), MIN_TASK_PIXELS), MAX_TASK_PIXELS)


def run_on_threads(worker: Callable[[Iterator[Task]], None], tasks: Iterable[Task]) -> None:
    """Calls `worker` once on each of as many threads as torch uses. Together the calls drain the tasks."""
    queue = deque(tasks)
    errors: list[BaseException] = []

    def drain() -> Iterator[Task]:
        while True:
            try:
                yield queue.popleft()
            except IndexError:
                return

    def work() -> None:
        try:
            worker(drain())
        except BaseException as error:  # Ctrl-C too, which must not unwind through OpenMP
            queue.clear()
            errors.append(error)

    threads = torch.get_num_threads()
    if 1 < threads <= len(queue) and (parallel := _openmp_parallel(os.getpid())):
        parallel(_Region(lambda _: work()), None, threads, 0)
    else:
        helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(queue)) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors.pop(0)
