"""Pictures and masks as ComfyUI lays them out."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .errors import InputError

CPU = torch.device("cpu")
CACHE_LINE = 64
INTEGER_WHITE = {torch.uint8: 255, torch.uint16: 65535}


def checked_image(image: Tensor) -> Tensor:
    """The picture as [frames, height, width, 3 or 4]. Grey becomes RGB without a copy."""
    if not isinstance(image, Tensor):
        raise InputError(f"An image must be a torch tensor, not {type(image).__name__}.")
    if image.dim() != 4 or image.shape[3] not in (1, 3, 4) or image.numel() == 0:
        raise InputError(f"An image must be [frames, height, width, 1, 3 or 4 channels], not {list(image.shape)}.")
    if not image.is_floating_point() and image.dtype not in INTEGER_WHITE:
        raise InputError(f"An image must hold floats from 0 to 1, uint8 or uint16, not {image.dtype}.")
    return image.expand(-1, -1, -1, 3) if image.shape[3] == 1 else image


def checked_mask(mask: Tensor) -> Tensor:
    """The mask as [frames, height, width]."""
    if mask.dim() not in (2, 3) or mask.numel() == 0:
        raise InputError(f"A mask must be [height, width] or [frames, height, width], not {list(mask.shape)}.")
    return mask[None] if mask.dim() == 2 else mask


def fitted_mask(mask: Tensor, height: int, width: int, invert: bool) -> Tensor:
    """The mask in float32 at a picture's size."""
    mask = to_float(mask)
    if invert:  # before resizing, whose rounding would leave 1 - 1 a hair above 0
        mask = 1 - mask
    if mask.shape[1:] != (height, width):
        shrinks = mask.shape[1] > height or mask.shape[2] > width
        antialias = shrinks and mask.device.type != "mps" and min(height, width) > 1
        mask = F.interpolate(unit(mask)[:, None], (height, width), mode="bilinear", antialias=antialias)[:, 0]
    return mask


def selects_nothing(mask: Tensor, invert: bool) -> bool:
    def selects(frame: Tensor) -> bool:
        strongest = frame.amin() if invert else frame.amax()
        # One NaN hides the extreme. Only then is every value compared, which takes ten times as long.
        values = frame if strongest.isnan() else strongest
        return bool((values < 1 if invert else values > 0).any())

    return not any(selects(to_float(frame)) for frame in checked_mask(mask))


def require_selection(masks: Tensor, invert: bool, purpose: str) -> None:
    for index, mask in enumerate(masks):
        if selects_nothing(mask, invert):
            where = f" in frame {index + 1}" if len(masks) > 1 else ""
            raise InputError(
                f"The {purpose} mask selects nothing{where}. Paint it, disconnect it, or switch invert_mask."
            )


def to_float(samples: Tensor) -> Tensor:
    white = INTEGER_WHITE.get(samples.dtype)
    return samples.float() / white if white else samples.float()


def from_float(values: Tensor, dtype: torch.dtype) -> Tensor:
    white = INTEGER_WHITE.get(dtype)
    return (values * white + 0.5 if white else values).to(dtype)


def unit(values: Tensor) -> Tensor:
    """Clamped to 0..1, with NaN as 0."""
    return values.nan_to_num(0).clamp(0, 1)


def ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)


def allocate(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device != CPU:
        return torch.empty(shape, dtype=dtype, device=device)
    # numpy asks for huge pages. With torch's allocator, page faults take longer than a whole 4K slice.
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return torch.from_numpy(memory[start : start + size]).view(dtype).view(shape)
