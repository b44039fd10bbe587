"""Least squares for curves. The slice is linear in the knots, so the best ones solve a linear system.

They are a sum of two changes to the identity: nine finely shaped curves for the whole picture, and for each cell a
linear map of a few colour features, which varies smoothly over the grid. The nine lean towards straight lines and
towards changing each channel by its own value, which extends them sensibly to colours that the picture lacks.
"""

import itertools

import torch
from torch import Tensor

from ..curves import Curves
from ..ops.colour_stats import FEATURES, features, features_of_knots, hat_basis
from ..ops.filters import Size, size_of
from ..ops.slicing.lattice import positions
from ..ops.slicing.portable import transform

KNOTS = 33
OVERALL_SAMPLES = 12_000
# Costs beside the mean squared error, for a channel's own curve and for the two that cross into it.
BEND_COSTS, SLOPE_COSTS = (1e-4, 1e-3), (1e-6, 3e-5)
# The cost of varying between cells: for the change to a dark grey, then for each feature's part in the change.
PIVOT, FEATURE_COSTS = (1, 0.3, 0, 0, 0.2), (1.0, 0.1, 0.01, 0.01, 0.01)
HOLE_COSTS = (1.0, 5, 5, 5, 5)
LEAK = 0.3  # lets local changes fade over about a picture's width where nothing holds them


def overall_curves(source: Tensor, target: Tensor, weights: Tensor, stiffness: float = 1.0) -> Curves:
    """One cell, from planes [3, ...] and weights [1, ...]."""
    some = slice(None, None, weights.numel() // OVERALL_SAMPLES | 1)  # odd, so as not to line up in columns
    source, target, weights = (planes.flatten(1)[:, some].T for planes in (source, target, weights))
    columns = torch.cat([hat_basis(source, KNOTS).flatten(1), target - source], 1).double()
    weights = weights.double() + 1e-12
    return _with_identity(_best_curves(columns.T @ (columns * (weights / weights.sum())), stiffness))


def local_curves(
    source: Tensor, target: Tensor, weights: Tensor, grid: Size, smoothness: float, stiffness: float
) -> Curves:
    """`smoothness` is about the share of the picture's area over which the local change hardly varies."""
    if grid[1] > grid[0]:  # the work grows with the cube of a row's length
        return Curves(
            local_curves(source.mT, target.mT, weights.mT, grid[::-1], smoothness, stiffness).knots.transpose(1, 2)
        )
    within_tiles, with_overall, overall = _normal_equations(source, target, weights, grid)
    # Across a hole only the offset may vary freely. Gains there would follow whatever few colours lie on its rim.
    filled = within_tiles[..., ::FEATURES, ::FEATURES].sum((2, 3), keepdim=True)
    empty = filled < 0.02 * filled.mean()
    everywhere, in_holes = (_tile_costs(grid, costs) for costs in (FEATURE_COSTS, HOLE_COSTS))
    within_tiles = within_tiles + smoothness * torch.where(empty, in_holes, everywhere)

    # Block Cholesky: each row of cells is eliminated in turn, which leaves the equations of the overall curves.
    length = grid[1] * FEATURES
    eliminated = []
    own, beside = within_tiles.new_zeros(length, length), with_overall[0]
    for row in range(grid[0]):
        band = _band(within_tiles[row]) if row < grid[0] - 1 else own.new_zeros(2 * length, 2 * length)
        factor = torch.linalg.cholesky(own + band[:length, :length])
        onward = torch.linalg.solve_triangular(factor, torch.cat([band[:length, length:], beside], 1), upper=False)
        taken = onward.T @ onward
        own = band[length:, length:] - taken[:length, :length]
        beside = with_overall[min(row + 1, grid[0] - 1)] - taken[:length, length:]
        overall = overall - taken[length:, length:]
        eliminated.append((factor, onward))

    shared = _best_curves(overall, stiffness)
    maps = [shared.new_zeros(length, 3)]
    for factor, onward in reversed(eliminated):
        known = onward[:, -3:] - onward[:, :-3] @ torch.cat([maps[-1], shared])
        maps.append(torch.linalg.solve_triangular(factor.T, known, upper=True))
    local = features_of_knots(torch.linspace(0, 1, KNOTS)) @ torch.stack(maps[:0:-1]).float().view(*grid, FEATURES, 3)
    return _with_identity(local + shared.float())


def regraded(source: Tensor, curves: Curves) -> Tensor:
    """Planes through the curves, unclamped."""
    return transform(source.movedim(0, -1)[None], curves)[0].movedim(-1, 0).contiguous()


def _normal_equations(source: Tensor, target: Tensor, weights: Tensor, grid: Size) -> tuple[Tensor, Tensor, Tensor]:
    """Sums of products over each tile, the pixels between four cells. The wanted change rides as three last columns.

    Returns those of each tile's four maps with each other, of each row of cells with the overall curves, and of the
    overall curves with each other.
    """
    (rows, down), (columns, across) = (
        _tiles(pixels, cells) for pixels, cells in zip(size_of(source), grid, strict=True)
    )
    pixels = torch.cat([source, target - source, (weights / weights.numel()).sqrt()]).movedim(0, -1).double()
    within_tiles, with_overall = [], pixels.new_zeros(*grid, FEATURES, 3 * KNOTS + 3)
    overall = pixels.new_zeros(3 * KNOTS + 3, 3 * KNOTS + 3)
    for row in range(grid[0] - 1):  # a row at a time stays in the cache
        colours, change, root = pixels[rows[row, :, None], columns[:, None]].flatten(1, 2).split(3, -1)
        corners = (down[row, None, :, None, :, None] * across[:, None, :, None, :]).flatten(3).flatten(1, 2)
        root = root * corners.sum(2, keepdim=True)
        local = (corners[..., None] * (features(colours) * root)[:, :, None]).flatten(2)
        shared = torch.cat([hat_basis(colours, KNOTS).flatten(2), change], 2).mul_(root)
        within_tiles.append(local.mT @ local)
        mixed = (local.mT @ shared).unflatten(1, (2, 2, FEATURES)).transpose(0, 1)
        with_overall[row : row + 2, :-1] += mixed[:, :, 0]
        with_overall[row : row + 2, 1:] += mixed[:, :, 1]
        overall.addmm_(shared.flatten(0, 1).T, shared.flatten(0, 1))
    return torch.stack(within_tiles), with_overall.flatten(1, 2), overall


def _tiles(pixels: int, cells: int) -> tuple[Tensor, Tensor]:
    """Along one side: each tile's pixels, and their weights for its two cells. Short tiles are padded with weight 0."""
    before, share = map(torch.from_numpy, positions(pixels, cells))
    counts = before.bincount(minlength=cells - 1)
    steps = torch.arange(int(counts.max()))
    members = ((counts.cumsum(0) - counts)[:, None] + steps).clamp(max=pixels - 1)
    return members, torch.stack([1 - share, share], 1).double()[members] * (steps < counts[:, None])[..., None]


def _band(tiles: Tensor) -> Tensor:
    """The equations of a row of tiles as one matrix, over the cells above it and then those below."""
    count = len(tiles)
    tiles = tiles.view(count, 2, 2, FEATURES, 2, 2, FEATURES).movedim(0, -1)
    band = tiles.new_zeros(2, count + 1, FEATURES, 2, count + 1, FEATURES)
    for one, other in itertools.product((0, 1), repeat=2):
        band[:, one : one + count, :, :, other : other + count].diagonal(0, 1, 4).add_(tiles[:, one, :, :, other])
    return band.view(2 * (count + 1) * FEATURES, -1)


def _tile_costs(grid: Size, costs: tuple[float, ...]) -> Tensor:
    terms = torch.eye(FEATURES, dtype=torch.float64)
    terms[0] = terms.new_tensor(PIVOT)
    two, step = torch.eye(2, dtype=torch.float64), terms.new_tensor([[1, -1], [-1, 1]])
    corners = (torch.kron(two, step) + torch.kron(step, two)) / 2 + torch.kron(two, two) * LEAK / (
        4 * grid[0] * grid[1]
    )
    return torch.kron(corners, (terms.T * terms.new_tensor(costs)) @ terms)


def _best_curves(products: Tensor, stiffness: float) -> Tensor:
    """The change to the nine curves, [3 * KNOTS, 3]."""
    each: Tensor = torch.linalg.solve(products[:-3, :-3] + stiffness * _curve_costs(), products[-3:, :-3, None])
    return each[..., 0].T


def _curve_costs() -> Tensor:
    """[output channel, 3 * KNOTS, 3 * KNOTS]."""
    identity, channels = torch.eye(KNOTS, dtype=torch.float64), torch.eye(3, dtype=torch.float64)
    bends, slopes = identity.diff(n=2, dim=0), identity.diff(dim=0)
    costs = 1e-9 * identity
    for (own, crossing), steps in ((BEND_COSTS, bends), (SLOPE_COSTS, slopes)):
        costs = costs + (crossing + (own - crossing) * channels)[..., None, None] * (steps.T @ steps) * KNOTS
    return torch.einsum("pr,qpkl->qpkrl", channels, costs).reshape(3, 3 * KNOTS, -1)


def _with_identity(change: Tensor) -> Curves:
    return Curves(Curves.identity(KNOTS).knots + change.unflatten(-2, (3, KNOTS)))
