"""Reduces local curves to one global grade, which suits any picture."""

from dataclasses import replace

import torch
from torch import Tensor

from ..curves import Curves
from ..fitting.least_squares import overall_curves
from ..ops.slicing.portable import transform
from ..utils.batching import frame_count, item_for
from ..utils.precision import full_precision
from ..utils.tensors import CPU, checked_image, clamp01, subsample, to_float
from .extrapolation import bounded, hue_preserving, lattice, support

MAX_FRAMES = 32
LOOK_SAMPLES = 6000
OVERSHOOT = 0.03  # kept past black and white, so that what was clipped stays so
STIFFNESS = 3.0
PROBES = 1024
# Total weights of the colours that hold a look within bounds, where the picture's own samples weigh 1.
UNSEEN_WEIGHT, SKIN_WEIGHT = 0.3, 0.1
PROJECTIONS = 3
# Skin from dark to pale: the ratios of green and blue to red, and the range of red.
SKIN_HUES = ((1, 0.62, 0.45), (1, 0.72, 0.55), (1, 0.72, 0.66), (1, 0.83, 0.73))
SKIN_LEVELS = (0.2, 0.95, 25)


@full_precision()
@torch.no_grad()
def global_look(curves: Curves, image: Tensor | None = None) -> Curves:
    """The one grade that comes nearest to the curves on these frames, and is safe on the colours that they lack.

    Without frames, the curves' thumbnail stands in. Curves that have none give their mean.
    """
    image = curves.thumbnail if image is None else image
    if curves.knots.shape[:3] == (1, 1, 1):
        return curves
    if image is None:
        return curves.averaged()
    look = nearest_look(*graded_samples(curves, image, LOOK_SAMPLES)).to(curves.knots.device)
    return look if curves.bars is None else replace(look, bars=curves.bars.amin(0, keepdim=True))


def graded_samples(curves: Curves, image: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """About that many visible colours from all over the frames, and what the curves make of them: [samples, 3] each."""
    image = checked_image(image)
    frames = frame_count(image, curves)
    chosen = torch.linspace(0, frames - 1, min(frames, MAX_FRAMES)).round().long().tolist()
    rows, columns = (min(round((count / len(chosen)) ** 0.5), side) for side in image.shape[1:3])
    pixels = torch.cat([to_float(subsample(image[item_for(frame, len(image))], rows, columns)) for frame in chosen])
    pixels = clamp01(pixels).cpu()
    results = transform(pixels[..., :3], curves[[min(frame, len(curves) - 1) for frame in chosen]].to(CPU))
    visible = (pixels[..., 3:] > 0).all(-1)
    if not visible.any():
        return lattice(2), lattice(2)
    return pixels[visible][:, :3], results[visible]


def nearest_look(colours: Tensor, results: Tensor) -> Curves:
    """Least squares with bounds on unseen colours and on skin, by alternating projections."""
    skin = (torch.linspace(*SKIN_LEVELS)[:, None, None] * torch.tensor(SKIN_HUES)).view(-1, 3)
    # Sobol points, since a lattice would leave the knots between its levels free.
    spread = torch.quasirandom.SobolEngine(3).draw(PROBES)
    probes = torch.cat([spread, skin])
    unseen = (1 - support(colours, spread)).flatten().square() * UNSEEN_WEIGHT / PROBES
    holds = torch.cat([unseen, torch.full((len(skin),), SKIN_WEIGHT / len(skin))])
    centres = hue_preserving(colours, results, probes)
    sources, results = torch.cat([colours, probes]).T, results.clamp(-OVERSHOOT, 1 + OVERSHOOT)

    def fitted(targets: Tensor, held: Tensor) -> Curves:
        weights = torch.cat([torch.full((len(colours),), 1 / len(colours)), holds * held])
        return overall_curves(sources, torch.cat([results, targets]).T, weights[None], STIFFNESS)

    held = torch.zeros(len(probes), dtype=torch.bool)
    look = fitted(centres, held)
    for _ in range(PROJECTIONS):
        found = transform(probes[None, None], look)[0, 0]
        targets = bounded(found, centres)
        held |= (targets != found).any(1)
        look = fitted(targets, held)
    return look
