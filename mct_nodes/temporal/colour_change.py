"""A small global change of colour, as 18 numbers that add up when changes follow one another.

They weigh six velocity fields on each channel's value x: a constant (offset), x (gain), x log x (gamma), an S-curve
(contrast), and the differences to the other two channels (saturation and hue). The change is the flow of their sum for
unit time, so its negative is its inverse.
"""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from .flow import Matches, weighted_mean

TERMS = 6
SIZE = 3 * TERMS
KNOTS = 33
# Prior standard deviations of offset, gain, gamma and contrast: what the channels share, and each channel's own.
SHARED_STD = (0.02, 0.08, 0.12, 0.1)
CHANNEL_STD = (0.005, 0.05, 0.02, 0.01)
SATURATION_STD, CROSS_STD = 0.05, 0.005
VIGNETTE_STD = 0.1  # of the log gain at the middle of a side
REWEIGHTINGS = 3
NOISE_FLOOR = 0.0012  # a third of an 8-bit level: a smooth sky must not seem to fix every term exactly
OUTLIER = 1.4  # in median residuals: the scale of the Geman-McClure weights
CELLS_PER_SAMPLE = 3.0  # neighbouring cells err together, so this many count as one measurement
NEAR_WHITE = 0.025
STEP_SCALE, TAIL = 0.02, 0.5  # Student's t: the usual step as a share of the prior, and the weight of a step's own size


class Estimate(NamedTuple):
    change: Tensor  # [pairs, SIZE]: from the earlier frame's colours to the later one's
    covariance: Tensor  # [pairs, SIZE, SIZE]


def velocities(colours: Tensor) -> Tensor:
    """[pairs, 3, TERMS, cells] for colours [pairs, 3, cells]."""
    return torch.stack([*_tone_terms(colours), colours.roll(1, 1) - colours, colours.roll(2, 1) - colours], 2)


def effect(changes: Tensor, fields: Tensor) -> Tensor:
    """How far the changes move the colours that `fields` are the velocities of: [pairs, 3, cells]."""
    return (changes.view(-1, 3, 1, TERMS) @ fields)[:, :, 0]


def estimate(matches: Matches, prior: Estimate | None = None) -> tuple[Estimate, Tensor]:
    """The posterior, by iteratively reweighted least squares, and the colour differences that it leaves.

    Without a prior it takes Student's t around no change, which keeps noise small and still follows a jump.
    The fields are taken midway between the two colours. Taken at either, noise would read as a loss of contrast.
    A vignette darkens what moves outwards, which would read as drift too, so it is fitted and set aside.
    """
    fields = velocities((matches.before + matches.after) / 2)
    difference = matches.after - matches.before
    columns = torch.cat([fields, difference[:, :, None], (matches.after * matches.outward)[:, :, None]], 2)
    # A clipped channel does not show how far it moved.
    trust = matches.trust * ((1 - torch.maximum(matches.before, matches.after)) / NEAR_WHITE).clamp_(0.01, 1)
    if prior is None:
        prior_precision, pull, residual = _drift_precision().expand(len(fields), -1, -1), torch.zeros(()), difference
    else:
        prior_precision = torch.linalg.inv(prior.covariance)
        pull, residual = prior_precision @ prior.change[..., None], difference - effect(prior.change, fields)
    for _ in range(REWEIGHTINGS):
        misfit = residual.square().mean(1, keepdim=True)
        # A weighted geometric mean, which is near the median and needs no sort.
        variance = weighted_mean((misfit + NOISE_FLOOR**2).log(), matches.trust).exp()
        weights = trust / ((1 + misfit / (OUTLIER**2 * variance)).square() * variance * CELLS_PER_SAMPLE)
        moments = (columns * weights[:, :, None]) @ columns.mT
        # The Schur complement regresses the vignette out.
        on_vignette = moments[:, :, -1:] / (moments[:, :, -1:, -1:] + VIGNETTE_STD**-2)
        moments = moments - moments[..., -1:] * on_vignette
        precision = prior_precision.clone()
        blocks = precision.view(-1, 3, TERMS, 3, TERMS).diagonal(0, 1, 3)
        blocks += moments[:, :, :TERMS, :TERMS].movedim(1, -1)
        change = torch.linalg.solve(precision, pull + moments[:, :, :TERMS, TERMS].reshape(-1, SIZE, 1))
        factors = F.pad(-change.view(-1, 3, 1, TERMS), (0, 1), value=1)
        vignette = (factors * on_vignette[..., :-1]).sum(3, keepdim=True)
        residual = (torch.cat([factors, -vignette], 3) @ columns)[:, :, 0]
        if prior is None:
            prior_precision = _drift_precision() / (STEP_SCALE**2 + TAIL * change.mT @ _drift_precision() @ change)
    return Estimate(change[..., 0], torch.linalg.inv(precision)), residual


def as_curves(changes: Tensor) -> Curves:
    """Global curves for each frame: the tone terms by the midpoint rule, then the matrix of the cross terms."""
    tone, cross = changes.view(-1, 3, TERMS).split((4, 2), 2)

    def speed(levels: Tensor) -> Tensor:
        return torch.matmul(torch.stack(_tone_terms(levels.clamp(0, 1)), 3), tone[..., None])[..., 0]

    levels = torch.linspace(0, 1, KNOTS).expand(len(changes), 3, -1)
    for _ in range(2):
        levels = levels + speed(levels + speed(levels) / 4) / 2
    eye = torch.eye(3)
    mixing = cross[..., :1] * (eye.roll(1, 0) - eye) + cross[..., 1:] * (eye.roll(2, 0) - eye)
    matrix = torch.linalg.matrix_exp(mixing)
    return Curves((levels.cummax(2).values[..., None] * matrix.mT[:, :, None])[:, None, None])


def _tone_terms(x: Tensor) -> list[Tensor]:
    return [torch.ones_like(x), x, x * (x + 1e-6).log(), x * (1 - x) * (2 * x - 1)]


@functools.cache
@torch.inference_mode(False)
def _drift_precision() -> Tensor:
    shared = torch.tensor([*SHARED_STD, 0, 0]).square().diag()
    shared[4:, 4:] = SATURATION_STD**2
    own = torch.tensor([*CHANNEL_STD, CROSS_STD, CROSS_STD]).square().diag()
    return (torch.kron(torch.ones(3, 3), shared) + torch.kron(torch.eye(3), own)).inverse()
