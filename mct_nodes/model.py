"""A trained network, ready to use on pictures."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .backbones import Backbone, StyleBackbone
from .curves import Curves, check_frame_mode
from .errors import InputError
from .grading.global_grade import global_look
from .io.weights import find_weights, load_weights
from .ops.cuda_graphs import GraphedNetwork
from .ops.resize import DEFAULT_SIZE, downsample, nearest_multiple, resize
from .ops.slicing import slice_curves
from .style import Style, visible_part
from .temporal import smooth_curves
from .utils.batching import Progress, frame_count, in_chunks, items_for
from .utils.precision import full_precision
from .utils.tensors import checked_image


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
        """Curves for the image, on the image's device. It is resized to the size of training unless `keep_size`."""
        given = checked_image(image)
        check_frame_mode(frames)
        self._check_style(style)
        image = given.expand(frame_count(given, style), -1, -1, -1)
        size = self.network.size
        height, width = self._kept_size(image) if keep_size and self.network.grid_follows_size else (size, size)
        device = next(self.network.parameters()).device

        def against(small: Tensor, references: Tensor, chunk: slice) -> Curves:
            # A reference that the whole chunk shares is read once.
            shared = chunk.start >= len(references) - 1
            chosen = references[-1:] if shared else references[items_for(chunk, len(references))]
            curves: Curves = self._forward(small, resize(chosen, size, size).to(device))
            return curves

        def predict_chunk(chunk: slice) -> Curves:
            if style is None:
                curves: Curves = self._forward(resize(image[chunk], height, width)[..., :3].to(device))
            else:
                # By the same steps as a reference, so that a picture given itself is found equal.
                first = resize(image[chunk], max(height, DEFAULT_SIZE), max(width, DEFAULT_SIZE))
                small = resize(visible_part(first), height, width).to(device)
                pictures, shares = zip(*style.references, strict=True)
                curves = Curves.mix([against(small, each, chunk) for each in pictures], shares)
            return curves.to(image.device)

        values = height * width * self.network.values_per_pixel
        curves = Curves.join(in_chunks(predict_chunk, len(image), values, progress))
        if frames == "auto":
            references = [] if style is None else [reference.pictures for reference in style.references]
            return smooth_curves(curves, given, references, progress=progress)
        return global_look(curves, given) if frames == "locked" else curves

    @functools.cached_property
    def _forward(self) -> Callable[..., Curves]:
        return GraphedNetwork(self.network) if getattr(self.network, "capturable", False) else self.network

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


def load(name: str | Path) -> Model:
    """The model for a task such as "dehaze", or the one in a weights file."""
    path = find_weights(name)
    return Model(path.stem, *load_weights(path))
