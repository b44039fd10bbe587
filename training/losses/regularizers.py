"""Losses that keep a regraded picture a photograph."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import Curves
from mct_nodes.ops import colour_stats
from mct_nodes.utils.tensors import channels_first, channels_last

from ..teacher.embeddings import SIDE


def lost_structure(source: Tensor, result: Tensor) -> Tensor:
    """0 where every edge keeps its direction and its strength among its neighbours."""
    before, after = (
        torch.stack([grey.diff(dim=1)[:, ::2, ::2], grey.diff(dim=2)[:, ::2, ::2]], 1)
        for grey in (source.mean(3), result.mean(3))
    )
    shared, own, other = F.avg_pool2d(torch.stack([before * after, before**2, after**2]).sum(2), 2) + 2e-4
    return torch.mean(1 - shared * (own * other).rsqrt())


def blotches(source: Tensor, curves: Curves) -> Tensor:
    """How differently neighbouring cells treat one colour, most of all where the picture is flat."""
    rows, columns, _, knots, _ = curves.knots.shape[1:]
    planes = channels_first(source)
    colours = channels_last(F.interpolate(planes, (rows, columns), mode="bilinear", align_corners=True))
    busy = F.adaptive_avg_pool2d(planes.diff(dim=2).abs().mean(1), (rows, columns))
    look_up = colour_stats.hat_basis(colours, knots).flatten(3)[..., None, :]
    table = curves.knots.flatten(3, 4)
    total = source.new_zeros(())
    for axis in (1, 2):
        inner = table.shape[axis] - 2
        steps = table.narrow(axis, 2, inner) - table.narrow(axis, 0, inner)
        change = (look_up.narrow(axis, 1, inner) * steps.mT).sum(-1)
        weight = 0.25 + (-busy.narrow(axis, 1, inner) / 0.02).exp()
        total = total + (change.square().mean(3).add(0.02**2).sqrt().sub(0.02) * weight).mean()
    return total


def amplified_noise(colours: Tensor, curves: Curves) -> Tensor:
    """Slopes so steep, at each cell's own colour, that they would bring out grain and JPEG blocks."""
    knots = curves.knots.shape[4]
    below = (colours.mean(2).unflatten(1, (SIDE, SIDE)) * (knots - 1)).long().clamp(0, knots - 2)
    table = curves.knots[:, 1:, 1:]
    at = below[..., None, None].expand(-1, -1, -1, -1, 1, 3)
    slopes = (table.gather(4, at + 1) - table.gather(4, at)) * (knots - 1)
    return (slopes.square().sum((3, 4, 5)).div(3).add(1e-6).sqrt() - 1.5).relu().square().mean()
