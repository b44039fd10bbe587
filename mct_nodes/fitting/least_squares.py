"""One global grade by penalised least squares, which applies because the slice is linear in the knots.

The penalties favour straight lines, and changing each channel by its own value. That extends the curves sensibly to
colours that the picture lacks.
"""

import functools

import torch
from torch import Tensor

from ..curves import Curves
from ..ops.interpolation import hat_basis

KNOTS = 33
OVERALL_SAMPLES = 12_000
# Penalties beside the mean squared error, for a channel's own curve and for the two that cross into it.
BEND_COSTS, SLOPE_COSTS = (1e-4, 1e-3), (1e-6, 3e-5)


def overall_curves(
    source: Tensor, target: Tensor, weights: Tensor, stiffness: float = 1.0, knots: int = KNOTS
) -> Curves:
    """One cell, from planes [3, ...] and weights [1, ...]."""
    source, target, weights = (samples(planes, OVERALL_SAMPLES) for planes in (source, target, weights))
    change = solve_change(normal_equations(curve_basis(source, knots), target - source, weights), stiffness)
    return Curves((identity_table(knots) + change).view(1, 1, 1, 3, knots, 3))


def samples(planes: Tensor, count: int) -> Tensor:
    """About that many evenly spread pixels, as [pixels, channels]."""
    return planes.flatten(1)[:, :: planes[0].numel() // count | 1].T  # an odd step does not line up in columns


def curve_basis(colours: Tensor, knots: int) -> Tensor:
    """[pixels, 3 * knots]. Its product with a table, [3 * knots, 3], is the colours through the table's curves."""
    return hat_basis(colours, knots).flatten(1)


def identity_table(knots: int) -> Tensor:
    ramp = torch.linspace(0, 1, knots, dtype=torch.float32, device="cpu")[:, None]
    table: Tensor = torch.block_diag(ramp, ramp, ramp)
    return table


def through_table(planes: Tensor, table: Tensor) -> Tensor:
    """Planes from 0 to 1 through a table's curves, unclamped."""
    knots = len(table) // 3
    position = planes.flatten(1).T * (knots - 1)
    below = position.floor().clamp_(0, knots - 2)
    share, index = position - below, (below + position.new_tensor([0, knots, 2 * knots])).int()
    found = torch.nn.functional.embedding_bag(
        torch.cat([index, index + 1], 1),
        table.contiguous(),
        mode="sum",
        per_sample_weights=torch.cat([1 - share, share], 1),
    )
    return found.T.reshape(planes.shape).contiguous()


def normal_equations(basis: Tensor, change: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of products among the basis and the wanted change, which makes the last three columns."""
    weights = weights + 1e-12
    columns = torch.cat([basis, change], 1).double().mul_((weights / weights.sum()).sqrt())
    return columns.T @ columns


def solve_change(products: Tensor, stiffness: float) -> Tensor:
    """The table to add to the identity's."""
    system = products[:-3, :-3] + stiffness * _penalties(len(products) // 3 - 1)
    system.diagonal(0, 1, 2).add_(1e-9)
    each: Tensor = torch.linalg.solve(system, products[-3:, :-3, None])
    return each[..., 0].T.float()


@functools.cache
@torch.inference_mode(False)
def _penalties(knots: int) -> Tensor:
    """[output channel, 3 * knots, 3 * knots]. They mean the same for any number of knots."""
    unit, channels = (torch.eye(size, dtype=torch.float64, device="cpu") for size in (knots, 3))
    bends, slopes = unit.diff(n=2, dim=0) * (knots - 1) / (KNOTS - 1), unit.diff(dim=0)
    costs = unit.new_zeros(())
    for (own, crossing), steps in ((BEND_COSTS, bends), (SLOPE_COSTS, slopes)):
        costs = costs + (crossing + (own - crossing) * channels)[..., None, None] * (steps.T @ steps) * knots
    return torch.einsum("pr,qpkl->qpkrl", channels, costs).reshape(3, 3 * knots, -1)
