"""Solves for the curves that turn one picture into another."""

from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves, check_frame_mode
from ..errors import InputError
from ..ops.masks import checked_mask, require_selection
from ..temporal import smooth_curves
from ..utils.batching import CHUNK_VALUES, Progress, frame_count, in_chunks, items_for
from ..utils.tensors import allocate, checked_image
from . import robust
from .preprocess import prepare

DEFAULT_LOCALITY = 0.7


class Fit(NamedTuple):
    curves: Curves
    missed: Tensor  # [frames, height, width] like the source: 1 where the curves do not give the target
    unrelated: list[int]  # the frames whose two pictures do not show the same thing

    @property
    def advice(self) -> str | None:
        if not self.unrelated:
            return None
        some = f" in {len(self.unrelated)} of {len(self.missed)} frames" if len(self.missed) > 1 else ""
        return f"The source and the target are not the same picture{some}, so only their overall colour was matched."


@torch.no_grad()
def fit_curves(
    source: Tensor,
    target: Tensor,
    locality: float = DEFAULT_LOCALITY,
    mask: Tensor | None = None,
    invert_mask: bool = False,
    frames: str = "auto",
    *,
    progress: Progress | None = None,
) -> Fit:
    """Curves that give the source the target's light and colour, judged where the mask is white.

    The two may differ in size and framing. `locality` goes from 0, one grade for the picture, to 1, very local light.
    """
    source, target = checked_image(source), checked_image(target)
    masks = None if mask is None else checked_mask(mask)
    check_frame_mode(frames)
    check_locality(locality)
    if masks is not None:
        require_selection(masks, invert_mask, "fit")
    count = frame_count(source, target, masks)
    missed = allocate((count, *source.shape[1:3]), torch.float32, source.device)
    unrelated: list[int] = []
    pool = robust.Pool(count)

    def fit_frame(chunk: slice) -> Curves:
        def item(batch: Tensor) -> Tensor:
            return batch[items_for(chunk, len(batch))]

        evidence = robust.weigh(
            prepare(item(source), item(target), None if masks is None else item(masks), invert_mask)
        )
        if evidence.unrelated:
            unrelated.append(chunk.start)
        if frames == "locked":
            pool.add(evidence.pair)
        curves, small_map = robust.fit(evidence, 0 if frames == "locked" else locality)
        missed[chunk] = F.interpolate(small_map[None], source.shape[1:3], mode="bilinear")[0].clamp_(max=1)
        return curves

    each = in_chunks(fit_frame, count, CHUNK_VALUES, progress)
    curves = pool.curves() if frames == "locked" else Curves.join(each)
    if frames == "auto":
        curves = smooth_curves(curves, source, target=target, unreliable=unrelated, progress=progress)
    return Fit(replace(curves.to(source.device), fitted_to=(source.shape[1], source.shape[2])), missed, unrelated)


def check_locality(locality: float) -> None:
    if not 0 <= locality <= 1:
        raise InputError(f"Locality must be from 0 to 1, not {locality}.")
