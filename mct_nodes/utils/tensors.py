"""Checks and conversions for pictures in ComfyUI's layout: [frames, height, width, channels]."""

import functools
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError

CPU = torch.device("cpu")
TINY = 1e-20  # a floor under sums of weights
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


def lies_by_columns(image: Tensor) -> bool:
    """Whether it is column-major in memory, as after torch.rot90, so that its transpose is quicker to read."""
    return min(image.shape[1:3]) > 1 and 0 < image.stride(1) < image.stride(2)


def subsample(image: Tensor, height: int, width: int) -> Tensor:
    """Evenly spread pixels, corners included. Averages would lack the picture's extreme colours."""
    rows, columns = (
        torch.linspace(0, given - 1, wanted, device=image.device).round().long()
        for given, wanted in zip(image.shape[1:3], (height, width), strict=True)
    )
    return _restored(_movable(image)[:, rows[:, None], columns], image)


def kept_where(condition: Tensor, image: Tensor, otherwise: Tensor) -> Tensor:
    """The image's own samples, bit for bit, and elsewhere these floats in its dtype."""
    return _restored(torch.where(condition, _movable(image), _movable(from_float(otherwise, image.dtype))), image)


def _movable(samples: Tensor) -> Tensor:
    """torch 2.7 can neither index uint16 nor choose from it."""
    return samples.view(torch.int16) if samples.dtype == torch.uint16 else samples


def _restored(samples: Tensor, like: Tensor) -> Tensor:
    return samples if samples.dtype == like.dtype else samples.view(like.dtype)


def to_float(samples: Tensor) -> Tensor:
    white = INTEGER_WHITE.get(samples.dtype)
    return samples.float() / white if white else samples.float()


def from_float(values: Tensor, dtype: torch.dtype) -> Tensor:
    white = INTEGER_WHITE.get(dtype)
    return (values * white + 0.5 if white else values).to(dtype)


def clamp01(values: Tensor) -> Tensor:
    """Clamped to 0..1, with NaN as 0."""
    return values.nan_to_num(0).clamp_(0, 1)


def linear_step(values: Tensor, zero: float, one: float) -> Tensor:
    """A ramp from 0 at `zero` to 1 at `one`, clamped beyond them."""
    return (values - zero).mul_(1 / (one - zero)).clamp_(0, 1)


def device_constant(values: tuple[Any, ...], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Fixed numbers as a shared, read-only tensor on the device of `like`, and by default in its dtype.

    They are copied there once. `new_tensor` and indexing by a list make the host wait at each call.
    """
    return _constant(values, like.device, dtype or like.dtype, type(like))


@functools.cache
def _constant(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype, _kind: type) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=CPU).to(device)


def channels_first(image: Tensor) -> Tensor:
    """A view of [frames, height, width, channels] as torch's [frames, channels, height, width]."""
    return image.movedim(-1, 1)


def channels_last(planes: Tensor) -> Tensor:
    """A view of [frames, channels, height, width] as ComfyUI's [frames, height, width, channels]."""
    return planes.movedim(1, -1)
