"""Compiles kernels, with a disk cache that survives the ways ComfyUI loads a pack."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

# numba keys its cache on a function's file and name. But cached code also belongs to one import name, of which
# this library has several, and holds copies of the helpers in this folder.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CACHE_TAG = zlib.crc32(ascii(__name__).encode() + _SOURCES)

# Full fast-math would assume that no pixel is NaN.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}


class _RepairingCache(FunctionCache):
    """A damaged or unwritable cache file costs one compilation. numba's own cache raises at every start."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling fails in many ways
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that Python calls. It cannot allocate, which spares it all reference counting."""
    function.__qualname__ += f"_{_CACHE_TAG:08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile at each start
        compiled._cache = _RepairingCache(function)  # as `enable_caching` does
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compiles a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
