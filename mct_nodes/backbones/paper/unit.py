"""One direction of UNIT (Liu et al. 2017): the source domain's encoder and the target domain's decoder."""

import torch
from torch import Tensor, nn

from .base import MCT, PaperBackbone, paper_spec
from .layers import conv, normed, translation_block


class PictureNorm(nn.Module):
    """One mean and deviation for each picture. Unlike GroupNorm's, the epsilon lies outside the root."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.rand(width, 1, 1)), nn.Parameter(torch.zeros(width, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        std, mean = torch.std_mean(features.float(), (1, 2, 3), keepdim=True)
        return torch.addcmul(self.bias, features - mean, self.weight / (std + 1e-5))


def _grow(inputs: int, outputs: int) -> nn.Sequential:
    layer = conv(inputs, outputs, 5, padding="reflect")
    return nn.Sequential(nn.Upsample(scale_factor=2), layer, PictureNorm(outputs), nn.ReLU(inplace=True))


class UNIT(PaperBackbone):
    training_spec = paper_spec(scheme="unit")
    side_multiple = 4

    def __init__(self, size: int = 256, form: str = MCT) -> None:
        super().__init__(size, form)
        self.encoder = nn.Sequential(
            normed(conv(3, 64, 7, padding="reflect")),
            normed(conv(64, 128, 4, 2, "reflect")),
            normed(conv(128, 256, 4, 2, "reflect")),
            *(translation_block(256) for _ in range(4)),
        )
        self.decoder = nn.Sequential(*(translation_block(256) for _ in range(4)), _grow(256, 128), _grow(128, 64))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        self.end_with(conv(64, 3, 7, padding="reflect"))

    def encode(self, planes: Tensor) -> Tensor:
        latent: Tensor = self.encoder(planes * 2 - 1)
        return latent

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        features: Tensor = self.decoder(self.encode(planes))
        return features

    def as_picture(self, values: Tensor, image: Tensor) -> Tensor:
        return (1 + values.tanh()) / 2
