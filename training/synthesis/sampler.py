"""Random parameters for a batch of photos [pictures, channels, height, width]: one value or field for each picture."""

import copy
import functools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import device_constant

Range = tuple[float, float]
Change = Callable[[Tensor, "RandomParams"], Tensor]


class RandomParams:
    """Values are drawn on the CPU and sent to the photos' device without waiting, so a seed means the same anywhere."""

    def __init__(self, photos: Tensor, generator: torch.Generator) -> None:
        self.count, _, self.height, self.width = photos.shape
        self.generator, self.device = generator, photos.device
        self.y = torch.linspace(0, 1, self.height, device=self.device)[:, None]
        self.x = torch.linspace(0, 1, self.width, device=self.device)

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """[pictures, channels, 1, 1], like the next three."""
        return self.send(torch.empty(self.count, channels, 1, 1).uniform_(low, high, generator=self.generator))

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, std: float | Tensor, channels: int = 1) -> Tensor:
        return std * self.send(torch.randn(self.count, channels, 1, 1, generator=self.generator))

    def chance(self, probability: float | Tensor) -> Tensor:
        """1 or 0."""
        return (self.uniform(0, 1) < probability).float()

    def integers(self, high: int) -> Tensor:
        """[pictures], from 0 to below `high`."""
        return self.send(torch.randint(high, (self.count,), generator=self.generator))

    def colour(self, *channels: float) -> Tensor:
        """A fixed colour, [1, channels, 1, 1]."""
        return device_constant(channels, self.x).view(1, -1, 1, 1)

    def noise(self, rows: int, columns: int) -> Tensor:
        """A smooth field [pictures, 1, height, width] with a deviation near 1, from a grid of random values."""
        coarse = self.send(torch.randn(self.count, 1, rows, columns, generator=self.generator))
        down, across = _upsampling(rows, self.height, self.device), _upsampling(columns, self.width, self.device)
        return down @ (coarse @ across.T)

    def skyline(self) -> Tensor:
        """A line across the picture around 0, [pictures, 1, 1, width]: hills, with buildings on some."""

        def line(points: int, mode: str) -> Tensor:
            return F.interpolate(self.normal(1, points).view(-1, 1, points), self.width, mode=mode)[:, :, None]

        hills = (line(4, "linear") + line(11, "linear") / 3 + line(40, "linear") / 10) * self.uniform(0, 0.12)
        return hills - line(19, "nearest").relu() * self.uniform(0, 0.12) * self.chance(0.35)

    def for_some(self, chosen: float | Tensor, photos: Tensor, change: Change) -> Tensor:
        """The photos with some changed: a random share of them, or those for which a tensor is above 0.

        A share is cheaper, since only its pictures are computed.
        """
        if isinstance(chosen, Tensor):
            return torch.where(chosen > 0, change(photos, self), photos)
        return self.one_of(photos, (chosen, change))

    def one_of(self, photos: Tensor, *changes: tuple[float, Change]) -> Tensor:
        """Gives each change its share of the photos. No photo gets two."""
        draws, below = torch.rand(self.count, generator=self.generator), 0.0
        for share, change in changes:
            which = ((draws >= below) & (draws < below + share)).nonzero()[:, 0]
            below += share
            if len(which):
                fewer, which = copy.copy(self), self.send(which)
                fewer.count = len(which)
                photos = photos.index_copy(0, which, change(photos[which], fewer))
        return photos

    def send(self, values: Tensor) -> Tensor:
        return values.to(self.device, non_blocking=True)


def on_input(change: Change) -> Change:
    """The change, for pairs whose first three channels are the input and whose last three are the target."""
    return lambda pairs, rng: torch.cat([change(pairs[:, :3], rng), pairs[:, 3:]], 1)


@functools.cache
def _upsampling(points: int, pixels: int, device: torch.device) -> Tensor:
    """[pixels, points]: bicubic to four times the points, and linear from there."""
    finer = F.interpolate(torch.eye(points)[None, None], (min(4 * points, pixels), points), mode="bicubic")
    return F.interpolate(finer, (pixels, points), mode="bilinear")[0, 0].to(device)
