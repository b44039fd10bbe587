"""Finds the curves files under a folder, without reading again the folders that have not changed.

ComfyUI asks for the list at every page load and every run, and an output folder can hold 100,000 pictures.
"""

import functools
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .curves import is_curves_file

EXTENSION = ".safetensors"
# A folder that changed within one tick of its clock may change again under the same time stamp. FAT's tick is 2 s.
FINE_TICK_NS, COARSE_TICK_NS = 20_000_000, 2_000_000_000


class Listing(NamedTuple):
    modified_ns: int
    folders: list[str]
    candidates: list[str]


_listings: dict[str, Listing] = {}


def find_curves(root: Path) -> list[Path]:
    return sorted(map(Path, _walk(str(root))))


def _walk(folder: str) -> Iterator[str]:
    try:
        listing = _listing(folder)
    except OSError:
        return
    for path in listing.candidates:
        with suppress(OSError):
            status = Path(path).stat()
            if _holds_curves(path, status.st_size, status.st_mtime_ns):
                yield path
    for inner in listing.folders:
        yield from _walk(inner)


def _listing(folder: str) -> Listing:
    modified = os.stat(folder).st_mtime_ns  # noqa: PTH116 (a Path takes longer to make than the call)
    if (known := _listings.get(folder)) and known.modified_ns == modified:
        return known
    settled = abs(time.time_ns() - modified) > (FINE_TICK_NS if modified % 1_000_000_000 else COARSE_TICK_NS)
    listing = Listing(modified, [], [])
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                listing.folders.append(entry.path)
            elif entry.name.endswith(EXTENSION) and not entry.name.startswith("."):
                listing.candidates.append(entry.path)
    if settled:
        _listings[folder] = listing
    return listing


@functools.cache
def _holds_curves(path: str, size: int, modified_ns: int) -> bool:
    return is_curves_file(Path(path))
