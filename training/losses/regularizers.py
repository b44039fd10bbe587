"""Penalties on what makes a regraded picture look processed. Pictures are [pictures, height, width, 3]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import Curves
from mct_nodes.ops.interpolation import hat_basis, split
from mct_nodes.utils.tensors import channels_first, channels_last

GRADIENT_FLOOR = 2e-4  # a squared gradient, below which an edge is noise
BLOTCH_SOFTNESS = 0.02  # the epsilon of a Charbonnier penalty
FLAT_STEP = 0.02  # the step between pixels at which a flat area's extra weight has fallen to 1 / e
MAX_SLOPE = 1.5
MIN_DETAIL = 0.2  # the share of a texture's contrast that each channel must keep


def lost_structure(source: Tensor, result: Tensor) -> Tensor:
    """1 less the local correlation of the two pictures' gradients: 0 for any gain, 2 for a negative."""
    before, after = (
        torch.stack([grey.diff(dim=1)[:, ::2, ::2], grey.diff(dim=2)[:, ::2, ::2]], 1)
        for grey in (source.mean(3), result.mean(3))
    )
    shared, own, other = F.avg_pool2d(torch.stack([before * after, before**2, after**2]).sum(2), 2) + GRADIENT_FLOOR
    return torch.mean(1 - shared * (own * other).rsqrt())


def flattened_detail(source: Tensor, result: Tensor) -> Tensor:
    """A hinge loss on each channel's local gain. A Gram loss towards dark scenes turns texture into flat stains."""
    before, after = (channels_first(each.diff(dim=2)) for each in (source.mean(3, keepdim=True), result))
    shared, own = F.avg_pool2d(before * after, 4), F.avg_pool2d(before**2, 4)
    return torch.mean((MIN_DETAIL * own - shared).relu() / (own + GRADIENT_FLOOR))


def blotches(source: Tensor, curves: Curves) -> Tensor:
    """How differently the cells on either side treat each cell's colour, weighted towards flat areas."""
    rows, columns, _, knots, _ = curves.knots.shape[1:]
    planes = channels_first(source)
    colours = channels_last(F.interpolate(planes, (rows, columns), mode="bilinear", align_corners=True))
    detail = F.adaptive_avg_pool2d(planes.diff(dim=2).abs().mean(1), (rows, columns))
    look_up = hat_basis(colours, knots).flatten(3)[..., None, :]
    table = curves.knots.flatten(3, 4)
    total = source.new_zeros(())
    for axis in (1, 2):
        inner = table.shape[axis] - 2
        steps = table.narrow(axis, 2, inner) - table.narrow(axis, 0, inner)
        change = (look_up.narrow(axis, 1, inner) * steps.mT).sum(-1)
        weight = 0.25 + (-detail.narrow(axis, 1, inner) / FLAT_STEP).exp()
        total = total + (((change.square().mean(3) + BLOTCH_SOFTNESS**2).sqrt() - BLOTCH_SOFTNESS) * weight).mean()
    return total


def amplified_noise(colours: Tensor, curves: Curves) -> Tensor:
    """The squared excess over MAX_SLOPE, which brings out grain and JPEG blocks, at each cell's mean colour.

    `colours` are [pictures, cells, samples, 3], for a grid with one row and column fewer than the curves'.
    """
    table = curves.knots[:, 1:, 1:]
    knots = table.shape[4]
    below, _ = split(colours.mean(2).unflatten(1, table.shape[1:3]), knots)
    at = below[..., None, None].expand(-1, -1, -1, -1, 1, 3)
    slopes = (table.gather(4, at + 1) - table.gather(4, at)) * (knots - 1)
    return (slopes.square().sum((3, 4, 5)).div(3).add(1e-6).sqrt() - MAX_SLOPE).relu().square().mean()
