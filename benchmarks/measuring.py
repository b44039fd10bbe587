import ctypes
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

Work = Callable[[], object]
ROUNDS, BURST = 7, 3
SECONDS_EACH = 1.5
VERY_SLOW = 12  # seconds


class Cost(NamedTuple):
    milliseconds: float
    megabytes: int | str


def side_by_side(works: Mapping[str, Work]) -> dict[str, Cost]:
    """Each one's median time and peak memory. They take turns, so that a busy spell of the machine hits all alike.

    A first run warms up and gives the memory. It also gives the time of very slow work.
    """
    firsts = {name: once(work) for name, work in works.items()}
    times: dict[str, list[float]] = {name: [] for name in works}
    for turn in range(1, ROUNDS + 1):
        for name, work in works.items():
            for _ in range(BURST):
                if firsts[name].milliseconds < 1000 * VERY_SLOW and sum(times[name]) < SECONDS_EACH * turn / ROUNDS:
                    times[name].append(seconds(work))
    return {
        name: first._replace(milliseconds=1000 * statistics.median(times[name])) if times[name] else first
        for name, first in firsts.items()
    }


def finished(work: Work, device: torch.device) -> Work:
    """A GPU only queues its work, so this waits for it."""

    def to_the_end() -> None:
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return to_the_end


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def once(work: Work) -> Cost:
    """The memory is how far it raises the process's peak, its result included."""
    if sys.platform != "linux":
        return Cost(1000 * seconds(work), "not measured")
    for name, module in list(sys.modules.items()):
        if name.endswith("mct_nodes.utils.memory"):  # the nodes import the library under another name
            module.release_spare_memory()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier work freed would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("self/status", "VmRSS")
    return Cost(1000 * seconds(work), round(_megabytes("self/status", "VmHWM") - before))


def free_megabytes() -> float:
    return _megabytes("meminfo", "MemAvailable")


def _megabytes(file: str, field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc", file).read_text())[0]) * 1024 / 1e6


def row(*cells: object) -> None:
    texts = (f"{cell:.{1 if cell < 100 else 0}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def grid(title: str, columns: Mapping[str, Mapping[str, Cost]], with_memory: Sequence[str] = ()) -> None:
    """A row for each work, with its time in each column and then its memory in some."""
    header(title, *columns, *(f"MB, {column}" for column in with_memory))
    for name in dict.fromkeys(name for costs in columns.values() for name in costs):
        times = (costs[name].milliseconds if name in costs else "" for costs in columns.values())
        row(name, *times, *(columns[each][name].megabytes if name in columns[each] else "" for each in with_memory))
