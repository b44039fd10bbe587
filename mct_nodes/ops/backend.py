"""Loads numba and Triton kernels at first use, and retires any that is missing or fails."""

import importlib
import logging
from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor

from ..utils.batching import is_out_of_memory

log = logging.getLogger("mct")

# The portable kernels multiply matrices, which torch may have been allowed to do in TF32 or bfloat16.
CHECK_TOLERANCE = 5e-3


class FastKernel:
    """A module with `accepts(image)` and `run(image, ..., out)` that can stand in for a portable one."""

    def __init__(self, module: str, check: Callable[[ModuleType, torch.device], None] | None = None) -> None:
        self._module = module
        self._check = check
        self._loaded: dict[torch.device, ModuleType | None] = {}

    def retired(self, device: torch.device) -> bool:
        return device in self._loaded and self._loaded[device] is None

    def run(self, image: Tensor, *arguments: object) -> bool:
        """False if the work is left to the portable kernel."""
        try:
            kernel = self._load(image.device)
            if kernel is None or not kernel.accepts(image):
                return False
            kernel.run(image, *arguments)
        except Exception as error:  # compilers fail in many ways, at import or at first launch
            if is_out_of_memory(error):
                raise
            self._loaded[image.device] = None
            log.warning("MCT: %s cannot run, so slower portable code stands in (%r).", self._module[1:], error)
            return False
        return True

    def _load(self, device: torch.device) -> ModuleType | None:
        if device not in self._loaded:
            kernel = importlib.import_module(self._module, __package__)
            if self._check:
                self._check(kernel, device)
            self._loaded[device] = kernel
        return self._loaded[device]


def check_values(*shape: int, device: torch.device) -> Tensor:
    """Fixed random values from 0 to 1, for a kernel's check at first use."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu").to(device)


def require_same(found: Tensor, expected: Tensor) -> None:
    if not torch.allclose(found, expected, atol=CHECK_TOLERANCE):
        raise RuntimeError("its result differs from the portable kernel's")
