"""Keeps only the brightness or only the colour of a change, as the Luminosity and Color blend modes do."""

from dataclasses import replace

import torch
from torch import Tensor

from ...curves import Curves
from ...errors import InputError
from ...utils.colour import luma
from ...utils.tensors import clamp01, kept_where, to_float
from .portable import bands

WHOLE, BRIGHTNESS = "all", "brightness"
PARTS = (WHOLE, BRIGHTNESS, "colour")


def check_part(part: str) -> None:
    if part not in PARTS:
        raise InputError(f"The part to apply must be one of {', '.join(PARTS)}, not {part!r}.")


def part_of_curves(curves: Curves, part: str) -> Curves | None:
    """Curves that make only that part of the change. None if a guide or tanh stands in the way."""
    if part == WHOLE:
        return curves
    if curves.guide is not None or curves.tanh:
        return None
    device = curves.knots.device
    ramp = torch.linspace(0, 1, curves.knots.shape[4], device=device)
    identity = torch.eye(3, device=device)[:, None] * ramp[:, None]
    return replace(curves, knots=identity + _kept(curves.knots - identity, part))


def keep_part(image: Tensor, graded: Tensor, part: str) -> None:
    """Takes the other part back out of `graded`, a band of rows at a time."""
    for rows in bands(image, image[:, 0].numel()):
        band = slice(None), rows, slice(None), slice(3)
        original = to_float(image[band])
        inside = clamp01(original)
        change = _kept((to_float(graded[band]) - original).nan_to_num(0), part)
        graded[band] = kept_where(change == 0, image[band], (inside + change).clamp(0, 1) + (original - inside))


def _kept(change: Tensor, part: str) -> Tensor:
    brightness = luma(change)
    return brightness.expand_as(change) if part == BRIGHTNESS else change - brightness
