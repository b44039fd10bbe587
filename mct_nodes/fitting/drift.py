"""Fix Edit Drift: the curves that give an edit its original's colours back, without undoing what was meant."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..ops.filters import Size, dilated, within
from ..ops.masks import checked_mask
from ..ops.thumbnail import with_thumbnail
from ..utils.batching import Progress, frame_count, item_for
from ..utils.memory import allocate
from ..utils.precision import full_precision
from ..utils.tensors import CPU, channels_first, channels_last, checked_image, clamp01, to_float
from . import seams
from .drift_frame import FrameFix, Problem, fix_frame
from .paste import reframed
from .preprocess import full_size_masks, reduced_mask, shape_of

# A seam's correction must stop at the mask's edge, so its grid is fine: for a pasted picture, up to a node a pixel.
SEAM_NODES, PASTED_NODES = 128**2, 1_200_000


@dataclass(frozen=True, eq=False)
class DriftFix:
    """What `fix_edit_drift` found."""

    curves: Curves
    _frames: list[FrameFix]
    _image: Tensor
    _original: Tensor
    _masks: Tensor | None

    @cached_property
    @full_precision()
    def changed(self) -> Tensor:
        """[frames, height, width] like the original: 1 where the edit is to be kept. Made when first read."""
        maps = [
            self._given_mask(index) if frame.changed is None else frame.changed
            for index, frame in enumerate(self._frames)
        ]
        return full_size_masks(maps, self._original)

    @property
    def pasted(self) -> bool:
        """Whether the image already equals the original outside the mask."""
        return all(frame.pasted for frame in self._frames)

    @property
    def summary(self) -> str:
        levels = 255 * sum(frame.size for frame in self._frames) / len(self._frames)
        return f"The curves take out a drift of {levels:.1f} levels of 255."

    @property
    def notices(self) -> list[str]:
        total = len(self._frames)
        counts = {problem: sum(problem in frame.problems for frame in self._frames) for problem in Problem}
        where = " in {} of {} frames" if total > 1 else ""
        return [problem.value.format(where.format(count, total)) for problem, count in counts.items() if count]

    def _given_mask(self, frame: int) -> Tensor:
        assert self._masks is not None
        mask = self._masks[item_for(frame, len(self._masks))]
        return _in_original_frame(mask, self._image, self._original, self._frames[frame].placement)


@torch.no_grad()
@full_precision()
def fix_edit_drift(
    image: Tensor, original: Tensor, mask: Tensor | None = None, *, progress: Progress | None = None
) -> DriftFix:
    """Curves that take an editor's colour shift out of `image`, its edit of `original`, at any size and framing.

    `mask` is white on what was meant to change, as for an inpaint. With it, the curves also close the seam.
    """
    image, original = checked_image(image), checked_image(original)
    masks = None if mask is None else checked_mask(mask)
    count, frames = frame_count(image, original, masks), []
    for frame in range(count):
        if progress:
            progress(frame, count)
        edit, before = (batch[item_for(frame, len(batch))] for batch in (image, original))
        frames.append(fix_frame(edit, before, None if masks is None else masks[item_for(frame, len(masks))]))
    if progress:
        progress(count, count)
    curves = Curves(_joined(frames, masks, shape_of(image)).to(image.device), fitted_to=shape_of(image))
    light = [frame._replace(knots=frame.knots[:0], seam=None) for frame in frames]
    return DriftFix(with_thumbnail(curves, image), light, image, original, masks)


def _in_original_frame(mask: Tensor, image: Tensor, original: Tensor, placement: Tensor) -> Tensor:
    """A mask lies on the original, unless only the edit has its very size."""
    if mask.shape[1:] == shape_of(image) != shape_of(original):
        mask = reframed(mask[..., None], placement)[..., 0]
    return clamp01(to_float(mask))


def _joined(frames: list[FrameFix], masks: Tensor | None, shape: Size) -> Tensor:
    """All the frames' knots on one grid, with each seam's correction inside its mask."""
    grid = max((frame.knots.shape[0], frame.knots.shape[1]) for frame in frames)
    count = max(frame.knots.shape[3] for frame in frames)
    if any(frame.seam is not None for frame in frames):
        grid = within(shape, max(PASTED_NODES / len(frames), SEAM_NODES) if count == seams.KNOTS else SEAM_NODES)
    elif len(frames) == 1:
        return frames[0].knots[None].contiguous()
    out = allocate((len(frames), *grid, 3, count, 3), torch.float32, CPU)
    for index, (frame, knots) in enumerate(zip(frames, out, strict=True)):
        if frame.seam is None or masks is None:
            knots.copy_(_resampled(frame.knots, grid, count))
            continue
        share = reduced_mask(masks[item_for(index, len(masks))], grid)[0]
        if grid != shape:  # a node outside the mask also colours the pixels just inside it
            share = dilated(share, 2)
        change = _resampled(frame.seam, grid, count)
        torch.addcmul(_resampled(frame.knots, grid, count), change, share[..., None, None, None], out=knots)
    return out


def _resampled(knots: Tensor, grid: Size, count: int) -> Tensor:
    """The same curves with that many knots, on a finer grid. A single cell stays one, and broadcasts."""
    if knots.shape[3] != count:
        knots = F.interpolate(knots.flatten(0, 1), (count, 3), mode="bilinear", align_corners=True).unflatten(
            0, knots.shape[:2]
        )
    if knots.shape[:2] in ((1, 1), grid):
        return knots
    planes = F.interpolate(channels_first(knots.flatten(2)[None]), grid, mode="bilinear", align_corners=True)
    return channels_last(planes).reshape(*grid, 3, count, 3)
