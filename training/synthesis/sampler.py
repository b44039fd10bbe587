"""Random numbers and shapes, one for each picture of a batch, that broadcast against it."""

import copy
import functools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


class RandomParams:
    def __init__(self, photos: Tensor, generator: torch.Generator) -> None:
        self.count, _, self.height, self.width = photos.shape
        self.generator = generator
        self.y = torch.linspace(0, 1, self.height)[:, None]
        self.x = torch.linspace(0, 1, self.width)

    def uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.count, 1, 1, 1, generator=self.generator)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, spread: float | Tensor, channels: int = 1) -> Tensor:
        return spread * torch.randn(self.count, channels, 1, 1, generator=self.generator)

    def chance(self, probability: float | Tensor) -> Tensor:
        """1 or 0."""
        return (self.uniform(0, 1) < probability).float()

    def for_some(self, chosen: Tensor, photos: Tensor, change: Callable[[Tensor, "RandomParams"], Tensor]) -> Tensor:
        """The photos, with those for which `chosen` is above 0 changed in place. The rest cost nothing."""
        if (which := chosen.flatten() > 0).any():
            photos[which] = change(photos[which], self.of(which))
        return photos

    def of(self, which: Tensor) -> "RandomParams":
        """The parameters for the pictures that these booleans pick."""
        fewer = copy.copy(self)
        fewer.count = int(which.sum())
        return fewer

    def noise(self, rows: int, columns: int) -> Tensor:
        """A smooth field of about unit spread, with that many bumps down and across."""
        coarse = torch.randn(self.count, 1, rows, columns, generator=self.generator)
        return _smoothly(rows, self.height) @ (coarse @ _smoothly(columns, self.width).T)

    def skyline(self) -> Tensor:
        """A line across the picture around 0, [pictures, 1, 1, width]: hills, with buildings on some."""

        def line(points: int, mode: str) -> Tensor:
            heights = torch.randn(self.count, 1, points, generator=self.generator)
            return F.interpolate(heights, self.width, mode=mode)[:, :, None]

        hills = (line(4, "linear") + line(11, "linear") / 3 + line(40, "linear") / 10) * self.uniform(0, 0.12)
        return hills - line(19, "nearest").relu() * self.uniform(0, 0.12) * self.chance(0.35)


@functools.cache
def _smoothly(points: int, pixels: int) -> Tensor:
    """[pixels, points]: enlarges along one axis, by cubics to four times the points and by lines from there."""
    finer = F.interpolate(torch.eye(points)[None, None], (min(4 * points, pixels), points), mode="bicubic")
    return F.interpolate(finer, (pixels, points), mode="bilinear")[0, 0]
