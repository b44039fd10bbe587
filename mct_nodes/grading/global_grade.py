"""Reduces local curves to one global grade, which suits any picture."""

import torch
from torch import Tensor

from ..curves import Curves
from ..fitting.least_squares import OVERALL_SAMPLES, overall_curves
from ..ops.slicing.portable import transform
from ..utils.batching import frame_count, item_for
from ..utils.tensors import CPU, checked_image, clamp01, subsample, to_float

MAX_FRAMES = 32


def graded_samples(curves: Curves, image: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """About that many colours from all over the frames, and what the curves make of them: [samples, 3] each."""
    image = checked_image(image)
    frames = frame_count(image, curves)
    chosen = torch.linspace(0, frames - 1, min(frames, MAX_FRAMES)).round().long().tolist()
    side = round((count / len(chosen)) ** 0.5)
    colours, results = [], []
    for frame in chosen:
        pixels = subsample(image[item_for(frame, len(image))], min(side, image.shape[1]), min(side, image.shape[2]))
        colours.append(clamp01(to_float(pixels[..., :3])).cpu())
        results.append(transform(colours[-1], curves[item_for(frame, len(curves))].to(CPU)))
    return torch.cat(colours).view(-1, 3), torch.cat(results).reshape(-1, 3)


def nearest_look(colours: Tensor, results: Tensor) -> Curves:
    # Some overshoot is kept, so that what was clipped to black or white stays so.
    return overall_curves(colours.T, results.T.clamp(-0.03, 1.03), torch.ones(1, len(colours)), stiffness=0.3)


@torch.no_grad()
def global_look(curves: Curves, image: Tensor | None = None) -> Curves:
    """The one grade that comes nearest to the curves on these frames. Without frames, their mean."""
    if curves.knots.shape[:3] == (1, 1, 1) or image is None:
        return curves.averaged()
    return nearest_look(*graded_samples(curves, image, OVERALL_SAMPLES - 1000)).to(curves.knots.device)
