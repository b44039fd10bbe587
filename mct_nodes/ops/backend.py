"""Loads numba and Triton kernels at first use, checks them, and retires any that is missing or wrong."""

import importlib
import logging
from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor

from ..utils.batching import is_out_of_memory
from ..utils.tensors import from_float, to_float
from ..utils.threads import one_thread_if_forked

log = logging.getLogger("mct")

Check = Callable[[ModuleType, torch.device, torch.dtype], None]
# Just over one 8-bit level. The portable kernels also multiply matrices, which torch may be set to do in TF32.
CHECK_TOLERANCE = 5e-3
REMEDIES = {
    "cpu": "The usual cause is that numba is missing, or that numpy was upgraded past the newest that numba supports. "
    "Run `python -m pip install --upgrade numba` with this program's Python, then restart it.",
    "cuda": "Install a C compiler and the Triton that matches torch (triton-windows on Windows), then restart.",
}


class FastKernel:
    """A module with `accepts(image)` and `run(image, ...)` that can stand in for a portable one.

    It is checked once for each device and dtype. Only failing that check retires it, and only for those two.
    """

    def __init__(self, module: str, check: Check | None = None) -> None:
        self._module = module
        self._check = check
        self._loaded: dict[tuple[torch.device, torch.dtype], ModuleType | None] = {}
        self._said: set[str] = set()

    def retired(self, image: Tensor) -> bool:
        """For pictures of that device and dtype."""
        return self._kernel_for(image) is None

    def run(self, image: Tensor, *arguments: object) -> bool:
        """False if the work is left to the portable kernel."""
        if (kernel := self._kernel_for(image)) is None or not kernel.accepts(image):
            return False
        try:
            kernel.run(image, *arguments)
        except Exception as error:  # compilers fail in many ways, and compile again for each new kind of input
            self._report(error, "failed on one input, which slower portable code takes")
            return False
        return True

    def _kernel_for(self, image: Tensor) -> ModuleType | None:
        key = image.device, image.dtype
        if key not in self._loaded:
            try:
                kernel = importlib.import_module(self._module, __package__)
                if kernel.accepts(image) and self._check:
                    with one_thread_if_forked():  # the check runs torch operations, which the kernel does not
                        self._check(kernel, *key)
                self._loaded[key] = kernel
            except Exception as error:
                self._report(error, "cannot run, so slower portable code stands in", REMEDIES[image.device.type])
                self._loaded[key] = None
        return self._loaded[key]

    def _report(self, error: Exception, outcome: str, remedy: str = "") -> None:
        if is_out_of_memory(error):
            raise error
        if outcome not in self._said:
            self._said.add(outcome)
            log.warning("MCT: %s %s (%r). %s", self._module[1:], outcome, error, remedy)


def check_values(*shape: int, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Fixed random samples for a kernel's check. Floats run a little past black and white."""
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu")
    return from_float(values * 1.2 - 0.1 if dtype.is_floating_point else values, dtype).to(device)


def require_same(found: Tensor, expected: Tensor) -> None:
    rounding = torch.finfo(found.dtype).eps if found.is_floating_point() else 0
    if not torch.allclose(to_float(found), to_float(expected), atol=CHECK_TOLERANCE + rounding):
        raise RuntimeError("its result differs from the portable kernel's")
