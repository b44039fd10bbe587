"""Pseudo-targets: the colour statistics that each patch of a photo should have under an unrelated reference."""

from typing import NamedTuple

import torch
from torch import Tensor

from mct_nodes.backbones.lite_style.colour_transfer import statistics
from mct_nodes.backbones.lite_style.features import chroma_gain, patches
from mct_nodes.backbones.lite_style.network import FLAT_STD, GREY_CHROMA
from mct_nodes.ops.colour_stats import moments
from mct_nodes.utils.tensors import linear_step

from .colour_priors import ColourPriors

MATCH_SHARPNESS, REGION_SHARPNESS = 7.0, 12.0  # inverse temperatures on the cosine of two embeddings
RANK_SIGMA = 0.25  # how loosely dark patches go with dark ones
SINKHORN_ROUNDS = 3
# Each of these ranges runs from not at all to fully.
ALIKE = (0.33, 0.56)  # the cosine of two embeddings
PLAUSIBLE = (0.2, 0.55)
MATCHED = (0.25, 0.7)  # the share of a patch's transport that goes to patches like it
SAME_KIND = (0.2, 0.6)  # the share of the patches that are matched
TONED = (0.010, 0.006)  # the deviation of a picture's chroma besides its tint
SMOOTH = (0.3, 0.14)  # the deviation of a picture's luma, over its mean + 0.1
PALE = (0.6, 0.78)  # its mean luma
SKIN_HOLD = 0.7  # how far skin keeps its own colour, even if the reference has skin


class PseudoTargets(NamedTuple):
    regions: Tensor  # [examples, patches, patches], for each patch the weights of those like it
    moments: Tensor  # [examples, patches, 5, 5], what the reference offers each region
    fallback: Tensor  # the moments for a confidence of 0
    confidence: Tensor  # [examples, patches, 1], 0 where the reference has no plausible colour for the region
    skin: Tensor  # [examples, patches, 1]
    usage: Tensor  # [examples, patches, 1], the transport into each patch of the reference; 1 on average
    same_kind: Tensor  # [examples], 1 where the two photos show the same kind of scene
    washing: Tensor  # [examples], 1 where the reference is pale or smooth and the source is not
    in_colour: Tensor  # [examples], 0 where the reference is black and white


@torch.no_grad()
def pseudo_targets(
    priors: ColourPriors, pictures: tuple[Tensor, Tensor, Tensor], weights: Tensor, embeddings: Tensor, skin: Tensor
) -> PseudoTargets:
    """`pictures` are the source, the reference and the fallback. `skin` is for the source's patches."""
    source, reference, fallback = (patches(each) for each in pictures)
    weights = patches(weights[..., None])[..., 0] + 1e-6
    given, wanted, masses = moments(source), moments(reference, weights), _normalised(weights.sum(2))
    whole = (masses[..., None, None] * wanted).sum(1)
    in_colour = linear_step(chroma_gain(given.mean(1), whole, GREY_CHROMA, FLAT_STD)[:, 0], 0.6, 0.9)

    own, other = embeddings.unbind(1)
    cosine, skin, membership = own @ other.mT, linear_step(skin[..., None], 0.15, 0.6), priors.membership(own)
    alike = linear_step(cosine, *ALIKE)
    plausible = torch.maximum(priors.plausibility(membership, wanted[..., 0, 1:4]), alike)
    ranks, other_ranks = _ranks(given, torch.full_like(masses, 1 / masses.shape[1])), _ranks(wanted, masses)
    affinity = (MATCH_SHARPNESS * (cosine - 1) - ((ranks - other_ranks.mT) / RANK_SIGMA) ** 2 / 2).exp()
    plan = _unbalanced_transport(affinity * (plausible + 0.01) ** 2, masses)
    regions = (REGION_SHARPNESS * own @ own.mT - ((ranks - ranks.mT) / RANK_SIGMA) ** 2 / 2).softmax(2)

    # Plausible colours can still have an implausible mean. A black-and-white or sepia look suits everything.
    offered = pooled(plan, wanted)
    suits = linear_step(priors.plausibility(membership, offered[..., 0, 1:4]).diagonal(0, 1, 2)[..., None], *PLAUSIBLE)
    suits = torch.maximum(suits, linear_step(statistics(whole)[3], *TONED)[:, None])
    matched = linear_step((plan * alike).sum(2, keepdim=True), *MATCHED)
    same_kind = linear_step(matched.mean((1, 2)), *SAME_KIND)
    washing = (_thinness(whole, same_kind) - _thinness(given.mean(1), same_kind)).relu()
    confidence = torch.maximum(suits * (1 - 0.6 * washing[:, None, None]), matched) * (1 - SKIN_HOLD * skin)
    return PseudoTargets(
        regions,
        pooled(regions, offered),
        pooled(regions, moments(fallback)),
        (1 - in_colour[:, None, None] * (1 - regions @ confidence)).clamp(0, 1),
        skin,
        (plan.mean(1) / masses)[..., None].clamp(0.05, 8),
        same_kind,
        washing,
        in_colour,
    )


def pooled(weights: Tensor, moments: Tensor) -> Tensor:
    return (weights @ moments.flatten(2)).view_as(moments)


def _thinness(moments: Tensor, same_kind: Tensor) -> Tensor:
    """From 0 to 1, how pale or smooth each whole picture is. Between scenes of one kind, paleness is partly a look."""
    mean, std = (each[:, 0] for each in statistics(moments)[:2])
    return torch.maximum(linear_step(std / (mean + 0.1), *SMOOTH), linear_step(mean, *PALE) * (1 - 0.75 * same_kind))


def _unbalanced_transport(affinity: Tensor, masses: Tensor) -> Tensor:
    """A few damped Sinkhorn iterations, so that all of the reference's palette is used if it suits anything."""
    kernel, scale = affinity * masses[:, None], torch.ones_like(masses[:, None])
    for _ in range(SINKHORN_ROUNDS):
        received = _normalised(kernel * scale).mean(1, keepdim=True)
        scale = (masses[:, None] * scale / (received + 1e-9)).sqrt().clamp(0.3, 3)
    return _normalised(kernel * scale)


def _ranks(moments: Tensor, masses: Tensor) -> Tensor:
    """The share of the picture that is darker than each patch."""
    luma = moments[..., 0, 1:2]
    return ((luma - luma.mT) / 0.03).sigmoid() @ masses[..., None]


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)
