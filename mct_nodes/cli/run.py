"""What one command does to every picture and clip."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from ..curves import Curves
from ..ops.slicing import slice_curves
from .plan import Job

Report = Callable[[str], None]  # prints one line to stderr, above the progress bar
CurveMaker = Callable[[Tensor, Job], Curves]  # takes [frames, height, width, channels] on the command's device


@dataclass(frozen=True)
class Run:
    arguments: Namespace
    make_curves: CurveMaker
    report: Report

    def curves_for(self, pixels: Tensor, job: Job) -> Curves:
        """On the command's device, for a photo or for small copies of all the frames of a clip."""
        return self.make_curves(pixels.to(self.arguments.device), job)

    def apply(self, pixels: Tensor, curves: Curves) -> Tensor:
        """The graded pixels, in main memory."""
        options = self.arguments
        return slice_curves(pixels.to(options.device), curves, options.strength, part=options.part).cpu()
