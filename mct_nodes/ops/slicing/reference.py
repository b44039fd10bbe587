"""Equations 8 to 10 of the paper, written to be read. Every kernel is tested against this."""

import itertools

import torch
from torch import Tensor

from ...curves import Curves
from ..interpolation import neighbours


def transform(colours: Tensor, curves: Curves) -> Tensor:
    """T, for colours [frames, height, width, 3] from 0 to 1."""
    frames, height, width, _ = colours.shape
    _, rows, columns, _, knots, _ = curves.knots.shape
    if curves.guide is not None:
        guide = curves.guide.to(colours)[:, None, None]
        colours = ((guide[..., :3] * colours[..., None, :]).sum(-1) + guide[..., 3]).clamp(0, 1)
    frame = torch.arange(frames)[:, None, None]
    down = neighbours(torch.linspace(0, 1, height, dtype=colours.dtype)[:, None], rows)
    across = neighbours(torch.linspace(0, 1, width, dtype=colours.dtype), columns)
    total = torch.zeros_like(colours)
    for channel in range(3):  # equation 10
        along = neighbours(colours[..., channel], knots)
        for (row, wy), (column, wx), (knot, wz) in itertools.product(down, across, along):  # equation 9
            total = total + (wy * wx * wz)[..., None] * curves.knots[frame, row, column, channel, knot]
    return (1 + total.tanh()) / 2 if curves.tanh else total


def apply(image: Tensor, curves: Curves, strength: float = 1.0, mask: Tensor | None = None) -> Tensor:
    """The whole slice of finite RGB pictures. What lies outside 0..1 is carried around the curves."""
    inside = image.clamp(0, 1)
    amount = strength if mask is None else strength * mask[..., None]
    change = transform(inside, curves).clamp(0, 1) - inside
    return (inside + amount * change).clamp(0, 1) + (image - inside)
