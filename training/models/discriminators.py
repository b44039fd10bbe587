"""The discriminators of the adversarial schemes, with least-squares losses."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mct_nodes.backbones.paper.layers import start_normal
from mct_nodes.utils.tensors import channels_first

POOL_SIZE = 50


def patch_discriminator(width: int = 64) -> nn.Sequential:
    """CycleGAN's, as the MCT authors have it."""
    return nn.Sequential(*_halvings(width, normed=True), nn.ZeroPad2d((2, 1, 2, 1)), nn.Conv2d(8 * width, 1, 4))


def unit_discriminator(width: int = 64) -> nn.Sequential:
    return nn.Sequential(*_halvings(width, normed=False), nn.Conv2d(8 * width, 1, 1))


def _halvings(width: int, normed: bool) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((3, width, 2 * width, 4 * width, 8 * width)):
        norm = [nn.InstanceNorm2d(outputs)] if normed and layers else []
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), *norm, nn.LeakyReLU(0.2)]
    return layers


class Discriminator(nn.Module):
    """A multi-scale LSGAN discriminator for one domain. Each network sees half the size of the one before."""

    def __init__(self, *scales: nn.Module) -> None:
        super().__init__()
        self.scales = nn.ModuleList(scales)
        start_normal(self)

    def forward(self, pictures: Tensor, label: float) -> Tensor:
        """The mean squared distance of the scores from `label`, summed over the scales."""
        planes, total = channels_first(pictures) * 2 - 1, pictures.new_zeros(())
        for network in self.scales:
            total = total + (network(planes).float() - label).square().mean()
            planes = F.avg_pool2d(planes, 3, 2, 1, count_include_pad=False)
        return total

    def generator_loss(self, fakes: Tensor) -> Tensor:
        """It gives the discriminator no gradient, so one backward pass can train both."""
        frozen = {name: parameter.detach() for name, parameter in self.named_parameters()}
        loss: Tensor = torch.func.functional_call(self, frozen, (fakes, 1.0))
        return loss

    def discriminator_loss(self, reals: Tensor, fakes: Tensor) -> Tensor:
        loss: Tensor = self(reals, 1.0) + self(fakes.detach(), 0.0)
        return loss


class Pool(nn.Module):
    """The image pool of Shrivastava et al. (2017). Once it is full, half of the new fakes are swapped for old ones."""

    fakes: Tensor
    filled: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("fakes", torch.zeros(POOL_SIZE, size, size, 3, dtype=torch.float16))
        self.register_buffer("filled", torch.tensor(0))

    @torch.no_grad()
    def forward(self, fakes: Tensor, generator: torch.Generator) -> Tensor:
        """Reads no tensor's value, so a GPU need not wait."""
        count, full = len(fakes), self.filled >= POOL_SIZE
        chosen = torch.randperm(max(2 * POOL_SIZE, count), generator=generator)[:count]
        following = self.filled + torch.arange(count, device=fakes.device)
        slots = torch.where(full, chosen.to(fakes.device, non_blocking=True), following).clamp(max=POOL_SIZE)
        stored = F.pad(self.fakes, (0, 0) * 3 + (0, 1))  # the spare slot takes the fakes that are not kept
        shown = torch.where((full & (slots < POOL_SIZE))[:, None, None, None], stored[slots].to(fakes), fakes)
        stored[slots] = fakes.half()
        self.fakes.copy_(stored[:POOL_SIZE])
        self.filled.add_(count).clamp_(max=POOL_SIZE)
        return shown
