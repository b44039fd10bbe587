"""torch's thread count, and whether its threads can be used."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import torch

PF_FORKNOEXEC = 0x40  # Linux's flag for a process that has forked but not called exec
_FIRST_PROCESS = os.getpid()


def is_forked() -> bool:
    """Whether this is a forked process, in which OpenMP waits for ever for threads that it did not inherit."""
    if os.getpid() != _FIRST_PROCESS:
        return True
    try:  # the fork may have come before this module was imported
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & PF_FORKNOEXEC)


@contextlib.contextmanager
def one_thread_if_forked() -> Iterator[None]:
    count = torch.get_num_threads()
    with contextlib.ExitStack() as stack:
        if count > 1 and is_forked():
            use_threads(1)
            stack.callback(use_threads, count)
        yield


@contextlib.contextmanager
def half_the_threads() -> Iterator[None]:
    """Leaves cores to a codec. torch's threads spin between operations, and would take them all."""
    count = torch.get_num_threads()
    use_threads(count // 2)
    try:
        yield
    finally:
        use_threads(count)


def use_threads(count: int) -> None:
    """For torch's operations on the calling thread."""
    torch.get_num_threads()  # a thread's first call resets its count
    torch.set_num_threads(max(1, count))
