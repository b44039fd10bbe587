"""UNIT's training scheme (Liu et al. 2017), with the MCT paper's loss on the base output."""

import torch
from torch import Tensor

from mct_nodes.backbones import Backbone
from mct_nodes.backbones.paper.unit import UNIT
from mct_nodes.utils.tensors import channels_first

from ..models.discriminators import Discriminator, unit_discriminator
from .base import SchemeContext
from .cycle import Unpaired, cycle_loss, reconstruction_loss
from .forward import Rendering, render, softly_clamped

AUTOENCODER_WEIGHT, BASE_WEIGHT, KL_WEIGHT = 10.0, 10.0, 0.01
SCALES = 3


class UNITScheme(Unpaired):
    """Each direction holds its source's encoder and its goal's decoder, so an autoencoder takes one of each."""

    def __init__(self, context: SchemeContext) -> None:
        discriminators = [Discriminator(*(unit_discriminator() for _ in range(SCALES))) for _ in range(2)]
        super().__init__(context, discriminators, smallest_size=64)

    def one_way(
        self, way: int, there: Backbone, back: Backbone, source: Tensor, real: Tensor, generator: torch.Generator
    ) -> Tensor:
        assert isinstance(there, UNIT) and isinstance(back, UNIT)
        # The latent noise is too large to draw on the CPU, so the step's generator seeds the device's.
        torch.manual_seed(int(torch.randint(2**62, (), generator=generator)))

        def decoded(network: UNIT, latent: Tensor, pictures: Tensor) -> Rendering:
            outputs = network.finish(network.decoder(latent + torch.randn_like(latent)), pictures)
            return render(network, pictures, self.context.shift, generator, outputs)

        latent, discriminator = there.encode(channels_first(source)), self.discriminator(way)
        fake = softly_clamped(decoded(there, latent, source).main)
        fake_latent = back.encode(channels_first(fake))
        return (
            discriminator.generator_loss(fake)
            + cycle_loss(back, decoded(back, fake_latent, fake), source, BASE_WEIGHT)
            + AUTOENCODER_WEIGHT * reconstruction_loss(back, decoded(back, latent, source).main, source)
            + KL_WEIGHT * (latent.float().square().mean() + fake_latent.float().square().mean())
            + discriminator.discriminator_loss(real, fake)
        )
