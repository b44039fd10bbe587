"""Gram matrices (Gatys et al. 2016) of the first layers of the lite networks' encoder."""

import torch
from torch import Tensor

from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.utils.tensors import channels_first

LAYERS = (1, 3, 7)
MEAN, STD = 0.45, 0.225  # of ImageNet


def gram_matrices(encoder: MobileNet, pictures: Tensor) -> list[Tensor]:
    """For each of LAYERS: [pictures, channels * channels]."""
    features, found = channels_first((pictures - MEAN) / STD), []
    for index, layer in enumerate(list(encoder.early)[: max(LAYERS) + 1]):
        features = layer(features)
        if index in LAYERS:
            found.append(gram_matrix(features))
    return found


def gram_matrix(features: Tensor) -> Tensor:
    """The mean over positions of each pair of channels' product. In float32, since the sums overflow float16."""
    flat = features.flatten(2).float()
    if not torch.amp.is_autocast_available(flat.device.type):
        return (flat @ flat.mT).flatten(1) / flat.shape[2]
    with torch.autocast(flat.device.type, enabled=False):
        return (flat @ flat.mT).flatten(1) / flat.shape[2]


def gram_distance(ours: list[Tensor], theirs: list[Tensor]) -> Tensor:
    """For each picture, the Frobenius distance over the norm of theirs, averaged over the layers."""
    distances = [(own - other).norm(dim=1) / other.norm(dim=1) for own, other in zip(ours, theirs, strict=True)]
    return torch.stack(distances).mean(0)
