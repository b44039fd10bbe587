"""The references of a style model. They are small pictures, not features, so any style model can take them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .errors import InputError
from .ops.letterbox.geometry import Bars
from .ops.letterbox.runs import find_bars
from .ops.masks import checked_mask, fitted_mask, require_selection
from .ops.preview import Preview
from .ops.resize import DEFAULT_SIZE, resize
from .ops.transparency import painted_over, with_weights
from .utils.batching import Progress, frame_count, in_chunks, items
from .utils.precision import full_precision
from .utils.tensors import TINY, checked_image, to_float

DEFAULT_WEIGHT = 0.5


class Reference(NamedTuple):
    pictures: Tensor  # [frames, size, size, 4]: RGB and a weight from 0 to 1
    share: float


@dataclass(frozen=True, eq=False)
class Style:
    """References whose shares add up to 1. Frame i takes picture i of each, and the last one repeats."""

    references: tuple[Reference, ...]

    def __len__(self) -> int:
        return max(len(reference.pictures) for reference in self.references)

    def __getitem__(self, frames: slice) -> "Style":
        """For that run of frames."""
        return Style(
            tuple(
                Reference(pictures[min(frames.start, len(pictures) - 1) : frames.stop], share)
                for pictures, share in self.references
            )
        )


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

    runs = find_bars(Preview(image).result())
    bars = [run.bars for run in runs for _ in range(run.frames.start, run.frames.stop)]

    def reduce_chunk(chunk: slice) -> Tensor:
        pictures = image[chunk]
        chosen = [None] * len(pictures) if masks is None else items(masks, chunk)
        return torch.cat([_reduced(*each, invert_mask) for each in zip(pictures, bars[chunk], chosen, strict=True)])

    pictures = torch.cat(in_chunks(reduce_chunk, frames, image[0].numel(), progress))
    if other is None:
        return Style((Reference(pictures, 1.0),))
    mixed = (
        Reference(pictures, weight),
        *(Reference(theirs, share * (1 - weight)) for theirs, share in other.references),
    )
    return Style(tuple(reference for reference in mixed if reference.share))


def weighted_copy(image: Tensor, bars: Bars, height: int, width: int) -> Tensor:
    """What lies between the bars, as RGB and a weight.

    Pictures and references take these same steps, so that a picture given itself as its reference is found equal.
    """
    return with_weights(resize(bars.crop(image), height, width, visible_only=True))


def _reduced(picture: Tensor, bars: Bars, mask: Tensor | None, invert_mask: bool) -> Tensor:
    picture = picture[None]
    if mask is None:
        small = weighted_copy(picture, bars, DEFAULT_SIZE, DEFAULT_SIZE)
    else:
        weights = fitted_mask(mask[None].to(picture.device), picture.shape[1], picture.shape[2], invert_mask)
        small = _selection(bars.crop(picture), bars.crop(weights))
    if (mask is not None or picture.shape[3] == 4) and not small[..., 3].any():
        raise InputError(
            "All that counts of the reference is transparent, or lies in letterbox bars. Use another picture or mask."
        )
    return small


def _selection(picture: Tensor, weights: Tensor) -> Tensor:
    """The bounding box of the weights. Pixels without weight do not get into its averages."""
    rows, columns = (weights[0].amax(axis).nan_to_num(1).relu().nonzero()[:, 0].tolist() or [0] for axis in (1, 0))
    box = slice(None), slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    pixels, weights = picture[box], weights[box]
    if pixels.shape[3] == 4:
        weights = weights * (to_float(pixels[..., 3]) > 0)
    colours = resize(pixels, DEFAULT_SIZE, DEFAULT_SIZE, weights=weights)[..., :3]
    coverage = resize(weights[..., None], DEFAULT_SIZE, DEFAULT_SIZE)
    return painted_over(colours / coverage.clamp(min=TINY), coverage / coverage.max().clamp(min=TINY))
