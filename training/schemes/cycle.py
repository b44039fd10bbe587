"""What the cycle-consistent schemes share: two generators, two discriminators and the reconstruction losses."""

from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mct_nodes import InputError
from mct_nodes.backbones import Backbone
from mct_nodes.backbones.paper.base import BASE, MCT

from ..data.dataset import Sample
from ..metrics.validation import SHEET_EXAMPLES, Sheet, gap_closed, psnr
from ..models.discriminators import Discriminator
from ..models.pretrained import mobilenet
from .base import Scheme, SchemeContext, sample_each
from .forward import Rendering, reduced, render

CYCLE_WEIGHT = 10.0
PUBLISHED_RANGE = 2  # the published loss weights are for pictures from -1 to 1
HUBER_BETA = 0.2  # errors below this are penalised quadratically


class GeneratorPair(nn.Module):
    def __init__(self, there: Backbone, back: Backbone) -> None:
        super().__init__()
        self.there, self.back = there, back


class Unpaired(Scheme):
    """A subclass defines the loss of one direction."""

    def __init__(self, context: SchemeContext, discriminators: list[Discriminator], smallest_size: int) -> None:
        super().__init__(context)
        if context.size < smallest_size:
            raise InputError(f"This scheme's discriminator needs a --size of at least {smallest_size}.")
        assert context.goal is not None
        self.domains = context.data, context.goal
        self.sampler = partial(sample_each, tuple(partial(data.sample, context.batch_size) for data in self.domains))
        self.critics = nn.ModuleList(discriminators)  # of the goal, then of the source; checkpoints hold this name

    def one_way(
        self, way: int, there: Backbone, back: Backbone, source: Tensor, real: Tensor, generator: torch.Generator
    ) -> Tensor:
        """The generators' loss plus the discriminator's, for translating `source` into the domain of `real`."""
        raise NotImplementedError

    def discriminator(self, way: int) -> Discriminator:
        discriminator = self.critics[way]
        assert isinstance(discriminator, Discriminator)
        return discriminator

    def prepare(self, network: GeneratorPair, sample: list[Sample], generator: torch.Generator) -> list[Tensor]:
        return [each.cropped(self.context.size)[:, 0] for each in sample]

    def loss(self, network: GeneratorPair, batch: list[Tensor], generator: torch.Generator) -> Tensor:
        a, b = batch
        forwards = self.one_way(0, network.there, network.back, a, b, generator)
        return forwards + self.one_way(1, network.back, network.there, b, a, generator)

    def scores(self, network: GeneratorPair, sheet: Path) -> dict[str, float]:
        """Means over both directions."""
        size, device, shown = self.context.size, self.context.device, Sheet()
        encoder, gaps, trips = mobilenet().to(device), [], []
        a, b = (data.whole(data.validation[:SHEET_EXAMPLES], size)[:, 0].to(device) for data in self.domains)
        for there, back, source, real in ((network.there, network.back, a, b), (network.back, network.there, b, a)):
            result = self._translated(there, source)
            returned = self._translated(back, result)
            shown.add(*(pictures[: SHEET_EXAMPLES // 2] for pictures in (source, result, returned)))
            gaps.append(gap_closed(encoder, source, result, real))
            trips.append(psnr(returned, source))
        shown.write(sheet)
        return {"gap_closed": sum(gaps) / 2, "round_trip_psnr": torch.cat(trips).mean().item()}

    def _translated(self, network: Backbone, pictures: Tensor) -> Tensor:
        return torch.cat([render(network, some).main for some in pictures.split(self.context.batch_size)]).clamp(0, 1)


def reconstruction_loss(network: Backbone, result: Tensor, target: Tensor) -> Tensor:
    """L1 as published, or the Huber loss for a network without a base output.

    Such a network starts as the identity, where every reconstruction is exact. L1 has its full slope there, which is
    steeper than the adversarial loss, so the network would never move.
    """
    beta = 0.0 if network.settings.get("form") in (MCT, BASE) else HUBER_BETA
    return PUBLISHED_RANGE * F.smooth_l1_loss(result, target, beta=beta)


def cycle_loss(network: Backbone, returned: Rendering, source: Tensor, base_weight: float) -> Tensor:
    """The cycle-consistency loss, plus `base_weight` times equation 11, which asks the same of the base output."""
    loss = CYCLE_WEIGHT * reconstruction_loss(network, returned.main, source)
    if returned.base is None:
        return loss
    return loss + base_weight * reconstruction_loss(network, returned.base, reduced(source, returned.base.shape[1]))
