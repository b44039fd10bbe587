"""Colour matching in closed form. Each step changes nothing where its two sides agree.

A cell's colours are summed up by their moments: the mean of f f' for f = (1, Y, Cb, Cr, mid-tone).
A change to a cell has seven terms: a shift of Y, Cb and Cr; the extra gain of Y, and of colour; the tint that comes
with brightness, in Cb and Cr.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.colour_stats import features_of_knots, hat_basis
from ...utils.colour import to_rgb

CHANGE_TERMS = 7
TONE_FLOOR, COLOUR_FLOOR = 0.03, 0.003  # spreads below these are noise, and are not stretched
FEATURE_NOISE = (0, 0.07, 0.028, 0.028, 0.035)  # colours closer than this are not told apart
MAX_GAIN, MIN_TONE_GAIN = 2.0, 0.25


def tone_curve(given: Tensor, wanted: Tensor, knots: int, stiffness: Tensor) -> Tensor:
    """A smooth curve that takes each given level near its wanted one, and leans towards keeping black and white."""
    basis, identity = hat_basis(given, knots), torch.eye(knots, device=given.device)
    bends, ends = identity.diff(n=2, dim=0), identity[[0, -1]]
    normal = basis.mT @ basis + stiffness[..., None] * (bends.T @ bends) + 0.15 * ends.T @ ends
    change: Tensor = torch.linalg.solve(normal, basis.mT @ (wanted - given)[..., None])[..., 0]
    return change + torch.linspace(0, 1, knots, device=given.device)


def spreads(moments: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean colour, the spread of Y, the tint that comes with Y, and the spread of colour besides that tint."""
    mean = moments[..., 0, 1:4]
    covariance = moments[..., 1:4, 1:4] - mean[..., None] * mean[..., None, :]
    tone_variance = covariance[..., 0, :1] + TONE_FLOOR**2
    tint = covariance[..., 0, 1:] / tone_variance
    colour_variance = covariance.diagonal(0, -2, -1)[..., 1:] - tint.square() * tone_variance
    return mean, tone_variance.sqrt(), tint, (colour_variance.sum(-1, keepdim=True).relu() + COLOUR_FLOOR**2).sqrt()


def change_between(given: Tensor, wanted: Tensor, centre: Tensor) -> Tensor:
    """The change that gives one set of moments the other's, for a cell whose own mean colour is `centre`."""
    (mean, tone, tint, colour), (new_mean, new_tone, new_tint, new_colour) = spreads(given), spreads(wanted)
    tone_gain, colour_gain = (new_tone / tone).clamp(max=MAX_GAIN), (new_colour / colour).clamp(max=MAX_GAIN)
    slopes = torch.cat([tone_gain - 1, colour_gain - 1, new_tint * tone_gain - tint * colour_gain], -1)
    return torch.cat([new_mean - mean + _sloped(centre - mean, slopes), slopes], -1)


def _sloped(away: Tensor, slopes: Tensor) -> Tensor:
    """What a change's gains and tint do to a colour that lies `away` from its centre."""
    tone, colour = away[..., :1], away[..., 1:]
    return torch.cat([tone * slopes[..., :1], colour * slopes[..., 1:2] + tone * slopes[..., 2:]], -1)


def blend(moments: Tensor, changes: Tensor, windows: Tensor) -> Tensor:
    """For each window of weights over the cells, the linear map [5, 3] of features that best makes their changes.

    This is what keeps edges clean. Where a window holds sky and land, the map tells them apart by their colours.
    """
    slopes = changes[..., None, 3:]
    offset = changes[..., None, :3] - _sloped(moments[..., :1, 1:4], slopes)
    maps = torch.cat([offset, _sloped(torch.eye(4, 3, device=changes.device), slopes)], -2)
    moments = moments + moments.new_tensor(FEATURE_NOISE).square().diag()
    sums = (windows @ torch.cat([moments, moments @ maps], -1).flatten(2)).unflatten(2, (5, 8))
    best: Tensor = torch.linalg.solve(sums[..., :5], sums[..., 5:])
    # Brightness must keep rising: it has no mid-tone term, and a floor under its gain. Its mean is kept.
    excess = torch.stack([(best[..., 1, 0] + 1 - MIN_TONE_GAIN).clamp(max=0), best[..., 4, 0]], -1)
    made_up = (excess * sums[..., 0, [1, 4]]).sum(-1) / sums[..., 0, 0]
    none = torch.zeros_like(made_up)
    return best + F.pad(torch.stack([made_up, -excess[..., 0], none, none, -excess[..., 1]], -1)[..., None], (0, 2))


def as_knots(tones: Tensor, maps: Tensor, colourfulness: Tensor) -> Tensor:
    """The knots for a tone curve [frames, knots], then maps [frames, rows, columns, 5, 3], then a gain on colour."""
    maps = maps + torch.eye(5, device=tones.device)[:, 1:4]
    maps = to_rgb(maps * F.pad(colourfulness.expand(-1, 2), (1, 0), value=1)[:, None, None, None])
    return torch.unflatten(torch.einsum("bkf,brcfo->brcko", features_of_knots(tones), maps), 3, (3, -1))
