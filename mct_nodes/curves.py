"""The one value that flows between things that make curves and things that use them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .errors import InputError

FRAME_MODES = ("auto", "separate", "locked")
PER_FRAME = ("knots", "guide", "thumbnail", "bars")  # the tensors of Curves


def check_frame_mode(frames: str) -> None:
    if frames not in FRAME_MODES:
        raise InputError(f"frames must be one of {', '.join(FRAME_MODES)}, not {frames!r}.")


@dataclass(frozen=True, eq=False)
class Curves:
    """A grid of colour curves for each frame, on sRGB values from 0 to 1.

    knots: [frames, rows, columns, input channel, knot, output channel]. The grid's corners lie on the picture's.
    guide: [frames, 3, 4], a matrix and an offset applied to a colour before it is looked up.
    tanh: the curves hold logits, and their sum s stands for (1 + tanh s) / 2.
    fitted_to: the height and width of the picture that they were fitted to, if they were.
    shots: how many shots their frames were found to fall into, if that was looked for.
    thumbnail: [frames, rows, columns, RGBA] uint8 samples of the pictures that they were made for, if those are known.
    bars: [frames, 4] float32, the depth of letterbox bars at the top, bottom, left and right, as fractions of the
        side. The slice leaves them as they are.

    `thumbnail` and `bars` stay on the CPU, and are dropped when the curves come to have another number of frames.
    """

    knots: Tensor
    guide: Tensor | None = None
    tanh: bool = False
    fitted_to: tuple[int, int] | None = None
    shots: int | None = None
    thumbnail: Tensor | None = None
    bars: Tensor | None = None

    def __post_init__(self) -> None:
        shape = list(self.knots.shape)
        if len(shape) != 6 or shape[3] != 3 or shape[5] != 3 or shape[4] < 2 or 0 in shape:
            raise InputError(f"Knots must be [frames, rows, columns, 3, two or more knots, 3], not {shape}.")
        object.__setattr__(self, "knots", self.knots.float())
        if self.guide is not None:
            if self.guide.shape != (shape[0], 3, 4):
                raise InputError(f"The guide must be [{shape[0]}, 3, 4], not {list(self.guide.shape)}.")
            object.__setattr__(self, "guide", self.guide.to(self.knots))
        for name in ("thumbnail", "bars"):
            if (values := getattr(self, name)) is not None and len(values) != shape[0]:
                object.__setattr__(self, name, None)

    @classmethod
    def identity(cls, knots: int = 2) -> "Curves":
        levels = torch.linspace(0, 1, knots, dtype=torch.float32)
        ramps = torch.eye(3, dtype=torch.float32)[:, None, :] * levels[:, None]
        return cls(ramps[None, None, None])

    @classmethod
    def join(cls, parts: Sequence["Curves"]) -> "Curves":
        """The frames of several sets of curves of one kind, in order."""
        each = [part.tensors() for part in parts]
        joined: dict[str, Any] = {name: torch.cat([own[name] for own in each if name in own]) for name in each[0]}
        return replace(parts[0], **joined)

    @classmethod
    def mix(cls, parts: Sequence["Curves"], shares: Sequence[float]) -> "Curves":
        """A weighted mean of sets of curves of one shape."""

        def mean(values: list[Tensor]) -> Tensor:
            return torch.stack([share * value for share, value in zip(shares, values, strict=True)]).sum(0)

        guides = [part.guide for part in parts if part.guide is not None]
        return replace(parts[0], knots=mean([part.knots for part in parts]), guide=mean(guides) if guides else None)

    def __len__(self) -> int:
        return len(self.knots)

    def __getitem__(self, frames: slice | list[int]) -> "Curves":
        return replace(self, **{name: values[frames] for name, values in self.tensors().items()})

    def tensors(self) -> dict[str, Any]:
        """The fields that hold a tensor, by name."""
        return {name: values for name in PER_FRAME if (values := getattr(self, name)) is not None}

    @property
    def is_local(self) -> bool:
        """Whether they have more than one cell, and so can treat a colour differently from place to place."""
        return self.knots.shape[1:3] != (1, 1)

    @property
    def requires_grad(self) -> bool:
        return self.knots.requires_grad or (self.guide is not None and self.guide.requires_grad)

    def suits(self, height: int, width: int) -> bool:
        """False if they are local, and were fitted to a picture that cannot be a reduced copy of one this size."""
        if self.fitted_to is None or not self.is_local:
            return True
        rows, columns = self.fitted_to
        # Editors round each side to a multiple of 16.
        return abs(math.log(rows * width / (columns * height))) <= min(8 / rows + 8 / columns, 0.08)

    def to(self, device: torch.device) -> "Curves":
        return replace(self, knots=self.knots.to(device))

    def averaged(self) -> "Curves":
        """One global grade: the mean over all frames and cells."""
        guide = None if self.guide is None else self.guide.mean(0, keepdim=True)
        return replace(self, knots=self.knots.mean((0, 1, 2), keepdim=True), guide=guide, shots=None)
