"""AdaIN (Huang and Belongie 2017)."""

import torch.nn.functional as F
from torch import Tensor

from ..base import StyleBackbone
from .base import MCT, PaperBackbone
from .layers import conv
from .vgg import VGG, decoder_steps, mean_and_spread


class AdaIN(PaperBackbone, StyleBackbone):
    side_multiple = 8

    def __init__(self, size: int = 256, form: str = MCT, vgg: int = 19) -> None:
        super().__init__(size, form, vgg=vgg)
        self.encoder, self.decoder = VGG(vgg), decoder_steps()
        self.end_with(conv(64, 3, padding="reflect"))

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        assert reference is not None
        return self.decode(self.transfer(planes, reference, self.encoder(reference)[-1]))

    def transfer(self, planes: Tensor, reference: Tensor, style: Tensor) -> Tensor:
        """The picture's relu4_1, with each channel's mean and spread taken from the reference's, `style`."""
        content: Tensor = self.encoder(planes)[-1]
        mean, spread = mean_and_spread(content, planes)
        new_mean, new_spread = mean_and_spread(style, reference)
        return (content - mean) / spread * new_spread + new_mean

    def decode(self, features: Tensor) -> Tensor:
        for before, after in (step.children() for step in self.decoder):
            features = after(F.interpolate(before(features), scale_factor=2))
        return features
