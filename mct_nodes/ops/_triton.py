"""What the Triton kernels share. Importing this imports Triton.

Triton reads annotations as its own types, so the parameters of its functions have none.
"""

# mypy: allow-untyped-defs
import torch
import triton
import triton.language as tl
from torch import Tensor

DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.uint16)


def accepts(image: Tensor) -> bool:
    return image.dtype in DTYPES


@triton.jit
def decode(sample):
    """A stored sample as float32, with white at 1."""
    value = sample.to(tl.float32)
    if sample.dtype.is_int():
        value = value * (1.0 / sample.dtype.get_int_max_value())
    return value


@triton.jit
def encode(value, like):
    """A float32 as a sample of the same type as `like`. Integer samples need it within 0..1."""
    if like.dtype.is_int():
        value = value * like.dtype.get_int_max_value() + 0.5
    return value.to(like.dtype)


@triton.jit
def clamp01(value):
    """With NaN as 0."""
    return tl.minimum(tl.where(value > 0.0, value, 0.0), 1.0)
