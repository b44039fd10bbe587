"""Bounds on what a look may do to colours that its picture lacked.

A fit is free wherever it has no samples, and can turn skin red or a sky purple there. So such colours are held near
a hue-preserving model of the same look: one tone curve, one saturation, and the tint that the look gives to greys.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.interpolation import hat_basis
from ..utils.colour import luma, to_rgb, to_ycc

TONE_BINS, TINT_KNOTS = 32, 5
NEUTRAL_SIGMA = 0.08  # chroma; only colours about this near to grey tell the tint
TINT_RIDGE, SATURATION_RIDGE = 2e-3, 2e-4
MAX_SATURATION, MAX_CHROMA_GAIN = 1.15, 2.5
FLARE = 0.05  # added to both sides of a ratio of lumas, which keeps it finite at black
LUMA_TOLERANCE, CHROMA_TOLERANCE = 0.04, 0.03  # how far a result may lie from the model's
SHADOW = 0.3  # the luma below which the tolerances shrink in proportion
SUPPORT_SIDE = 9
LEAST_SHARE = 0.002  # of the samples; a lattice point with this many is half supported


def lattice(side: int) -> Tensor:
    """[side ** 3, 3] colours, with red running fastest."""
    steps = torch.linspace(0, 1, side)
    return torch.cartesian_prod(steps, steps, steps).flip(1)


def splat(colours: Tensor, values: Tensor, side: int) -> Tensor:
    """Trilinear splatting of values [samples, n] to a table [blue, green, red, n], divided by the sample count."""
    red, green, blue = hat_basis(colours, side).unbind(1)
    weighted = (red[:, :, None] * values[:, None]).flatten(1)
    sums: Tensor = (blue[:, :, None] * green[:, None]).flatten(1).T @ weighted
    return sums.view(side, side, side, -1) / len(colours)


def look_up(table: Tensor, colours: Tensor) -> Tensor:
    """Trilinear interpolation in a table [blue, green, red, n] at colours [..., 3]."""
    places = colours.reshape(1, 1, 1, -1, 3).clamp(0, 1) * 2 - 1
    found = F.grid_sample(table.movedim(-1, 0)[None], places, align_corners=True)
    return found.flatten(2)[0].T.reshape(*colours.shape[:-1], -1)


def support(colours: Tensor, queries: Tensor) -> Tensor:
    """For each query, from 0 if the samples have no such colour to 1 if they have many: [queries, 1]."""
    shares = splat(colours, torch.ones(len(colours), 1), SUPPORT_SIDE)
    return look_up(shares / (shares + LEAST_SHARE), queries)


def hue_preserving(colours: Tensor, results: Tensor, queries: Tensor) -> Tensor:
    """What the model, fitted to `colours` and their `results`, makes of `queries`. All are [samples, 3]."""
    given, wanted, asked = to_ycc(colours), to_ycc(results.clamp(0, 1)), to_ycc(queries)
    levels, tones = _tone_curve(given[:, 0], wanted[:, 0])

    def toned(ycc: Tensor) -> tuple[Tensor, Tensor]:
        tone = torch.from_numpy(np.interp(ycc[:, :1].numpy(), levels, tones)).float()
        return tone, ycc[:, 1:] * ((tone + FLARE) / (ycc[:, :1] + FLARE)).clamp(max=MAX_CHROMA_GAIN)

    _, chroma = toned(given)
    # A ratio of spreads, since a regression would take a change of hue for a loss of saturation.
    after, before = (values.var(0, correction=0).sum() + SATURATION_RIDGE for values in (wanted[:, 1:], chroma))
    saturation = (after / before).sqrt()

    neutral = (-(given[:, 1:] / NEUTRAL_SIGMA).square().sum(1, keepdim=True)).exp()
    weights = hat_basis(given[:, 0].clamp(0, 1), TINT_KNOTS) * neutral / len(given)
    tints = weights.T @ (wanted[:, 1:] - saturation * chroma) / (weights.sum(0)[:, None] + TINT_RIDGE)

    tone, chroma = toned(asked)
    tint = hat_basis(asked[:, 0].clamp(0, 1), TINT_KNOTS) @ tints
    return to_rgb(torch.cat([tone, saturation.clamp(max=MAX_SATURATION) * chroma + tint], 1)).clamp(0, 1)


def bounded(results: Tensor, centres: Tensor) -> Tensor:
    """The nearest colours that are within the tolerances of `centres`. Overshoot past black or white is kept."""
    scale = ((luma(centres) + FLARE) / (SHADOW + FLARE)).clamp(max=1)
    brightness, chroma = (to_ycc(results.clamp(0, 1) - centres) / scale).split([1, 2], 1)
    too_colourful = chroma * (1 - CHROMA_TOLERANCE / chroma.norm(dim=1, keepdim=True).clamp(min=CHROMA_TOLERANCE))
    excess = torch.cat([F.softshrink(brightness, LUMA_TOLERANCE), too_colourful], 1) * scale
    return torch.where(excess.any(1, keepdim=True), results.clamp(0, 1) - to_rgb(excess), results)


def _tone_curve(lumas: Tensor, results: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """A rising curve through the means of equal-count bins, extended so that it clips at neither end."""
    pairs = torch.stack([lumas, results])[:, lumas.argsort()]
    levels, tones = torch.stack([part.mean(1) for part in pairs.tensor_split(min(TONE_BINS, len(lumas)), 1)]).T.numpy()
    tones = (np.maximum.accumulate(tones) + np.minimum.accumulate(tones[::-1])[::-1]) / 2
    black, white = max(0, tones[0] - levels[0]), min(1, (tones[-1] + FLARE) / (levels[-1] + FLARE))
    return np.r_[0, levels, 1], np.r_[black, tones, max(white, tones[-1])]
