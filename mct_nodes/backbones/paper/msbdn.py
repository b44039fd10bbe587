"""MSBDN with dense feature fusion (Dong et al. 2020)."""

import torch.nn.functional as F
from torch import Tensor, nn

from .base import MCT, PaperBackbone, paper_spec
from .layers import conv

WIDTHS = (16, 32, 64, 128, 256)


class Block(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(conv(width, width, padding="reflect"), nn.PReLU(), conv(width, width, padding="reflect"))

    def forward(self, features: Tensor) -> Tensor:
        return features.add(super().forward(features), alpha=0.1)  # type: ignore[no-untyped-call]


def _blocks(width: int, count: int = 3) -> nn.Sequential:
    return nn.Sequential(*(Block(width) for _ in range(count)))


def _rescale(inputs: int, outputs: int) -> nn.Sequential:
    """Wider features are smaller."""
    kind = nn.Conv2d if outputs > inputs else nn.ConvTranspose2d
    return nn.Sequential(kind(inputs, outputs, 4, 2, 1), nn.PReLU())


class Fusion(nn.Module):
    """Projects features to each earlier scale, and brings back how they differ from what was found there."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        """`widths` runs from the oldest scale to the present one."""
        super().__init__()
        self.away = nn.Sequential(*map(_rescale, widths[:0:-1], widths[-2::-1]))
        self.back = nn.Sequential(*map(_rescale, widths[:-1], widths[1:]))

    def forward(self, features: Tensor, memories: list[Tensor]) -> Tensor:
        for age, memory in enumerate(memories):
            features = features + self.back[age:](self.away[: len(memories) - age](features) - memory)
        return features


class MSBDN(PaperBackbone):
    training_spec = paper_spec(batch_size=16, learning_rate=1e-4)
    side_multiple = 16
    smallest_side = 32

    def __init__(self, size: int = 256, form: str = MCT) -> None:
        super().__init__(size, form)
        rising, falling = WIDTHS, WIDTHS[::-1]
        self.stem = conv(3, WIDTHS[0], 11, padding="reflect")
        self.encoder = nn.ModuleList(
            nn.ModuleList([_blocks(width), conv(width, 2 * width, 3, 2, "reflect"), Fusion(rising[: level + 2])])
            for level, width in enumerate(rising[:-1])
        )
        self.middle = _blocks(WIDTHS[-1], 18)
        self.decoder = nn.ModuleList(
            nn.ModuleList([nn.ConvTranspose2d(2 * width, width, 3, 2), _blocks(width), Fusion(falling[: level + 2])])
            for level, width in enumerate(falling[1:])
        )
        self.end_with(conv(WIDTHS[0], 3, padding="reflect"))

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        memories: list[Tensor] = [self.stem(planes)]
        skips = []
        for blocks, shrink, fusion in (level.children() for level in self.encoder):
            skips.append(blocks(memories[-1]) + memories[-1])
            memories.append(fusion(shrink(skips[-1]), memories))
        memories = [self.middle(2 * memories[-1]) + memories[-1]]
        for grow, blocks, fusion in (level.children() for level in self.decoder):
            skip = skips.pop()
            grown = F.interpolate(grow(memories[-1]), skip.shape[2:], mode="bilinear")
            memories.append(fusion(blocks(grown + skip) + skip, memories))
        return memories[-1]
