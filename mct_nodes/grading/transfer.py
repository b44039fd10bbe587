"""Applies curves to any picture: local curves on the picture that they were made for, their global look elsewhere."""

import weakref
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..curves import Curves
from ..ops import slicing
from ..ops.slicing.blend_modes import WHOLE
from ..ops.thumbnail import similarity, thumbnail
from ..utils.batching import Progress, frame_count, item_for, items_for
from ..utils.precision import full_precision
from ..utils.tensors import checked_image
from .additive import additive, resampled
from .global_grade import global_look

ANOTHER_PICTURE = "These curves were made for another picture, so only their global look is applied."
_looks: "weakref.WeakKeyDictionary[Curves, Curves]" = weakref.WeakKeyDictionary()  # a folder of photos shares one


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
    On a picture that the curves were not made for, their global look is applied.
    """
    suited = for_picture(curves, image)
    return slicing.slice_curves(
        image, suited, strength, mask, invert_mask, part, fallback_device=fallback_device, progress=progress
    )


def for_picture(curves: Curves, image: Tensor) -> Curves:
    """The same object if the curves suit every frame. Otherwise each frame gets their global look as far as it
    differs from their picture, so that a pan away from that picture fades to the look."""
    if curves.thumbnail is None or not curves.is_local:
        return curves
    image = checked_image(image)
    frames = frame_count(image, curves)
    probes = (0, frames // 2, frames - 1)  # enough to know a clip that has curves for each frame
    if len(curves) >= frames > len(probes) and all(_similarity(curves.thumbnail, image, at) == 1 for at in probes):
        return curves
    shares = np.array([_similarity(curves.thumbnail, image, frame) for frame in range(frames)], np.float32)
    if shares.min() == 1 or (curves.knots == curves.knots[:, :1, :1]).all():
        return curves
    return _faded(curves, shares)


def _similarity(thumbnails: Tensor, image: Tensor, frame: int) -> float:
    theirs, ours = thumbnails[item_for(frame, len(thumbnails))], thumbnail(image[item_for(frame, len(image))])
    return float(similarity(theirs, ours)[0])


@full_precision()
def _faded(curves: Curves, shares: np.ndarray) -> Curves:
    if curves not in _looks:
        _looks[curves] = global_look(curves)
    look = _looks[curves]
    if shares.max() == 0:
        return look
    local = additive(curves)[items_for(slice(0, len(shares)), len(curves))]
    weights = torch.from_numpy(shares).to(local.knots.device).view(-1, 1, 1, 1, 1, 1)
    return replace(local, knots=resampled(look.knots, local.knots.shape[4]).lerp(local.knots, weights), thumbnail=None)
