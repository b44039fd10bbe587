"""A look to copy. It holds only small pictures, so any style model can take it."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .errors import InputError
from .ops.masks import checked_mask, fitted_mask, require_selection
from .ops.resize import DEFAULT_SIZE, resize
from .utils.batching import Progress, frame_count, in_chunks, items_for
from .utils.precision import full_precision
from .utils.tensors import checked_image, clamp01, to_float

DEFAULT_WEIGHT = 0.5
TINY = 1e-20


class Reference(NamedTuple):
    pictures: Tensor  # [frames, size, size, 4]: RGB, and how much each pixel counts
    share: float


@dataclass(frozen=True, eq=False)
class Style:
    """References whose shares add up to 1. Frame i takes picture i of each, and the last one repeats."""

    references: tuple[Reference, ...]

    def __len__(self) -> int:
        return max(len(reference.pictures) for reference in self.references)


@full_precision()
def style_reference(
    image: Tensor,
    mask: Tensor | None = None,
    invert_mask: bool = False,
    weight: float = DEFAULT_WEIGHT,
    other: Style | None = None,
    *,
    progress: Progress | None = None,
) -> Style:
    """The look of what the mask selects in each picture. Mixed with `other`, it has the share `weight`."""
    image = checked_image(image)
    masks = None if mask is None else checked_mask(mask)
    if not 0 <= weight <= 1:
        raise InputError(f"The weight must be from 0 to 1, not {weight}.")
    if masks is not None:
        require_selection(masks, invert_mask, "reference")
    frames = frame_count(image, masks)
    image = image.expand(frames, -1, -1, -1)

    def reduce_chunk(chunk: slice) -> Tensor:
        pictures = image[chunk]
        chosen = [None] * len(pictures) if masks is None else masks[items_for(chunk, len(masks))]
        return torch.cat(
            [_reduced(picture[None], each, invert_mask) for picture, each in zip(pictures, chosen, strict=True)]
        )

    pictures = torch.cat(in_chunks(reduce_chunk, frames, image[0].numel(), progress))
    if other is None:
        return Style((Reference(pictures, 1.0),))
    mixed = (
        Reference(pictures, weight),
        *(Reference(theirs, share * (1 - weight)) for theirs, share in other.references),
    )
    return Style(tuple(reference for reference in mixed if reference.share))


def visible_part(small: Tensor) -> Tensor:
    """Small float pictures as RGB and a weight, which is 0 where they are wholly transparent."""
    if small.shape[3] == 3:
        return F.pad(small, (0, 1), value=1)
    shown = (small[..., 3] > 0).float()
    inner = -F.max_pool2d(-shown, 3, 1, 1)  # an edge pixel is partly what lay under the transparency
    weights = torch.where(inner.amax((1, 2), keepdim=True) > 0, inner, shown)
    return painted_over(clamp01(small[..., :3]), weights[..., None])


def _reduced(picture: Tensor, mask: Tensor | None, invert_mask: bool) -> Tensor:
    if mask is None:
        small = visible_part(resize(picture, DEFAULT_SIZE, DEFAULT_SIZE))
    else:
        small = _selection(picture, mask, invert_mask)
    if not small[..., 3].any():
        raise InputError("All that counts of the reference is transparent. Use another picture or mask.")
    return small


def _selection(picture: Tensor, mask: Tensor, invert_mask: bool) -> Tensor:
    """The box around what the mask selects. Not a trace of the rest gets into it."""
    weights = fitted_mask(mask[None].to(picture.device), picture.shape[1], picture.shape[2], invert_mask)
    rows, columns = (weights[0].amax(axis).nan_to_num(1).relu().nonzero()[:, 0].tolist() or [0] for axis in (1, 0))
    box = slice(None), slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    pixels, weights = picture[box], weights[box]
    if pixels.shape[3] == 4:
        weights = weights * (to_float(pixels[..., 3]) > 0)
    colours = resize(pixels, DEFAULT_SIZE, DEFAULT_SIZE, weights=weights)[..., :3]
    shares = resize(weights[..., None], DEFAULT_SIZE, DEFAULT_SIZE)
    return painted_over(colours / shares.clamp(min=TINY), shares / shares.max().clamp(min=TINY))


def painted_over(colours: Tensor, weights: Tensor) -> Tensor:
    """What has no weight gets the mean colour of the rest, so that the network cannot see it either."""
    mean = (colours * weights).sum((1, 2), keepdim=True) / weights.sum((1, 2), keepdim=True).clamp(min=TINY)
    return torch.cat([torch.where(weights > 0, colours, mean), weights], 3)
