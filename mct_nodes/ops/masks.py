"""Masks as ComfyUI passes them: of any size, with 1 for selected."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..utils.memory import allocate
from ..utils.tensors import clamp01, to_float
from .resize import resize


def checked_mask(mask: Tensor) -> Tensor:
    """The mask as [frames, height, width]. It may have one channel, before or after its sides."""
    if not isinstance(mask, Tensor):
        raise InputError(f"A mask must be a torch tensor, not {type(mask).__name__}.")
    if mask.dim() == 4 and mask.numel() and 1 in (mask.shape[1], mask.shape[3]):
        return mask[:, 0] if mask.shape[1] == 1 else mask[..., 0]
    if mask.dim() not in (2, 3) or mask.numel() == 0:
        raise InputError(
            f"A mask must be [height, width] or [frames, height, width], in one channel, not {list(mask.shape)}."
        )
    return mask[None] if mask.dim() == 2 else mask


def fitted_mask(mask: Tensor, height: int, width: int, invert: bool) -> Tensor:
    """The mask in float32 at a picture's size."""
    # `allocate` spares page faults, but torch's `out` argument rules out gradients.
    if mask.dtype != torch.float32:
        mask = _empty_floats(mask, mask.shape).copy_(mask) if mask.is_floating_point() else to_float(mask)
    if invert:  # before resizing, whose rounding would leave 1 - 1 a hair above 0
        mask = torch.sub(1, mask, out=None if mask.requires_grad else _empty_floats(mask, mask.shape))
    if mask.shape[1] > height or mask.shape[2] > width:
        mask = resize(mask[..., None], min(height, mask.shape[1]), min(width, mask.shape[2]))[..., 0]
    if mask.shape[1:] == (height, width):
        return mask
    if mask.requires_grad or not mask.is_cpu:
        return F.interpolate(clamp01(mask)[:, None], (height, width), mode="bilinear")[:, 0]
    # With the columns as channels, whole rows are blended at once: twice as fast as both axes in one call.
    wide = F.interpolate(clamp01(mask)[:, None], (mask.shape[1], width), mode="bilinear").permute(0, 3, 1, 2)
    out = _empty_floats(mask, (len(mask), 1, height, width))
    torch.ops.aten.upsample_bilinear2d.out(wide, (1, height), False, out=out.permute(0, 3, 1, 2))
    return out[:, 0]


def _empty_floats(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    return allocate(shape, torch.float32, like.device)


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
