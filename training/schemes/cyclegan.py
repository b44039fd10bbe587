"""CycleGAN's training scheme (Zhu et al. 2017), with the MCT paper's loss on the base output."""

import torch
from torch import Tensor, nn

from mct_nodes.backbones import Backbone

from ..models.discriminators import Discriminator, Pool, patch_discriminator
from .base import SchemeContext
from .cycle import Unpaired, cycle_loss, reconstruction_loss
from .forward import render, softly_clamped

IDENTITY_WEIGHT, BASE_WEIGHT = 5.0, 1.0


class CycleGANScheme(Unpaired):
    def __init__(self, context: SchemeContext) -> None:
        super().__init__(context, [Discriminator(patch_discriminator()) for _ in range(2)], smallest_size=32)
        self.pools = nn.ModuleList(Pool(context.size) for _ in range(2))

    def one_way(
        self, way: int, there: Backbone, back: Backbone, source: Tensor, real: Tensor, generator: torch.Generator
    ) -> Tensor:
        shift, discriminator = self.context.shift, self.discriminator(way)
        fake, same = render(there, torch.cat([source, real]), shift, generator).main.chunk(2)
        fake = softly_clamped(fake)
        return (
            discriminator.generator_loss(fake)
            + cycle_loss(back, render(back, fake, shift, generator), source, BASE_WEIGHT)
            + IDENTITY_WEIGHT * reconstruction_loss(there, same, real)
            + discriminator.discriminator_loss(real, self.pools[way](fake, generator)) / 2
        )
