"""Scales each kind of change that curves make: brightness, contrast, tint and saturation."""

from dataclasses import replace

import torch
from torch import Tensor

from ..curves import Curves
from ..errors import InputError
from ..ops.slicing.portable import transform
from ..utils.colour import LUMA, luma
from ..utils.precision import full_precision
from ..utils.tensors import to_float
from .additive import additive, resampled

MAX_SHARE = 2.0
HOLD_KNOTS = 8  # the fewest that can follow the fade of a hold
HOLD_FADE = 3  # the exponent with which a hold dies away: an eighth of it is left at middle grey
MIDTONES = (0.2, 0.7, 11)  # the greys that stand in for a picture that is not known


@full_precision()
def adjust_curves(
    curves: Curves,
    brightness: float = 1.0,
    contrast: float = 1.0,
    tint: float = 1.0,
    saturation: float = 1.0,
    hold_black: bool = False,
    hold_white: bool = False,
) -> Curves:
    """Keeps that share of each change: 0 drops it, 1 keeps it and 2 doubles it. The four add up to the whole change.

    Brightness is the change of the picture's mean luma, and contrast the rest of the change of luma. Tint is the
    colour that greys take on, and saturation the rest of the change of colour. The holds keep black and white.
    """
    shares = {"brightness": brightness, "contrast": contrast, "tint": tint, "saturation": saturation}
    for name, share in shares.items():
        if not 0 <= share <= MAX_SHARE:
            raise InputError(f"The share of {name} to keep must be from 0 to {MAX_SHARE:g}, not {share}.")
    if set(shares.values()) == {1} and not (hold_black or hold_white):
        return curves
    curves = additive(curves)
    knots = _scaled(curves, brightness, contrast, tint, saturation)
    return replace(curves, knots=_held(knots, hold_black, hold_white) if hold_black or hold_white else knots)


def _scaled(curves: Curves, brightness: float, contrast: float, tint: float, saturation: float) -> Tensor:
    identity = Curves.identity(curves.knots.shape[4]).knots.to(curves.knots.device)
    weights = identity.new_tensor(LUMA)
    change = curves.knots - identity
    to_luma = weights[:, None].expand(3, 3)
    to_chroma = torch.eye(3, device=identity.device) - to_luma
    knots = identity + change @ (contrast * to_luma + saturation * to_chroma)
    if tint != saturation:
        # The colour of a grey at each level, shared among the three input channels as luma is.
        knots += weights[:, None, None] * (change.sum(3, keepdim=True) @ ((tint - saturation) * to_chroma))
    if brightness != contrast:
        knots += (brightness - contrast) / 3 * _mean_lift(curves).view(-1, 1, 1, 1, 1, 1)
    return knots


def _mean_lift(curves: Curves) -> Tensor:
    """The change of each frame's mean luma, over its visible pixels."""
    device = curves.knots.device
    if curves.thumbnail is None:
        greys = torch.linspace(*MIDTONES, device=device)[:, None].expand(len(curves), -1, 3)
        colours, weights = greys[:, None], torch.ones((), device=device)
        curves = replace(curves, knots=curves.knots.mean((1, 2), keepdim=True))
    else:
        colours, weights = to_float(curves.thumbnail.to(device)).split(3, -1)
    lifts = luma(transform(colours, curves).clamp(0, 1) - colours)
    return (lifts * weights).sum((1, 2, 3)) / weights.expand_as(lifts).sum((1, 2, 3)).clamp(min=1)


def _held(knots: Tensor, black: bool, white: bool) -> Tensor:
    """Each channel's own curve takes out what black or white became. That only steepens it, so no tones reverse."""
    spans = knots.shape[4] - 1
    if spans < HOLD_KNOTS - 1:
        knots = resampled(knots, spans * -(-(HOLD_KNOTS - 1) // spans) + 1)
    levels = torch.linspace(0, 1, knots.shape[4], device=knots.device)[:, None]
    own = torch.eye(3, device=knots.device)[:, None]
    for held, end, level, fade in ((black, 0, 0, 1 - levels), (white, -1, 1, levels)):
        if held:
            became = knots[..., end, :].sum(3).clamp(0, 1)[..., None, None, :]
            knots = torch.addcmul(knots, level - became, own * fade**HOLD_FADE)
    return knots
