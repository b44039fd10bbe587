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
    """Judges one domain. Each of its networks sees the pictures at half the size of the one before."""

    def __init__(self, *scales: nn.Module) -> None:
        super().__init__()
        self.scales = nn.ModuleList(scales)
        start_normal(self)

    def forward(self, pictures: Tensor, verdict: float) -> Tensor:
        planes, total = channels_first(pictures) * 2 - 1, pictures.new_zeros(())
        for network in self.scales:
            total = total + (network(planes).float() - verdict).square().mean()
            planes = F.avg_pool2d(planes, 3, 2, 1, count_include_pad=False)
        return total

    def generator_loss(self, fakes: Tensor) -> Tensor:
        """The generator's loss. The critic learns nothing from it, so one backward pass can train both."""
        frozen = {name: parameter.detach() for name, parameter in self.named_parameters()}
        loss: Tensor = torch.func.functional_call(self, frozen, (fakes, 1.0))
        return loss

    def discriminator_loss(self, reals: Tensor, fakes: Tensor) -> Tensor:
        loss: Tensor = self(reals, 1.0) + self(fakes.detach(), 0.0)
        return loss


class Pool(nn.Module):
    """Earlier fakes, half of which take the place of new ones, so that the critic does not forget them."""

    fakes: Tensor
    filled: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("fakes", torch.zeros(POOL_SIZE, size, size, 3, dtype=torch.float16))
        self.register_buffer("filled", torch.tensor(0))

    @torch.no_grad()
    def forward(self, fakes: Tensor, generator: torch.Generator) -> Tensor:
        shown = fakes.clone()
        places = torch.randint(2 * POOL_SIZE, (len(fakes),), generator=generator).tolist()
        for index, place in enumerate(places):
            if self.filled < POOL_SIZE:
                self.fakes[self.filled] = fakes[index].half()
                self.filled += 1
            elif place < POOL_SIZE:
                shown[index] = self.fakes[place]
                self.fakes[place] = fakes[index]
        return shown
