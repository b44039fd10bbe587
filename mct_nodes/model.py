"""A trained network, ready to use on pictures."""

import functools
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .backbones import Backbone, StyleBackbone
from .curves import Curves, check_frame_mode
from .errors import InputError
from .grading.global_grade import global_look
from .io.weights import find_weights, load_weights
from .ops.cuda_graphs import GraphedNetwork
from .ops.letterbox.geometry import Bars, on_whole_frames
from .ops.letterbox.runs import Run, find_bars
from .ops.preview import Preview
from .ops.resize import DEFAULT_SIZE, downsample, nearest_multiple, resize
from .ops.slicing import slice_curves
from .ops.thumbnail import with_thumbnail
from .ops.transparency import mirror_filled
from .style import Style, weighted_copy
from .temporal import following_fades, smooth_curves
from .utils.batching import Progress, frame_count, in_chunks, items
from .utils.precision import full_precision
from .utils.tensors import CPU, channels_first, channels_last, checked_image


@dataclass(frozen=True, eq=False)
class Model:
    """Takes images as ComfyUI lays them out: [frames, height, width, channels], sRGB from 0 to 1."""

    name: str
    network: Backbone
    description: dict[str, Any]

    def __call__(
        self,
        image: Tensor,
        strength: float = 1.0,
        mask: Tensor | None = None,
        frames: str = "auto",
        style: Style | None = None,
    ) -> Tensor:
        """The whole graph: downsample, predict and slice."""
        return slice_curves(image, self.predict(self.downsample(image), frames, style=style), strength, mask)

    def downsample(self, image: Tensor) -> Tensor:
        """As the Downsample node does by default, unless the network was trained on larger pictures."""
        return downsample(image, max(DEFAULT_SIZE, self.network.size))

    @property
    def takes_style(self) -> bool:
        return isinstance(self.network, StyleBackbone)

    def to(self, device: torch.device | str) -> "Model":
        self.network.to(device)
        self._forward.drop_stale()
        return self

    @full_precision()
    def predict(
        self,
        image: Tensor,
        frames: str = "auto",
        keep_size: bool = False,
        style: Style | None = None,
        *,
        progress: Progress | None = None,
    ) -> Curves:
        """Curves for the image, on the image's device. It is resized to the size of training unless `keep_size`.

        Letterbox bars, and what lies under transparent pixels, have no say in them.
        """
        given = checked_image(image)
        check_frame_mode(frames)
        self._check_style(style)
        if frames == "auto" and len(given) > 1 and (style is None or len(style) == 1):  # else the style may fade too
            curves = following_fades(lambda clip: self._predict(clip, frames, keep_size, style, progress), given)
            return curves if curves.guide is None else with_thumbnail(curves, Preview(given).result())
        return self._predict(given, frames, keep_size, style, progress)

    def _predict(
        self, given: Tensor, frames: str, keep_size: bool, style: Style | None, progress: Progress | None
    ) -> Curves:
        preview = Preview(given)

        @functools.cache
        def predicted(start: int, stop: int, bars: Bars) -> Curves:
            chosen = style if style is None or stop - start == len(given) else style[start:stop]
            tick = progress and (lambda done, total: progress(start + done, len(given) - (stop - start) + total))
            return self._predict_between(given[start:stop], bars, frames == "auto", keep_size, chosen, tick)

        if preview.pending:  # most pictures have no bars, so the card starts on that while the host looks for them
            predicted(0, len(given), Bars())
        seen = preview.result()
        runs = find_bars(seen, separate=frames == "separate")
        parts = [predicted(run.frames.start, run.frames.stop, run.bars) for run in runs]
        if not any(any(run.bars) for run in runs):
            return with_thumbnail(global_look(parts[0], given) if frames == "locked" else parts[0], seen)
        return with_thumbnail(_around_bars(parts, runs, given, frames), seen)

    def _predict_between(
        self, given: Tensor, bars: Bars, smooth: bool, keep_size: bool, style: Style | None, progress: Progress | None
    ) -> Curves:
        """Curves for what lies between the bars, with the corners of their grid on its corners."""
        image, size = given.expand(frame_count(given, style), -1, -1, -1), self.network.size
        follows_size = keep_size and self.network.grid_follows_size
        height, width = self._kept_size(bars.crop(image)) if follows_size else (size, size)
        device = next(self.network.parameters()).device

        def against(small: Tensor, references: Tensor, chunk: slice) -> Curves:
            # A reference that the whole chunk shares is read once.
            shared = chunk.start >= len(references) - 1
            chosen = references[-1:] if shared else items(references, chunk)
            return self._forward(small, resize(chosen, size, size).to(device))

        def predict_chunk(chunk: slice) -> Curves:
            if style is None:
                curves = self._forward(_network_input(image[chunk], bars, height, width).to(device))
            else:
                first = weighted_copy(image[chunk], bars, max(height, DEFAULT_SIZE), max(width, DEFAULT_SIZE))
                small = resize(first, height, width).to(device)
                pictures, shares = zip(*style.references, strict=True)
                each = [against(small, references, chunk) for references in pictures]
                curves = Curves.mix(each, shares) if len(each) > 1 else each[0]
            return curves.to(image.device)

        chunks = in_chunks(predict_chunk, len(image), height * width * self.network.values_per_pixel, progress)
        curves = Curves.join(chunks) if len(chunks) > 1 else replace(chunks[0], knots=chunks[0].knots.contiguous())
        del chunks  # a clip's curves are large, and smoothing copies them twice
        if not smooth:
            return curves
        references = [] if style is None else [reference.pictures for reference in style.references]
        return smooth_curves(curves, bars.crop(given), references, progress=progress)

    @functools.cached_property
    def _forward(self) -> GraphedNetwork:
        return GraphedNetwork(self.network, self.network.capturable)

    def _check_style(self, style: object) -> None:
        if style is None and self.takes_style:
            raise InputError(f"{self.name} needs a reference: connect Style Reference to the style input.")
        if style is not None and not self.takes_style:
            raise InputError(f"{self.name} takes no reference: disconnect the style input, or choose a style model.")
        if style is not None and not isinstance(style, Style):
            raise InputError(f"A style comes from Style Reference or style_reference(), not a {type(style).__name__}.")

    def _kept_size(self, image: Tensor) -> tuple[int, int]:
        largest, smallest = self.network.largest_kept_side, self.network.smallest_side
        given = image.shape[1:3]
        if math.prod(max(side, smallest) for side in given) > largest**2:
            raise InputError(
                f"keep_size takes pictures up to the area of {largest} x {largest}, not {given[1]} x {given[0]}."
                " Put Downsample first, or turn keep_size off."
            )
        height, width = (nearest_multiple(max(side, smallest), self.network.side_multiple) for side in given)
        return height, width


def _network_input(image: Tensor, bars: Bars, height: int, width: int) -> Tensor:
    """What lies between the bars, as RGB."""
    if not any(bars):
        return mirror_filled(resize(image, height, width, visible_only=True))
    # The crop of a small copy is less than twice this size. At such a ratio, area windows overlap and blur it.
    crop = bars.crop(image)
    near = resize(crop, min(crop.shape[1], 2 * height), min(crop.shape[2], 2 * width), visible_only=True)
    return channels_last(F.interpolate(channels_first(mirror_filled(near)), (height, width), mode="bilinear"))


def _around_bars(parts: list[Curves], runs: list[Run], image: Tensor, frames: str) -> Curves:
    """The curves of each run, which lie between its bars, as curves for the whole frames."""
    if frames == "locked" and len(runs) == 1:
        look = global_look(parts[0], runs[0].bars.crop(image))
        return replace(look, bars=torch.tensor([runs[0].bars], device=CPU))
    curves = on_whole_frames(parts, [run.bars for run in runs], image.shape[1], image.shape[2])
    if frames == "locked":
        return replace(global_look(curves, image)[[0] * len(curves)], bars=curves.bars)
    if frames == "auto" and len(image) > 1:
        return replace(curves, shots=sum(part.shots or 1 for part in parts))
    return curves


def load(name: str | Path) -> Model:
    """The model for a task such as "dehaze", or the one in a weights file."""
    path = find_weights(name)
    return Model(path.stem, *load_weights(path))
