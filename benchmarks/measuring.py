import re
import time
from collections.abc import Callable
from pathlib import Path

Work = Callable[[], object]
VERY_SLOW = 12  # seconds


def best_milliseconds(work: Work, seconds: float = 1.0) -> float:
    """The best of at least two runs within about that time, after one to warm up. Very slow work runs only once."""
    start = time.perf_counter()
    work()
    if (first := time.perf_counter() - start) > VERY_SLOW:
        return 1000 * first
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def added_megabytes(work: Work) -> float:
    """How far one run raises the process's resident memory, its result included. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("self/status", "VmRSS")
    work()
    return _megabytes("self/status", "VmHWM") - before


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
