"""A look to copy. It holds only small pictures, so any style model can take it."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .chunks import Progress, in_chunks, items_for
from .downsampling import DEFAULT_SIZE, resize
from .errors import InputError
from .tensors import checked_image, checked_mask, fitted_mask, require_selection, to_float, unit

DEFAULT_WEIGHT = 0.5


class Reference(NamedTuple):
    pictures: Tensor  # [frames, size, size, 4]: RGB, and how much each pixel counts
    share: float


@dataclass(frozen=True, eq=False)
class Style:
    """References whose shares add up to 1. Frame i takes picture i of each, and the last one repeats."""

    references: tuple[Reference, ...]

    def __len__(self) -> int:
        return max(len(reference.pictures) for reference in self.references)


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
    frames = len(image) if len(image) > 1 or masks is None else len(masks)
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


def _reduced(picture: Tensor, mask: Tensor | None, invert_mask: bool) -> Tensor:
    if mask is None:
        small = resize(picture, DEFAULT_SIZE, DEFAULT_SIZE)
        if not (small[..., 3:] < 1).any():
            return torch.nn.functional.pad(small[..., :3], (0, 1), value=1)
    weights = unit(to_float(picture[..., 3])) if picture.shape[3] == 4 else picture.new_ones((), dtype=torch.float32)
    if mask is not None:
        weights = weights * unit(
            fitted_mask(mask[None].to(picture.device), picture.shape[1], picture.shape[2], invert_mask)
        )
    return _selection(picture[0, ..., :3], weights[0])


def _selection(picture: Tensor, weights: Tensor) -> Tensor:
    """The box around what counts, with all else painted over in its mean colour, so that it has no say at all."""
    rows, columns = (weights.amax(axis).nonzero()[:, 0].tolist() for axis in (1, 0))
    if not rows:
        raise InputError("The reference is wholly transparent where its mask selects it. Use another picture or mask.")
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    weights = weights[box][..., None] / weights.max()
    small = resize(torch.cat([unit(to_float(picture[box])) * weights, weights], 2)[None], DEFAULT_SIZE, DEFAULT_SIZE)
    colours, weights = small[..., :3], small[..., 3:]
    colours = torch.where(weights > 0, colours / weights, colours.sum((1, 2)) / weights.sum())
    return torch.cat([colours, weights / weights.max()], 3)
