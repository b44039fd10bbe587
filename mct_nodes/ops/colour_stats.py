"""Weighted quantiles of values, and second moments of colours."""

import numpy as np
import torch
from torch import Tensor

from ..utils.colour import to_ycc
from ..utils.tensors import device_constant

FEATURES = 5  # 1, Y, Cb, Cr and the mid-tone term


def quantiles(values: Tensor, weights: Tensor, count: int) -> Tensor:
    """The mean of each of `count` bins of equal weight, in rising order, for [frames, values]: [frames, count]."""
    order = rising_order(values)
    values, weights = values.gather(1, order), weights.gather(1, order) / weights.sum(1, keepdim=True)
    cumulative, sums = weights.cumsum(1), (weights * values).cumsum(1)
    edges = torch.linspace(0, 1, count + 1, device=values.device).repeat(len(values), 1)
    at = torch.searchsorted(cumulative.detach(), edges).clamp(max=values.shape[1] - 1)
    return (sums.gather(1, at) - (cumulative.gather(1, at) - edges) * values.gather(1, at)).diff() * count


def features(colours: Tensor) -> Tensor:
    """[..., FEATURES] of RGB. Each is a sum of one term for each channel, so a linear map of them fits in Curves."""
    mid_tone = (colours * (1 - colours)) @ colours.new_full((3, 1), 1 / 3)  # quicker than a mean of three
    return torch.cat([torch.ones_like(mid_tone), to_ycc(colours), mid_tone], -1)


def features_of_knots(tones: Tensor) -> Tensor:
    """Each channel's part in the features, at each of the values [..., knots]: [..., 3 * knots, FEATURES]."""
    alone = tones[..., None, :, None] * torch.eye(3, device=tones.device)[:, None]
    return features(alone).flatten(-3, -2) * device_constant((1 / 3, 1, 1, 1, 1), tones)


def moments(colours: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean outer product of the features, [..., 5, 5], of colours [..., pixels, 3]."""
    found = features(colours)
    if weights is None:
        return found.mT @ found / found.shape[-2]
    return found.mT @ (found * (weights / weights.sum(-1, keepdim=True))[..., None])


def rising_order(values: Tensor) -> Tensor:
    """argsort along the last axis. numpy's is vectorised, and several times as quick."""
    return torch.from_numpy(np.argsort(values.detach().numpy())) if values.is_cpu else values.argsort()
