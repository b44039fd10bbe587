"""Makes the small copy that a network sees."""

import math

import torch
from torch import Tensor

from ...errors import InputError
from ...utils.batching import Progress, in_chunks
from ...utils.tensors import allocate, checked_image, lies_by_columns
from ..backend import FastKernel
from . import portable

DEFAULT_SIZE = 256
MIN_SIZE, MAX_SIZE = 16, 4096
MULTIPLE = 16
FAST_KERNELS = {"cpu": FastKernel(".resize.cpu")}


def downsample(
    image: Tensor, size: int = DEFAULT_SIZE, keep_shape: bool = False, *, progress: Progress | None = None
) -> Tensor:
    """A float32 copy of the image, size x size, or of the same area in the image's shape in multiples of 16."""
    image = checked_image(image)
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"The size must be from {MIN_SIZE} to {MAX_SIZE}, not {size}.")
    height = width = size
    if keep_shape:
        stretch = min(math.sqrt(max(image.shape[1:3]) / min(image.shape[1:3])), size / MULTIPLE)
        height, width = nearest_multiple(size / stretch, MULTIPLE), nearest_multiple(size * stretch, MULTIPLE)
        if image.shape[1] > image.shape[2]:
            height, width = width, height
    return resize(image, height, width, progress)


def resize(
    image: Tensor, height: int, width: int, progress: Progress | None = None, weights: Tensor | None = None
) -> Tensor:
    """Area averages of the image's values, which are first clamped to 0..1 as the slice clamps them.

    With `weights`, float32 [frames, height, width] like the image, each pixel is first multiplied by its weight.
    Only the colour channels of that result have a meaning.
    """
    if lies_by_columns(image):
        turned = None if weights is None else weights.mT
        return resize(image.transpose(1, 2), width, height, progress, turned).transpose(1, 2).contiguous()
    out = allocate((len(image), height, width, image.shape[3]), torch.float32, image.device)
    fast = None if image.requires_grad and torch.is_grad_enabled() else FAST_KERNELS.get(image.device.type)

    def resize_chunk(chunk: slice) -> None:
        job = image[chunk], None if weights is None else weights[chunk], out[chunk]
        if fast is None or not fast.run(*job):
            portable.run(*job)

    in_chunks(resize_chunk, len(image), image[0].numel() + out[0].numel(), progress)
    return out


def nearest_multiple(length: float, multiple: int) -> int:
    return max(1, round(length / multiple)) * multiple
