"""The generator of Deep Photo Enhancer (Chen et al. 2018): a U-Net with one vector for the whole scene."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .base import MCT, PaperBackbone, paper_spec
from .layers import conv

SCENE_SIDE = 32  # the scene branch fits only this size, which the published 512 px input gives it


class Shrink(nn.Conv2d):
    """Pads by mirroring with the edge pixel repeated, which torch has no mode for."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 5, 2)

    def forward(self, features: Tensor) -> Tensor:
        for axis in (2, 3):
            ends = (features.narrow(axis, start, 2).flip(axis) for start in (0, -2))
            features = torch.cat([next(ends), features, next(ends)], axis)
        return super().forward(features)


def _activation(width: int) -> nn.Sequential:
    return nn.Sequential(nn.SELU(), nn.BatchNorm2d(width))


class DPE(PaperBackbone):
    training_spec = paper_spec(shift=8)
    side_multiple = 16
    smallest_side = 32

    def __init__(self, size: int = 256, form: str = MCT) -> None:
        super().__init__(size, form)
        layers = [conv(3, 16, padding="replicate"), *map(Shrink, (16, 32, 64, 128), (32, 64, 128, 128))]
        self.encoder = nn.ModuleList(nn.ModuleList([layer, _activation(layer.out_channels)]) for layer in layers)
        self.scene = nn.Sequential(
            *(layer for _ in range(2) for layer in (Shrink(128, 128), _activation(128))),
            nn.Conv2d(128, 128, 8),
            nn.SELU(),
            conv(128, 128, 1),
        )
        self.local = conv(128, 128, padding="replicate")
        self.merge = nn.Sequential(conv(256, 128, 1), _activation(128))
        self.decoder = nn.ModuleList(
            nn.ModuleList([conv(inputs, outputs, padding="replicate"), _activation(joined)])
            for inputs, outputs, joined in ((128, 128, 256), (256, 128, 192), (192, 64, 96), (96, 32, 48))
        )
        self.last = nn.Sequential(conv(48, 16, padding="replicate"), _activation(16))
        output = conv(16, 3, padding="replicate")
        nn.init.normal_(output.weight, 0, 1e-3)
        self.end_with(output)

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        features, skips = planes, []
        for layer, activation in (level.children() for level in self.encoder):
            skips.append(layer(features))
            features = activation(skips[-1])
        scene = self.scene(F.interpolate(features, SCENE_SIDE, mode="bilinear"))
        features = self.merge(torch.cat([self.local(features), scene.expand_as(features)], 1))
        for (layer, activation), skip in zip((level.children() for level in self.decoder), skips[-2::-1], strict=True):
            features = activation(torch.cat([F.interpolate(layer(features), scale_factor=2), skip], 1))
        last: Tensor = self.last(features)
        return last

    def as_picture(self, values: Tensor, image: Tensor) -> Tensor:
        return image + values
