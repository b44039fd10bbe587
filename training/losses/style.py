"""Losses for how far a result is from the look of an unrelated reference."""

import torch
from torch import Tensor

from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.backbones.lite_style import colour_transfer
from mct_nodes.backbones.lite_style.features import patches
from mct_nodes.ops import colour_stats
from mct_nodes.utils.colour import to_ycc

from ..data.style_pairs import Examples
from ..teacher.style_targets import Advice, pooled
from . import pixel as losses

HUES = ((1, 0), (0.7, 0.7), (0, 1), (-0.7, 0.7))  # directions in Cb and Cr


def of_regions(result: Tensor, advice: Advice) -> dict[str, Tensor]:
    mean, tone, tint, colour = colour_transfer.spreads(pooled(advice.regions, colour_stats.moments(patches(result))))
    advised, own = colour_transfer.spreads(advice.moments), colour_transfer.spreads(advice.fallback)
    # A region that keeps its own colour goes part of the way in brightness, and its colour dims with it.
    reach = 0.4 + 0.6 * advice.trust
    aim_level, aim_tone = torch.lerp(own[0], advised[0], reach)[..., :1], torch.lerp(own[1], advised[1], reach)
    dimming = ((mean[..., :1].detach().relu() + 0.02) / (own[0][..., :1] + 0.02)).clamp(max=1.2)
    aim_mean, _, aim_tint, aim_colour = (
        torch.lerp(kept * dimming, taken, advice.trust) for kept, taken in zip(own, advised, strict=True)
    )
    care = 3 - 2 * advice.trust
    colour_errors = (mean - aim_mean)[..., 1:], (tint - aim_tint) * tone.detach(), (colour - aim_colour) * 0.7
    return {
        "region brightness": (_length(mean[..., :1] - aim_level, tone - aim_tone) * care).mean(),
        "region colour": (_length(*colour_errors) * care * (1 + 3 * advice.skin)).mean(),
    }


def of_wholes(result: Tensor, batch: Examples, advice: Advice, encoder: MobileNet) -> dict[str, Tensor]:
    before, ours, theirs = (patches(to_ycc(pictures)) for pictures in (batch.source, result, batch.reference))
    weights = patches(batch.weights[..., None])[..., 0] + 1e-6
    # Regions that keep their own colour are not asked to help make up the reference's palette.
    free = advice.trust.expand_as(weights).square() + 1e-3

    # Nor does the palette come in the reference's proportions, or a wide sky would make up for a narrow meadow.
    used = weights * advice.usage

    def gap(found: Tensor, wanted: Tensor, step: int) -> Tensor:
        sides = (found, free), (wanted, used)
        one, other = (_quantiles(values[..., ::step], shares[..., ::step], 16) for values, shares in sides)
        return _length((one - other) / 4)[:, 0]

    hues = [gap(ours[..., 1:] @ hue, theirs[..., 1:] @ hue, step=3) for hue in result.new_tensor(HUES)]
    # A picture with fewer dark things than ours is no reason to fog ours, if it has true blacks at all.
    black, own_black = (_quantiles(side[..., 0], torch.ones_like(free), 24)[:, 0] for side in (ours, before))
    allowed = (0.5 + 0.4 * advice.kinship) * _quantiles(theirs[..., 0], weights, 100)[:, 0]
    veil = (black - torch.maximum(own_black, allowed)).relu()
    share = free.mean((1, 2))
    # Another kind of scene has other levels and textures whatever its look. Copying them would wash ours out.
    kindred = share * (0.3 + 0.7 * advice.kinship)
    texture = losses.gram_gap(losses.grams(encoder, result), losses.grams(encoder, batch.reference))
    return {
        "levels": (gap(ours[..., 0], theirs[..., 0], step=1) * kindred).mean(),
        "palette": (torch.stack(hues).sum(0) * share).mean() / 2,
        "texture": (texture * kindred * batch.weights.amin((1, 2))).mean(),
        "veil": (veil * (2.5 - 2 * advice.kinship)).mean(),
    }


def _length(*errors: Tensor) -> Tensor:
    return (torch.cat(errors, -1).square().sum(-1, keepdim=True) + 0.005**2).sqrt()


def _quantiles(values: Tensor, weights: Tensor, count: int) -> Tensor:
    return colour_stats.quantiles(values.flatten(1), weights.flatten(1), count)
