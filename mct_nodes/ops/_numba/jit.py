"""Compiles kernels, with a disk cache that survives the ways ComfyUI loads a pack."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# numba keys its cache on a function's file and name. But cached code also belongs to one import name, of which
# this library has several, and holds copies of the helpers in this folder.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CACHE_TAG = zlib.crc32(ascii(__name__).encode() + _SOURCES)

# Full fast-math would assume that no pixel is NaN.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that Python calls. It cannot allocate, which spares it all reference counting."""
    function.__qualname__ += f"_{_CACHE_TAG:08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile at each start
        compiled.enable_caching()
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compiles a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
