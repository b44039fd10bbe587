"""What each patch of a photo should look like under an unrelated reference, where no right result exists."""

from typing import NamedTuple

import torch
from torch import Tensor

from mct_nodes.backbones.lite_style.colour_transfer import spreads
from mct_nodes.backbones.lite_style.features import patches
from mct_nodes.ops.colour_stats import moments
from mct_nodes.utils.tensors import linear_step

from ..data.style_pairs import Examples
from .colour_priors import Palettes

STRICTNESS = 7.0  # how strongly a patch prefers its like
REGION_STRICTNESS = 12.0
RANK_SPREAD = 0.25  # and how loosely dark goes with dark
ALIKE, BELIEVABLE = (0.33, 0.56), (0.2, 0.55)  # from not at all to fully


class Advice(NamedTuple):
    regions: Tensor  # [examples, patches, patches], for each patch the weights of those like it
    moments: Tensor  # [examples, patches, 5, 5], what each region's colours should be
    trust: Tensor  # [examples, patches, 1], 0 where the reference has no believable colour for the region
    skin: Tensor  # [examples, patches, 1]
    fallback: Tensor  # the moments to have where there is no trust
    usage: Tensor  # [examples, patches, 1], how much each patch of the reference is called on; 1 on average
    kinship: Tensor  # [examples], 1 where the two photos show the same kind of scene


@torch.no_grad()
def advise(palettes: Palettes, batch: Examples) -> Advice:
    weights = patches(batch.weights[..., None])[..., 0] + 1e-6
    given, regraded = moments(patches(batch.source)), moments(patches(batch.target))
    wanted, shares = moments(patches(batch.reference), weights), _shares(weights.sum(2))
    own, other = batch.subjects.unbind(1)
    likeness, skin = own @ other.mT, palettes.skin(own)
    alike = linear_step(likeness - 0.25 * skin, *ALIKE)
    plausible = torch.maximum(palettes.plausibility(own, wanted[..., 0, 1:4]) * (1 - 0.85 * skin), alike)
    ranks, other_ranks = _ranks(given, torch.full_like(shares, 1 / shares.shape[1])), _ranks(wanted, shares)
    affinity = (STRICTNESS * (likeness - 1) - ((ranks - other_ranks.mT) / RANK_SPREAD) ** 2 / 2).exp()
    affinity = affinity * (plausible + 0.01) ** 2 * shares[:, None]
    # Part of the way to optimal transport: all of the reference's palette gets used, if it suits anything.
    demand = torch.ones_like(shares[:, None])
    for _ in range(3):
        plan = _shares(affinity * demand)
        demand = ((shares[:, None] * demand / (plan.mean(1, keepdim=True) + 1e-9)) ** 0.5).clamp(0.3, 3)
    plan = _shares(affinity * demand)

    regions = (REGION_STRICTNESS * own @ own.mT - ((ranks - ranks.mT) / RANK_SPREAD) ** 2 / 2).softmax(2)
    # Believable colours can still have an unbelievable mean.
    advised = pooled(plan, wanted)
    believable = palettes.plausibility(own, advised[..., 0, 1:4]).diagonal(0, 1, 2)[..., None]
    matched = linear_step((plan * alike).sum(2, keepdim=True), 0.25, 0.7)
    trust = torch.maximum(linear_step(believable, *BELIEVABLE) * (1 - 0.85 * skin), matched)
    # A black-and-white or sepia reference suits everything.
    _, _, _, variety = spreads((shares[..., None, None] * wanted).sum(1, keepdim=True))
    trust = regions @ torch.maximum(trust, linear_step(variety, 0.010, 0.006))
    kinship = linear_step(matched.mean((1, 2)), 0.2, 0.6)
    usage = (plan.mean(1) / shares)[..., None].clamp(0.05, 8)
    return Advice(regions, pooled(regions, advised), trust, skin, pooled(regions, regraded), usage, kinship)


def pooled(weights: Tensor, moments: Tensor) -> Tensor:
    return (weights @ moments.flatten(2)).view_as(moments)


def _ranks(moments: Tensor, shares: Tensor) -> Tensor:
    """The share of the picture that is darker than each patch."""
    brightness = moments[..., 0, 1:2]
    return ((brightness - brightness.mT) / 0.03).sigmoid() @ shares[..., None]


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)
