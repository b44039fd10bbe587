"""Applies curves to full-size pictures.

`reference` defines the result. `portable`, `cpu` and `cuda` each compute it with one signature,
`run(image, curves, strength, mask, out)`, on equal numbers of frames on one device.
"""

from dataclasses import replace
from types import ModuleType

import torch
from torch import Tensor

from ...curves import Curves
from ...errors import InputError
from ...utils.batching import Progress, frame_count, in_chunks, is_out_of_memory, items
from ...utils.memory import allocate
from ...utils.precision import full_precision
from ...utils.tensors import checked_image, lies_by_columns
from ..backend import FastKernel, check_values, require_same
from ..letterbox.restoring import restore_bars
from ..masks import checked_mask, fitted_mask
from . import portable
from .blend_modes import WHOLE, check_part, keep_part, part_of_curves

MAX_STRENGTH = 2.0
MAX_KNOT = 1e6
CHECKED_WIDTH = 301  # more than one block of pixels, and no multiple of a vector


@full_precision()
def slice_curves(
    image: Tensor,
    curves: Curves,
    strength: float = 1.0,
    mask: Tensor | None = None,
    invert_mask: bool = False,
    part: str = WHOLE,
    *,
    fallback_device: torch.device | None = None,
    progress: Progress | None = None,
) -> Tensor:
    """The image, [frames, height, width, channels], through the curves, in its own dtype and on its own device.

    Frame i takes curves i and mask i, and the last of each repeats. A single picture gives one result for each.
    Transparent pixels stay as they are, and so do the letterbox bars that the curves name.
    The work is done where the pixels are, or on `fallback_device` if no fast kernel runs there.
    """
    image = checked_image(image)
    masks = None if mask is None else checked_mask(mask)
    check_strength(strength)
    check_part(part)
    _check_finite(curves)
    frames = frame_count(image, curves, masks)
    image = image.expand(frames, -1, -1, -1)
    if turned := lies_by_columns(image):
        image, curves = image.transpose(1, 2), replace(curves, knots=curves.knots.transpose(1, 2))
        masks = None if masks is None else masks.mT
    out = allocate(image.shape, image.dtype, image.device)
    differentiate = torch.is_grad_enabled() and (
        image.requires_grad or curves.requires_grad or (masks is not None and masks.requires_grad)
    )

    def slice_chunk(chunk: slice) -> None:
        fast = None if differentiate else FAST_KERNELS.get(image.device.type)
        if fallback_device and fallback_device != image.device and (fast is None or fast.retired(image)):
            try:
                return slice_on(fallback_device, chunk)
            except RuntimeError as error:  # a lone frame cannot be split, but it can stay where it is
                if chunk.stop - chunk.start > 1 or not is_out_of_memory(error):
                    raise
        return slice_on(image.device, chunk)

    def slice_on(device: torch.device, chunk: slice) -> None:
        weights = None
        if masks is not None:
            given = masks[min(chunk.start, len(masks) - 1) : chunk.stop]  # a mask that repeats is resized once
            weights = fitted_mask(given.to(device), image.shape[1], image.shape[2], invert_mask)
            weights = items(weights, slice(0, chunk.stop - chunk.start))
        pixels = image[chunk].to(device)
        result = out[chunk] if pixels.device == out.device else allocate(pixels.shape, pixels.dtype, device)
        guide = None if curves.guide is None else items(curves.guide, chunk)
        whole = Curves(items(curves.knots, chunk).to(device), guide, curves.tanh)
        partial = part_of_curves(whole, part)
        job = pixels, partial or whole, float(strength), weights, result
        fast = None if differentiate else FAST_KERNELS.get(device.type)
        if fast is None or not fast.run(*job):
            portable.run(*job)
        if partial is None:
            keep_part(pixels, result, part)
        if result.device != out.device:
            out[chunk] = result

    mask_values = 0 if masks is None else masks[0].numel()
    in_chunks(slice_chunk, frames, image[0].numel() + curves.knots[0].numel() + mask_values, progress)
    if turned:
        image, out = image.transpose(1, 2), out.transpose(1, 2)
    if curves.bars is not None:
        restore_bars(image, out, items(curves.bars, slice(0, frames)))
    return out


def check_strength(strength: float) -> None:
    if not 0 <= strength <= MAX_STRENGTH:
        raise InputError(f"Strength must be from 0 to {MAX_STRENGTH:g}, not {strength}.")


def _check_finite(curves: Curves) -> None:
    """Curves on a GPU are not read back, which would make the host wait. There, a NaN leaves its pixels as they are."""
    for values in (curves.knots, curves.guide):
        if values is None or not values.is_cpu:
            continue
        numbers = values.detach().numpy()  # so as not to wake torch's threads on the cores that the slice needs
        if not (float(numbers.min()) > -MAX_KNOT and float(numbers.max()) < MAX_KNOT):
            raise InputError("The curves hold NaN, infinite or huge values. Make them again.")


def check_against_portable(kernel: ModuleType, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
    """Raises unless the kernel gets small pictures right on this device.

    The CPU kernel has one loop for cells that span few pixels, and one for each channel count where they span many.
    """
    for columns, channels, masked in ((40, 3, False), (2, 3, False), (2, 4, True)):
        curves = Curves(check_values(2, 3, columns, 3, 4, 3, device=device) / 2)
        image = check_values(2, 2, CHECKED_WIDTH, channels, device=device, dtype=dtype)
        mask = check_values(2, 2, CHECKED_WIDTH, device=device) if masked else None
        found, expected = torch.zeros_like(image), torch.zeros_like(image)
        for run, out in ((kernel.run, found), (portable.run, expected)):
            run(image, curves, 1.5 if masked else 1.0, mask, out)
        require_same(found, expected)


FAST_KERNELS = {
    "cpu": FastKernel(".slicing.cpu", check_against_portable),
    "cuda": FastKernel(".slicing.cuda", check_against_portable),
}
