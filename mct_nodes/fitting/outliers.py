"""Tells what was redrawn from what was only relit. Curves fitted to a redrawn region would leave its ghost.

New light brings new edges too, but they are soft, sparse or parallel, and the source's texture survives between them.
The maps here are small, [1, rows, columns], and sigmas are in their cells.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import Size, blurred, dilated, mean, size_of
from ..utils.tensors import linear_step
from .preprocess import Pair

VISIBLE_SLOPE, FAINTEST_SLOPE = (0.004, 0.012), 0.001  # grey levels from 0 to 1, per pixel
MAX_GRAIN = 0.01
SOFT_SIGMA, SOFT_SHARE = (
    1.8,
    (0.35, 0.55),
)  # soft edges keep this share of their energy through a blur of so many pixels
EDGE_SIGMA, AREA_SIGMA = 1.5, 3.0
# Densities of unshared edges: that prove a redrawing, and that belong to one if they touch it.
REDRAWN, DOUBTFUL = 0.2, 0.12
# In a picture whose surviving parts changed this much, new edges are likelier to be light, above all bright ones.
RELIT_CHANGE, MORE_IF_RELIT, MORE_IF_BRIGHTER = (0.04, 0.11), 0.32, 0.22
MAX_GROWTH = 16  # steps of two cells
SURVIVES = -0.1
VISIBLE_ERROR, GLARING_ERROR = 0.025, 0.08
WALKS, ENCLOSED = 24, 0.5
CROPPED_STRIP = 0.06  # of the longer side
SHARED_BY_CHANCE, FEW_EDGES = 0.13, 0.07


class Edges(NamedTuple):
    """Local densities, from 0 to 1."""

    visible: Tensor  # of edges in either picture
    shared: Tensor  # of those whose orientation is the same in both
    of_light: Tensor  # of the target's new edges that are soft or run one way, like a lamp's or a beam's
    lost: Tensor  # of the source's edges that left no trace

    def unrelated(self, weights: Tensor) -> bool:
        visible, shared, of_light, _ = (float(mean(each, weights)) for each in self)
        return max(shared, 0) < SHARED_BY_CHANCE * (visible - of_light / 2 - FEW_EDGES)


def compare_edges(pair: Pair, graded: Tensor, size: Size) -> Edges:
    """`graded` is the source under the best global grade."""
    greys = blurred(torch.stack([graded.mean(0).clamp(0, 1), pair.target.mean(0)]), 0.7)
    down, across = (_slope(greys, axis) for axis in (1, 2))
    energy = down.square() + across.square()
    light = blurred(greys, 3.0) + 0.05
    # An edge that has fallen into shadow is not expected to show.
    expected, found = energy[0].sqrt() * (light[1] / light[0]).clamp(max=1), energy[1].sqrt()
    grain = min(3 * float(found.flatten()[::7].quantile(0.1)), MAX_GRAIN)
    visible = linear_step(torch.maximum(expected, found) - grain, *VISIBLE_SLOPE)
    visible *= linear_step(blurred(pair.covered[0], 1.0), 0.95, 0.99)
    # Orientations are compared by twice their angle, because new light may reverse an edge.
    cosine, sine = torch.stack([across.square() - down.square(), 2 * across * down]) / (energy + FAINTEST_SLOPE**2)
    agreement = cosine[0] * cosine[1] + sine[0] * sine[1]
    new = visible * (1 - agreement.relu()) * (found > 2 * expected)
    lost = visible * (expected > 8 * found)
    coarse = blurred(torch.stack([down[1], across[1]]), SOFT_SIGMA).square().sum(0)
    planes = torch.stack([visible, visible * agreement, lost, new, new * cosine[1], new * sine[1], coarse, energy[1]])
    visible, shared, lost, new, cosine, sine, coarse, fine = blurred(planes, EDGE_SIGMA, size)[:, None]
    soft = new * linear_step(coarse / (fine + 1e-9), *SOFT_SHARE)
    return Edges(visible, shared, torch.maximum(torch.hypot(cosine, sine), soft), lost)


def unshared(edges: Edges) -> Tensor:
    return edges.visible - 1.5 * edges.shared


def redrawn_regions(edges: Edges, change: Tensor, error: Tensor) -> Tensor:
    """1 on what was redrawn.

    `change` is the target less the source, and `error` the target less a fit too stiff to follow objects or lamps.
    """
    size = size_of(edges.visible)
    relit = linear_step(mean(misfit(change, size), edges.shared.relu().square()), *RELIT_CHANGE)
    wrong = blurred(error.square().mean(0, keepdim=True), 0.8, size).sqrt()
    gained = blurred(blurred(error.mean(0, keepdim=True), 0.8, size), AREA_SIGMA)
    brighter = linear_step(gained / (blurred(wrong, AREA_SIGMA) + 1e-6), 0, 0.4)
    density = unshared(edges) * (wrong > VISIBLE_ERROR)
    needed = REDRAWN + relit * (MORE_IF_RELIT + MORE_IF_BRIGHTER * brighter)
    found = (
        blurred((density - edges.of_light + edges.lost * (density > 0)).clamp(-0.3, 1), AREA_SIGMA) > needed
    ).float()
    if not found.any():
        return found
    found = grown(found, density > DOUBTFUL * (1 + relit), MAX_GROWTH)
    miss, undecided = misfit(error, size), unshared(edges) > SURVIVES
    glaring = miss > max(GLARING_ERROR, 3 * float(miss.median()))
    found = grown(filled(found, undecided & (miss > VISIBLE_ERROR)), undecided & glaring, MAX_GROWTH // 4)
    # An object's outline may run along an old edge by chance.
    return dilated(grown(found, glaring, 1), 1)


def grown(seeds: Tensor, allowed: Tensor, steps: int) -> Tensor:
    """Hysteresis: the seeds, and what is allowed and joined to them within that many steps."""
    for _ in range(steps):
        seeds = torch.maximum(seeds, (blurred(seeds, 0.8) > 0.005) * allowed)
    return seeds


def filled(regions: Tensor, undecided: Tensor) -> Tensor:
    """The regions with their plain insides, by the random walker (Grady, 2006).

    An undecided cell joins if a walk from it is likelier to meet a region than a cell that is decided against.
    """
    undecided = undecided & (regions == 0)
    reached = ends = torch.cat([regions, (~undecided).float()])
    for _ in range(WALKS if undecided.any() else 0):
        reached = torch.where(undecided, blurred(reached, 1.5), ends)
    return (reached[:1] > ENCLOSED * reached[1:] + 0.02).float()


def past_the_border(marked: Tensor, covered: Tensor) -> Tensor:
    """Continues a map across the thin strip that an editor cropped off, so that no strip of the old content stays."""
    if covered.min() > 0.5:
        return marked
    size = size_of(marked)
    return torch.maximum(
        marked, dilated(marked, round(CROPPED_STRIP * max(size))) * (blurred(covered, 0.7, size) < 0.95)
    )


def misfit(error: Tensor, size: Size) -> Tensor:
    """The RMS over the channels of the error around each cell, with grain averaged out."""
    return blurred(error, 0.8, size).square().mean(0, keepdim=True).sqrt()


def _slope(planes: Tensor, axis: int) -> Tensor:
    return torch.gradient(planes, dim=axis)[0] if planes.shape[axis] > 1 else torch.zeros_like(planes)
