"""Reduces local curves to one global grade, which suits any picture."""

import torch
from torch import Tensor

from .chunks import frame_count
from .curves import Curves
from .fitting.solve import OVERALL_SAMPLES, overall_curves
from .slicing.portable import transform
from .tensors import checked_image, to_float, unit

MAX_FRAMES = 32


def _picked(image: Tensor, count: int) -> Tensor:
    """Evenly spread pixels, as float RGB on the CPU. Averages would lack the picture's extreme colours."""
    rows, columns = (
        torch.linspace(0, side - 1, min(count, side), device=image.device).round().long() for side in image.shape[1:3]
    )
    return unit(to_float(image[:, rows[:, None], columns, :3])).cpu()


def graded_samples(curves: Curves, image: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """About that many colours from all over the frames, and what the curves make of them: [samples, 3] each."""
    image = checked_image(image)
    frames = frame_count(image, curves)
    chosen = torch.linspace(0, frames - 1, min(frames, MAX_FRAMES)).round().long().tolist()
    side = round((count / len(chosen)) ** 0.5)
    colours, results = [], []
    for frame in chosen:
        colours.append(_picked(image[min(frame, len(image) - 1), None], side))
        results.append(transform(colours[-1], curves[[min(frame, len(curves) - 1)]].to(colours[-1].device)))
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
