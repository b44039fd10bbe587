"""What turns a base model into its MCT variant: the curve head, and the base output as a bias (section 2.3)."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...curves import Curves
from ...errors import InputError
from ...utils.tensors import channels_first, channels_last
from ..base import Backbone, TrainingSpec, constant
from ..layers.image_stats import non_flat_gate
from .layers import conv

KNOTS = 8
LOSS_SIDE = 128  # under lite's recipe; these grids have a cell for each pixel, and each needs a gradient
HEAD_GAIN = 1 / 32  # keeps the first Adam steps of a zeroed head from moving the picture far
MCT, BASE, NO_BIAS = FORMS = ("mct", "base", "no-bias")


def paper_spec(**changes: Any) -> TrainingSpec:
    return TrainingSpec(recipe="paper", precisions=("float32", "bfloat16", "float16"), loss_side=LOSS_SIDE, **changes)


class Outputs(NamedTuple):
    curves: Curves
    base: Tensor | None  # the base model's own picture, unclamped


class CurveHead(nn.Sequential):
    """Nine curves for each position of a feature map. They start at zero."""

    def __init__(self, width: int) -> None:
        first, second, last = (conv(width, outputs, padding="replicate") for outputs in (width, width, 9 * KNOTS))
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        super().__init__(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), last)

    def forward(self, features: Tensor) -> Tensor:
        planes: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return torch.unflatten(channels_last(planes), 3, (3, KNOTS, 3))


def _smooth_basis() -> Tensor:
    """An invertible [72, 72] cosine basis from the head's values to knots. It damps high orders and cross-talk."""
    orders = torch.arange(KNOTS)[:, None]
    waves = torch.cos(torch.pi * orders * orders.T / (KNOTS - 1)) / (1 + orders)
    alike = torch.eye(3).flatten()  # the same curve from each channel to itself
    colours = (torch.eye(9) + torch.outer(alike, alike)).view(3, 3, 3, 3)
    return torch.einsum("abpq,jk->ajbpkq", colours, waves).reshape(9 * KNOTS, -1) * HEAD_GAIN


class PaperBackbone(Backbone):
    """`form` says which of two endings it has: the curve head and the base model's output layer, or one of them.

    A subclass builds its layers, calls `end_with`, and says how pictures become `features`.
    """

    training_spec = paper_spec()
    values_per_pixel = 512
    largest_kept_side = 1024
    smallest_side = 16

    def __init__(self, size: int, form: str, **settings: Any) -> None:
        if form not in FORMS:
            raise InputError(f"The form must be one of {', '.join(FORMS)}, not {form!r}.")
        super().__init__(size, form=form, **settings)
        self.form = form
        self.basis = constant(_smooth_basis())
        self.identity = constant(Curves.identity(2 if form == BASE else KNOTS).knots)

    def end_with(self, output: nn.Conv2d) -> None:
        self.output = None if self.form == NO_BIAS else output
        self.head = None if self.form == BASE else CurveHead(output.in_channels)

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        """For pictures [frames, channels, height, width] from 0 to 1."""
        raise NotImplementedError

    def as_picture(self, values: Tensor, image: Tensor) -> Tensor:
        """The output layer's values as sRGB from 0 to 1."""
        return values

    def forward(self, image: Tensor, reference: Tensor | None = None) -> Curves:
        return self.outputs(image, reference).curves

    def outputs(self, image: Tensor, reference: Tensor | None = None) -> Outputs:
        return self.finish(self._features_of(image, reference), image, reference)

    def finish(self, features: Tensor, image: Tensor, reference: Tensor | None = None) -> Outputs:
        base = self._base(features, image)
        return Outputs(self.curves(features, image[..., :3], base), base)

    def curves(self, features: Tensor, seen: Tensor, base: Tensor | None) -> Curves:
        """Before the head has learned anything, these give the base output with the photo's fine detail on top."""
        change = seen.new_zeros(())
        if self.head is not None:
            values = self.head(features)
            change = (values.flatten(3) @ self.basis).view_as(values).float()
        if base is not None:
            change = change + (base - seen)[..., None, None, :] / 3
        return Curves(torch.addcmul(self.identity, change, non_flat_gate(seen)[..., None, None]))

    def base_model(self, image: Tensor, reference: Tensor | None = None) -> Tensor:
        """The plain base model's result, from running it on every pixel of a picture of any size."""
        height, width = image.shape[1:3]
        below, beside = (max(side + -side % self.side_multiple, self.smallest_side) - side for side in (height, width))
        padded = channels_last(F.pad(channels_first(image), (0, beside, 0, below), "replicate"))
        base = self._base(self._features_of(padded, reference), padded)
        if base is None:
            raise InputError("These weights were trained without the base output, and cannot run as a base model.")
        return base[:, :height, :width]

    def _features_of(self, image: Tensor, reference: Tensor | None) -> Tensor:
        return self.features(channels_first(image), None if reference is None else channels_first(reference))

    def _base(self, features: Tensor, image: Tensor) -> Tensor | None:
        return None if self.output is None else self.as_picture(channels_last(self.output(features)).float(), image)
