"""Tells what was redrawn from what was only relit. Curves fitted to a redrawn region would leave its ghost."""

import torch
from torch import Tensor

from ..ops.filters import blurred, dilated, size_of, typical, within
from ..utils.tensors import linear_step
from .preprocess import Pair

MAP_SIDE = 96
FAINTEST_EDGE, STEP_PER_DETAIL = 0.005, 8  # in the band-passed picture, and the height of a step for each unit there
# The share of an edge's energy that may go unexplained. Editors that move every edge a little get more.
MIN_SLACK, MAX_SLACK = 0.025, 0.15
VISIBLE_MISSES = 0.008, 0.027  # on a smooth area, and among detail
WALKS = 60
WALLED_IN = 0.25
SPECK = 0.18  # edges sparser than this enclose nothing


def new_edges(pair: Pair, graded: Tensor) -> tuple[Tensor, float]:
    """A small map of the height of edges that either picture has and the other lacks, and their share of all.

    `graded` is the source under the best overall grade. What that explains is not new.
    """
    source, target, covered, weights = pair
    size = within(size_of(target), min(MAP_SIDE**2, target[0].numel() / 2))
    contrast = ((target.std(correction=0) + 0.01) / (source.std(correction=0) + 0.01)).clamp(0.5, 4)
    fine = blurred(torch.cat([source * contrast, target, target - graded]), 0.8)
    detail, error = ((fine - blurred(fine, 2.0)) * linear_step(blurred(covered, 2.0), 0.95, 0.99)).split(6)
    products = blurred(detail[:, None] * detail, 1.2, size).permute(2, 3, 0, 1)
    weights = blurred(weights, 0.5, size)[0]
    strength = products.diagonal(0, 2, 3).unflatten(2, (2, 3)).mean(3).amax(2)
    unlike = torch.maximum(_unexplained(products), _unexplained(products.roll((3, 3), (2, 3))))
    missing = torch.minimum(unlike, blurred(error.square().mean(0), 1.2, size))

    # Grain is unexplained everywhere. The quieter part of the picture says how much there is.
    grain = missing[weights >= weights.max() / 2].quantile(0.25).clamp(max=(2 * FAINTEST_EDGE) ** 2)
    floor = FAINTEST_EDGE**2 + 3 * grain
    visible = linear_step(strength / floor, 1, 4) * weights
    slack = (6 * typical(missing / (strength + floor), visible)).clamp(MIN_SLACK, MAX_SLACK)
    new = missing > floor + slack * strength
    # Against a flat target any grade leaves little error, so here only the edges themselves are compared.
    foreign = unlike > floor + 0.1 * strength
    return (new * missing.sqrt() * STEP_PER_DETAIL)[None], float(
        (foreign * visible).sum() / (visible.sum() + 0.05 * weights.sum() + 1e-9)
    )


def _unexplained(products: Tensor) -> Tensor:
    """What is left of the last three planes' detail after the best modest mix of the first three."""
    given, shared, wanted = products[..., :3, :3], products[..., :3, 3:], products[..., 3:, 3:]
    energy = wanted.diagonal(0, 2, 3).sum(2)
    # With this ridge, a gain of 15 explains only half of an edge.
    mix: Tensor = torch.linalg.solve(given + (0.004 * energy + 1e-8)[..., None, None] * torch.eye(3), shared)
    return (energy - (mix * shared).sum((2, 3))).relu() / 3


def misfit(error: Tensor, like: Tensor) -> Tensor:
    """The size of the error around each point of a small map, with grain averaged out."""
    return blurred(error, 0.8, size_of(like)).square().mean(0, keepdim=True).sqrt()


def regions(new: Tensor, error: Tensor, weights: Tensor) -> Tensor:
    """The new edges and what they enclose, given the error of a fit too stiff to follow either.

    A flat new object and a pool of soft light both leave an error. The one is bounded by new edges, the other fades
    into the rest. So each such point is judged by which of the two a random walk from it would reach first,
    and by whether the edges it reaches are high enough to account for its error.
    """
    size = misfit(error, new)
    usual = typical(size, blurred(weights, 0.5, size_of(new)))
    heights = dilated(new, 2)
    walls = dilated(new * (blurred(new.sign(), 4.0) > SPECK), 1) > 0
    undecided = (size > (2.5 * usual).clamp(0.025, 0.06)) & ~walls
    reached = sides = torch.cat([~undecided, walls, walls * heights])
    for _ in range(WALKS if undecided.any() else 0):
        reached = torch.where(undecided, blurred(reached, 1.5), sides)
    anything, any_wall, height = reached.split(1)
    enclosed = undecided & (any_wall > WALLED_IN * anything) & (height > WALLED_IN * size * anything)
    return dilated(((new > 0) | enclosed).float(), 1)


def confirmed(regions: Tensor, source: Tensor, error: Tensor) -> Tensor:
    """Each of the regions, whole, in which a flexible fit still misses visibly somewhere."""
    detail = blurred((source - blurred(source, 2.0)).square().mean(0), 2.0, size_of(regions)).sqrt()
    found = regions * (misfit(error, regions) > (2 * detail).clamp(*VISIBLE_MISSES))
    while not torch.equal(found, grown := regions * dilated(found, 1)):
        found = grown
    return found
