"""What one command does to every picture and clip."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ..curves import Curves
from ..errors import InputError
from ..grading.adjust import adjust_curves
from ..io.images import Photo
from ..ops.slicing import slice_curves
from .plan import Job

# The options of Adjust Curves.
SHARES = ("brightness", "contrast", "tint", "saturation")
HOLDS = ("hold_black", "hold_white")

Report = Callable[[str], None]  # prints one line to stderr, above the progress bar


class Grade(NamedTuple):
    """Curves, and a step after the slice that may change the picture's size, such as pasting in parts of an edit."""

    curves: Curves
    finish: Callable[[Tensor], Tensor]
    like: Photo | None = None  # the photo whose metadata and profile the result takes, if not the input


# Takes [frames, height, width, channels] on the command's device.
CurveMaker = Callable[[Tensor, Job], Curves | Grade]


@dataclass(frozen=True)
class Run:
    arguments: Namespace
    make_curves: CurveMaker
    report: Report

    def graded(self, photo: Photo, job: Job) -> tuple[Tensor, Photo]:
        """The result, in main memory, and the photo to save it like."""
        pixels = photo.pixels.to(self.arguments.device)
        made = self.make_curves(pixels, job)
        if isinstance(made, Grade):
            return made.finish(self._sliced(pixels, self._adjusted(made.curves))).cpu(), made.like or photo
        return self._sliced(pixels, self._adjusted(made)).cpu(), photo

    def curves_for(self, frames: Tensor, job: Job) -> Curves:
        """On the command's device, for small copies of all the frames of a clip."""
        made = self.make_curves(frames.to(self.arguments.device), job)
        if isinstance(made, Grade):
            raise InputError(f"{job.source} is a clip, and the options that paste pixels take only photos.")
        return self._adjusted(made)

    def apply(self, frames: Tensor, curves: Curves) -> Tensor:
        """Some graded frames of a clip, in main memory."""
        return self._sliced(frames.to(self.arguments.device), curves).cpu()

    def _adjusted(self, curves: Curves) -> Curves:
        return adjust_curves(curves, **{name: getattr(self.arguments, name) for name in (*SHARES, *HOLDS)})

    def _sliced(self, pixels: Tensor, curves: Curves) -> Tensor:
        return slice_curves(pixels, curves, self.arguments.strength, part=self.arguments.part)
