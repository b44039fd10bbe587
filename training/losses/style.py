"""Losses for a result under an unrelated reference, on pictures [pictures, height, width, 3]."""

import torch
from torch import Tensor

from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.backbones.lite_style.colour_transfer import statistics
from mct_nodes.backbones.lite_style.features import patches
from mct_nodes.ops import colour_stats
from mct_nodes.utils.colour import luma, to_ycc
from mct_nodes.utils.tensors import device_constant

from ..teacher.style_targets import PseudoTargets, pooled
from .gram import gram_distance, gram_matrices

# Directions in Y, Cb and Cr for the sliced Wasserstein distance: luma, then four hues.
DIRECTIONS = ((1, 0, 0), (0, 1, 0), (0, 0.7, 0.7), (0, 0, 1), (0, -0.7, 0.7))
QUANTILES = 16
PROCRUSTES_ROUNDS = 20
SOFTNESS = 0.005  # the epsilon of a Charbonnier norm
# What `wash_out` allows under an ordinary reference, and under a pale or smooth one.
MIN_CONTRAST = (0.62, 0.8)  # of the source's, less as far as the picture darkens
MAX_BLACK_LIFT = (0.14, 0.05)
MAX_LIFT = 0.12  # of the mean luma, under a pale or smooth reference


def embedding_distance(ours: Tensor, theirs: Tensor, weights: Tensor) -> Tensor:
    """1 less the cosine of unit vectors [..., features], after the rotation that brings theirs nearest to ours.

    Attention sees only the distances between embeddings, so a network may keep the axes that it has.
    """
    # The orthogonal Procrustes problem, by Newton-Schulz iterations, which unlike an SVD do not wait for the device.
    rotation = (theirs * weights[..., None]).flatten(0, -2).T @ ours.detach().flatten(0, -2)
    rotation = rotation / (rotation.norm() + 1e-12)
    for _ in range(PROCRUSTES_ROUNDS):
        rotation = torch.addmm(rotation, rotation @ rotation.T, rotation, beta=1.5, alpha=-0.5)
    return (1 - (ours * (theirs @ rotation)).sum(-1)) * weights


def region_losses(result: Tensor, targets: PseudoTargets) -> dict[str, Tensor]:
    """The distance of each region's luma and chroma statistics from their pseudo-targets."""
    mean, std, tint, chroma = statistics(pooled(targets.regions, colour_stats.moments(patches(result))))
    offered, own = statistics(targets.moments), statistics(targets.fallback)
    # A region that keeps its own colour goes part of the way in luma, and its chroma dims with it.
    confidence = targets.confidence
    reach = (0.4 + 0.6 * confidence) * (1 - 0.6 * targets.washing[:, None, None]) * (1 - 0.5 * targets.skin)
    aim_luma, aim_std = torch.lerp(own[0], offered[0], reach)[..., :1], torch.lerp(own[1], offered[1], reach)
    dimming = ((mean[..., :1].detach().relu() + 0.02) / (own[0][..., :1] + 0.02)).clamp(max=1.2)
    aim_mean, _, aim_tint, aim_chroma = (
        torch.lerp(kept * dimming, taken, confidence) for kept, taken in zip(own, offered, strict=True)
    )
    weight = 3 - 2 * confidence
    chroma_errors = (mean - aim_mean)[..., 1:], (tint - aim_tint) * std.detach(), (chroma - aim_chroma) * 0.7
    return {
        "region luma": (_norm(mean[..., :1] - aim_luma, std - aim_std) * weight).mean(),
        "region chroma": (_norm(*chroma_errors) * weight).mean(),
    }


def global_losses(
    result: Tensor, reference: Tensor, weights: Tensor, targets: PseudoTargets, encoder: MobileNet
) -> dict[str, Tensor]:
    """Distances between the two pictures' distributions of luma and chroma, and between their Gram matrices."""
    # Regions that keep their own colour are left out. The reference's patches count as far as they are used, or a wide
    # sky would have to make up for a narrow meadow.
    used = (patches(weights[..., None])[..., 0] + 1e-6) * targets.usage
    free = targets.confidence.expand_as(used).square() + 1e-3
    directions = device_constant(DIRECTIONS, result).T
    ours, theirs = (patches(to_ycc(pictures) @ directions) for pictures in (result, reference))
    distances = sliced_wasserstein(ours[:, :, ::3], free[..., ::3], theirs[:, :, ::3], used[..., ::3])
    share = free.mean((1, 2))
    # Another kind of scene has other levels and textures whatever its look, and so has a pale or smooth picture.
    comparable = share * (0.3 + 0.7 * targets.same_kind) * (1 - 0.9 * targets.washing)
    gram = gram_distance(gram_matrices(encoder, result), gram_matrices(encoder, reference))
    return {
        "levels": (distances[:, 0] * comparable).mean(),
        "palette": (2 * distances[:, 1:].mean(1) * share * (1 - 0.5 * targets.washing)).mean(),
        "gram": (gram * comparable * weights.amin((1, 2))).mean(),
    }


def sliced_wasserstein(ours: Tensor, our_weights: Tensor, theirs: Tensor, their_weights: Tensor) -> Tensor:
    """The 2-Wasserstein distance along each direction, for values [pictures, ..., directions] and their weights."""
    found = []
    for values, weights in ((ours, our_weights), (theirs, their_weights)):
        rows = values.flatten(1, -2).mT
        weights = weights.flatten(1)[:, None].expand_as(rows)
        found.append(colour_stats.quantiles(rows.flatten(0, 1), weights.flatten(0, 1), QUANTILES))
    return _norm((found[0] - found[1]) / QUANTILES**0.5).view(len(ours), -1)


def wash_out(source: Tensor, result: Tensor, reference: Tensor, washing: Tensor) -> Tensor:
    """Hinge losses on raised blacks, on contrast lost other than by darkening, and on a lift to a pale reference."""
    before, after, other = (luma(pictures)[..., 0] for pictures in (source, result, reference))
    own_black, black, other_black = (_black_level(each) for each in (before, after, other))
    allowed = torch.lerp(
        torch.minimum(0.8 * other_black, own_black + MAX_BLACK_LIFT[0]), own_black + MAX_BLACK_LIFT[1], washing
    )
    veil = (black - torch.maximum(own_black, allowed)).relu()

    own_mean, mean = before.mean((1, 2)), after.mean((1, 2))
    dimming = ((mean.detach() + 0.02) / (own_mean + 0.02)).clamp(max=1)
    floor = (MIN_CONTRAST[0] + (MIN_CONTRAST[1] - MIN_CONTRAST[0]) * washing) * dimming
    flattening = (floor[:, None] - _contrasts(after) / _contrasts(before)).relu().mean(1)
    return torch.mean(veil + 0.4 * flattening + washing * (mean - own_mean - MAX_LIFT).relu())


def _black_level(grey: Tensor) -> Tensor:
    """The mean of the darkest 3% of the pixels."""
    flat = grey.flatten(1)
    return flat.topk(1 + flat.shape[1] // 32, largest=False, sorted=False).values.mean(1)


def _contrasts(grey: Tensor) -> Tensor:
    """The standard deviation, and the mean step between neighbouring pixels: [pictures, 2]."""
    std = (grey.var((1, 2)) + 0.02**2).sqrt()
    return torch.stack([std, grey.diff(dim=1).abs().mean((1, 2)) + 0.002], 1)


def _norm(*errors: Tensor) -> Tensor:
    return (torch.cat(errors, -1).square().sum(-1, keepdim=True) + SOFTNESS**2).sqrt()
