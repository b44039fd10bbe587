"""Area resizing. `portable`, `cpu` and `cuda` each have `run(image, weights, out, visible_only)`."""

import math
from types import ModuleType

import torch
from torch import Tensor

from ...errors import InputError
from ...utils.batching import Progress, in_chunks
from ...utils.memory import allocate
from ...utils.precision import full_precision
from ...utils.tensors import checked_image, lies_by_columns
from ..backend import FastKernel, check_values, require_same
from . import portable

DEFAULT_SIZE = 256
MIN_SIZE, MAX_SIZE = 16, 4096
MULTIPLE = 16


def downsample(
    image: Tensor, size: int = DEFAULT_SIZE, keep_shape: bool = False, *, progress: Progress | None = None
) -> Tensor:
    """A float32 copy of the image, size x size, or of the same area in the image's shape in multiples of 16.

    What lies under transparent pixels does not get into it.
    """
    image = checked_image(image)
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"The size must be from {MIN_SIZE} to {MAX_SIZE}, not {size}.")
    height = width = size
    if keep_shape:
        stretch = min(math.sqrt(max(image.shape[1:3]) / min(image.shape[1:3])), size / MULTIPLE)
        height, width = nearest_multiple(size / stretch, MULTIPLE), nearest_multiple(size * stretch, MULTIPLE)
        if image.shape[1] > image.shape[2]:
            height, width = width, height
    return resize(image, height, width, progress, visible_only=True)


@full_precision()
def resize(
    image: Tensor,
    height: int,
    width: int,
    progress: Progress | None = None,
    weights: Tensor | None = None,
    *,
    visible_only: bool = False,
) -> Tensor:
    """Area averages of the image's values, which are first clamped to 0..1 as the slice clamps them.

    With `weights`, [frames, height, width] like the image, each pixel's RGB is first multiplied by its weight.
    With `visible_only`, RGB is the mean of the pixels whose alpha is above 0, and black where there are none.
    """
    if lies_by_columns(image):
        turned = None if weights is None else weights.mT
        small = resize(image.transpose(1, 2), width, height, progress, turned, visible_only=visible_only)
        return small.transpose(1, 2).contiguous()
    visible_only &= image.shape[3] == 4
    out = allocate((len(image), height, width, image.shape[3]), torch.float32, image.device)
    fast = None if image.requires_grad and torch.is_grad_enabled() else FAST_KERNELS.get(image.device.type)

    def resize_chunk(chunk: slice) -> None:
        job = image[chunk], None if weights is None else weights[chunk], out[chunk], visible_only
        if fast is None or not fast.run(*job):
            portable.run(*job)

    in_chunks(resize_chunk, len(image), image[0].numel() + out[0].numel(), progress)
    return out


def nearest_multiple(length: float, multiple: int) -> int:
    return max(1, round(length / multiple)) * multiple


def check_against_portable(kernel: ModuleType, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
    """Raises unless the kernel gets a small picture right on this device, in narrow windows and in wide ones."""
    image = check_values(2, 7, 300, 3, device=device, dtype=dtype)
    for columns in (131, 13):
        found, expected = image.new_zeros(2, 2, 3, columns, 3, dtype=torch.float32)
        kernel.run(image, None, found, False)
        portable.run(image, None, expected, False)
        require_same(found, expected)


FAST_KERNELS = {
    "cpu": FastKernel(".resize.cpu", check_against_portable),
    "cuda": FastKernel(".resize.cuda", check_against_portable),
}
