"""Rewrites curves that have a guide or tanh as plain sums of nine curves, which can be added to and blended."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..ops.slicing.portable import transform
from ..utils.tensors import channels_first, channels_last

KNOTS, MAX_CELLS = 17, 64


def additive(curves: Curves) -> Curves:
    """The same curves if they are plain. Otherwise their first-order expansion about the grey axis, exact on greys."""
    if curves.guide is None and not curves.tanh:
        return curves
    frames, rows, columns = len(curves), *(min(side, MAX_CELLS) for side in curves.knots.shape[1:3])
    reduced = F.adaptive_avg_pool2d(channels_first(curves.knots.flatten(3)).cpu(), (rows, columns))
    cells = replace(curves, knots=channels_last(reduced).unflatten(3, (3, -1, 3)))
    # A staircase from black to white that raises one channel at a time. Each rise goes to that channel's curves.
    stairs = (torch.arange(3 * KNOTS - 2)[:, None] + torch.tensor([2, 1, 0])) // 3 / (KNOTS - 1)
    results = torch.stack([transform(colour.expand(frames, rows, columns, 3), cells) for colour in stairs], 3)
    rises = results.diff(dim=3).unflatten(3, (-1, 3)).transpose(3, 4)
    knots = F.pad(rises.cumsum(4), (0, 0, 1, 0)) + results[:, :, :, :1, None] / 3
    return replace(curves, knots=knots.to(curves.knots.device), guide=None, tanh=False)


def resampled(knots: Tensor, count: int) -> Tensor:
    """Knots [..., knot, output channel] with another number of knots."""
    lines = F.interpolate(knots.flatten(0, -3).mT, count, mode="linear", align_corners=True)
    found: Tensor = lines.mT.unflatten(0, knots.shape[:-2])
    return found
