"""The frozen VGG encoder of AdaIN and WCT², up to relu4_1, and the decoder that mirrors it."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from ...utils.tensors import channels_first
from ..base import Fetch, StyleBackbone
from .base import PaperBackbone
from .layers import conv

THIRD_STAGE = {16: 2, 19: 3}  # its convolutions after the first
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MIN_RESPONSE = 0.2  # of the layer's mean, since a few photos leave some filters silent


def rectified(*widths: int) -> nn.Sequential:
    layers = (conv(inputs, outputs, padding="reflect") for inputs, outputs in pairwise(widths))
    return nn.Sequential(*(each for layer in layers for each in (layer, nn.ReLU(inplace=True))))


class VGG(nn.Module):
    """Each step goes from one of relu1_1 to relu3_1 to the next: convolutions, a pooling, and one more."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        if depth not in THIRD_STAGE:
            raise InputError(f"The encoder must be VGG-16 or VGG-19, not VGG-{depth}.")
        self.first = nn.Sequential(nn.Conv2d(3, 3, 1), *rectified(3, 64))
        self.steps = nn.ModuleList(
            nn.ModuleList([rectified(*[width] * (1 + count)), rectified(width, 2 * width)])
            for width, count in ((64, 1), (128, 1), (256, THIRD_STAGE[depth]))
        )
        self.requires_grad_(False)

    def forward(self, planes: Tensor) -> list[Tensor]:
        """relu1_1, relu2_1, relu3_1 and relu4_1."""
        levels = [self.first(planes[:, :3])]
        for before, after in (step.children() for step in self.steps):
            levels.append(after(F.max_pool2d(before(levels[-1]), 2)))
        return levels

    def load_normalised(self, published: dict[str, Tensor], photos: Tensor) -> None:
        """Loads torchvision's weights, with each filter rescaled to a mean response of 1 on the photos (Gatys 2016)."""
        preprocess, *layers = (layer for layer in self.modules() if isinstance(layer, nn.Conv2d))
        mean, std = torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_STD)
        preprocess.load_state_dict({"weight": torch.diag(1 / std)[..., None, None], "bias": -mean / std})
        indices = sorted({int(name.split(".")[1]) for name in published if name.startswith("features.")})
        features, scales = preprocess(channels_first(photos)), torch.ones(3)
        for layer, index in zip(layers, indices, strict=False):
            if layer.out_channels == 2 * layer.in_channels:
                features = torch.max_pool2d(features, 2)
            weight = published[f"features.{index}.weight"] * scales[:, None, None]
            bias = published[f"features.{index}.bias"]
            layer.load_state_dict({"weight": weight, "bias": bias})
            features = layer(features).relu()
            scales = features.mean((0, 2, 3))
            scales = scales.clamp(min=MIN_RESPONSE * scales.mean().item() + 1e-6)
            layer.load_state_dict({"weight": weight / scales[:, None, None, None], "bias": bias / scales})
            features = features / scales[:, None, None]


class VGGBackbone(PaperBackbone, StyleBackbone):
    side_multiple = 8
    encoder: VGG

    def load_encoder(self, fetch: Fetch, photos: Tensor) -> None:
        self.encoder.load_normalised(fetch(f"timm/vgg{self.settings['vgg']}.tv_in1k"), photos)


def decoder_steps(widening: int = 1) -> nn.ModuleList:
    """The encoder's steps backwards. Unpooling may widen the features."""
    steps = nn.ModuleList(
        nn.ModuleList([rectified(2 * width, width), rectified(widening * width, *[width] * count)])
        for width, count in ((256, 3), (128, 1), (64, 1))
    )
    for layer in steps.modules():
        if isinstance(layer, nn.Conv2d):  # with torch's default, little signal is left after eight layers
            nn.init.kaiming_normal_(layer.weight)
    return steps


def position_weights(planes: Tensor, features: Tensor) -> Tensor:
    """[frames, 1, positions of `features`], adding up to 1: even, or from the picture's fourth channel."""
    weights = planes[:, 3:] if planes.shape[1] > 3 else planes.new_ones(()).expand_as(planes[:, :1])
    return F.normalize(F.avg_pool2d(weights, planes.shape[2] // features.shape[2]).flatten(2) + 1e-12, 1, 2)


def mean_and_std(features: Tensor, planes: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's, weighted by `position_weights`: [frames, channels, 1, 1]."""
    flat, weights = features.flatten(2).float(), position_weights(planes, features)
    mean = (flat * weights).sum(2, keepdim=True)
    std = (((flat - mean).square() * weights).sum(2, keepdim=True) + 1e-5).sqrt()
    return mean[..., None], std[..., None]
