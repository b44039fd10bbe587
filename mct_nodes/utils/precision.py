"""Keeps the work in float32, whatever other code in the process has asked of torch."""

import contextlib
import threading
from collections.abc import Iterator

import torch

AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")


class _DefaultDtype:
    """torch has one default dtype for all threads, so the last thread to leave puts the caller's back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._replaced: torch.dtype | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if torch.get_default_dtype() != torch.float32:
                self._replaced = torch.get_default_dtype()
                torch.set_default_dtype(torch.float32)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0 and self._replaced is not None:
                torch.set_default_dtype(self._replaced)
                self._replaced = None


_FLOAT32_DEFAULT = _DefaultDtype()


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Turns autocast off and makes float32 the default dtype. Public functions take it as `@full_precision()`."""
    with _FLOAT32_DEFAULT, contextlib.ExitStack() as stack:
        for device in AUTOCAST_DEVICES:
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield
