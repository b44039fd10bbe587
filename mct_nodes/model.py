"""A trained network, ready to use on pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .backbones import Backbone
from .chunks import Progress, in_chunks
from .curves import Curves
from .downsampling import downsample, nearest_multiple, resize
from .errors import InputError
from .slicing import slice_curves
from .tensors import checked_image
from .weights import find_weights, load_weights

FRAME_MODES = ("auto", "separate", "locked")
MAX_KEPT_SIDE = 2048
WORKING_VALUES_PER_PIXEL = 64  # roughly what a network holds at once, for sizing chunks


@dataclass(frozen=True, eq=False)
class Model:
    """Takes images as ComfyUI lays them out: [frames, height, width, channels], sRGB from 0 to 1."""

    name: str
    network: Backbone
    description: dict[str, Any]

    def __call__(
        self, image: Tensor, strength: float = 1.0, mask: Tensor | None = None, frames: str = "auto"
    ) -> Tensor:
        """The whole graph: downsample, predict and slice."""
        return slice_curves(image, self.predict(downsample(image), frames), strength, mask)

    def to(self, device: torch.device | str) -> "Model":
        self.network.to(device)
        return self

    def predict(
        self,
        image: Tensor,
        frames: str = "auto",
        keep_size: bool = False,
        style: object = None,
        *,
        progress: Progress | None = None,
    ) -> Curves:
        """Curves for the image, on the image's device. It is resized to the size of training unless `keep_size`."""
        image = checked_image(image)
        if frames not in FRAME_MODES:
            raise InputError(f"frames must be one of {', '.join(FRAME_MODES)}, not {frames!r}.")
        if style is not None:
            raise InputError(f"{self.name} takes no reference: disconnect the style input.")
        height, width = self._kept_size(image) if keep_size else (self.network.size, self.network.size)
        device = next(self.network.parameters()).device

        def predict_chunk(chunk: slice) -> Curves:
            small = resize(image[chunk], height, width)[..., :3].to(device)
            curves: Curves = self.network(small)
            return curves.to(image.device)

        curves = Curves.join(in_chunks(predict_chunk, len(image), height * width * WORKING_VALUES_PER_PIXEL, progress))
        return curves.averaged() if frames == "locked" else curves

    def _kept_size(self, image: Tensor) -> tuple[int, int]:
        _, height, width, _ = image.shape
        if height * width > MAX_KEPT_SIDE**2:
            raise InputError(
                f"keep_size takes pictures up to the area of {MAX_KEPT_SIDE} x {MAX_KEPT_SIDE}, not {width} x {height}."
                " Put Downsample first, or turn keep_size off."
            )
        return nearest_multiple(height, self.network.side_multiple), nearest_multiple(width, self.network.side_multiple)


def load(name: str | Path) -> Model:
    """The model for a task such as "dehaze", or the one in a weights file."""
    path = find_weights(name)
    return Model(path.stem, *load_weights(path))
