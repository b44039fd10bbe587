"""The unpaired schemes, which train both directions at once: CycleGAN's and UNIT's."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mct_nodes import InputError
from mct_nodes.backbones import Backbone
from mct_nodes.backbones.paper.unit import UNIT
from mct_nodes.utils.tensors import channels_first

from ..metrics.validation import SHEET_EXAMPLES, Sheet, gap_closed, psnr
from ..models.discriminators import Discriminator, Pool, patch_discriminator, unit_discriminator
from ..models.pretrained import mobilenet
from .base import Scheme, SchemeContext
from .forward import Rendering, reduced, render, softly_clamped

CYCLE, IDENTITY = 10.0, 5.0


class GeneratorPair(nn.Module):
    def __init__(self, there: Backbone, back: Backbone) -> None:
        super().__init__()
        self.there, self.back = there, back


class Unpaired(Scheme):
    """A subclass says what one direction costs."""

    def __init__(self, context: SchemeContext, critics: list[Discriminator], smallest_size: int) -> None:
        super().__init__(context)
        if context.size < smallest_size:
            raise InputError(f"This scheme's critic needs a --size of at least {smallest_size}.")
        assert context.goal is not None
        self.domains = context.data, context.goal
        self.critics = nn.ModuleList(critics)  # of the goal, then of the source

    def one_way(
        self, way: int, there: Backbone, back: Backbone, source: Tensor, real: Tensor, generator: torch.Generator
    ) -> Tensor:
        """The generators' loss and the critic's, for turning `source` into something like `real`."""
        raise NotImplementedError

    def critic(self, way: int) -> Discriminator:
        critic = self.critics[way]
        assert isinstance(critic, Discriminator)
        return critic

    def draw(self, network: GeneratorPair, generator: torch.Generator) -> list[Tensor]:
        context = self.context
        return [data.draw(context.batch_size, context.size, generator).to(context.device) for data in self.domains]

    def loss(self, network: GeneratorPair, batch: list[Tensor], generator: torch.Generator) -> Tensor:
        a, b = batch
        forwards = self.one_way(0, network.there, network.back, a, b, generator)
        return forwards + self.one_way(1, network.back, network.there, b, a, generator)

    def scores(self, network: GeneratorPair, sheet: Path) -> dict[str, float]:
        """Means over both directions."""
        size, device, drawn = self.context.size, self.context.device, Sheet()
        encoder, gaps, trips = mobilenet().to(device), [], []
        a, b = (data.whole(data.validation[:SHEET_EXAMPLES], size)[:, 0].to(device) for data in self.domains)
        for there, back, source, real in ((network.there, network.back, a, b), (network.back, network.there, b, a)):
            result = self._translated(there, source)
            returned = self._translated(back, result)
            drawn.add(*(pictures[: SHEET_EXAMPLES // 2] for pictures in (source, result, returned)))
            gaps.append(gap_closed(encoder, source, result, real))
            trips.append(psnr(returned, source))
        drawn.write(sheet)
        return {"gap_closed": sum(gaps) / 2, "round_trip_psnr": torch.cat(trips).mean().item()}

    def _translated(self, network: Backbone, pictures: Tensor) -> Tensor:
        return torch.cat([render(network, some).main for some in pictures.split(self.context.batch_size)]).clamp(0, 1)


def round_trip(returned: Rendering, source: Tensor, base_weight: float) -> Tensor:
    """The cycle loss, and equation 11: the base output must find its way back too."""
    loss = CYCLE * F.l1_loss(returned.main, source)
    if returned.base is None:
        return loss
    return loss + base_weight * F.l1_loss(returned.base, reduced(source, returned.base.shape[1]))


class CycleGANScheme(Unpaired):
    def __init__(self, context: SchemeContext) -> None:
        super().__init__(context, [Discriminator(patch_discriminator()) for _ in range(2)], smallest_size=32)
        self.pools = nn.ModuleList(Pool(context.size) for _ in range(2))

    def one_way(
        self, way: int, there: Backbone, back: Backbone, source: Tensor, real: Tensor, generator: torch.Generator
    ) -> Tensor:
        shift, critic = self.context.shift, self.critic(way)
        fake = softly_clamped(render(there, source, shift, generator).main)
        # The published weights are for pictures from -1 to 1, where every difference is twice as large.
        errors = round_trip(render(back, fake, shift, generator), source, base_weight=1)
        errors = errors + IDENTITY * F.l1_loss(render(there, real, shift, generator).main, real)
        return (
            critic.generator_loss(fake)
            + 2 * errors
            + critic.discriminator_loss(real, self.pools[way](fake, generator)) / 2
        )


class UnitScheme(Unpaired):
    """Each direction holds its source's encoder and its goal's decoder, so rebuilding a picture takes one of each."""

    REBUILD, LATENT = 10.0, 0.01

    def __init__(self, context: SchemeContext) -> None:
        critics = [Discriminator(*(unit_discriminator() for _ in range(3))) for _ in range(2)]
        super().__init__(context, critics, smallest_size=64)

    def one_way(
        self, way: int, there: Backbone, back: Backbone, source: Tensor, real: Tensor, generator: torch.Generator
    ) -> Tensor:
        assert isinstance(there, UNIT) and isinstance(back, UNIT)

        def decoded(network: UNIT, latent: Tensor, pictures: Tensor) -> Rendering:
            noisy = latent + torch.randn(latent.shape, generator=generator).to(latent)
            outputs = network.finish(network.decoder(noisy), pictures)
            return render(network, pictures, self.context.shift, generator, outputs)

        latent = there.encode(channels_first(source))
        fake = softly_clamped(decoded(there, latent, source).main)
        fake_latent = back.encode(channels_first(fake))
        errors = round_trip(decoded(back, fake_latent, fake), source, base_weight=10)
        errors = errors + self.REBUILD * F.l1_loss(decoded(back, latent, source).main, source)
        latents = self.LATENT * (latent.float().square().mean() + fake_latent.float().square().mean())
        return (
            self.critic(way).generator_loss(fake)
            + 2 * errors
            + latents
            + self.critic(way).discriminator_loss(real, fake)
        )
