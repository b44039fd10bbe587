"""Our own backbone: small enough to train on a laptop and to run in a few milliseconds."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..curves import Curves
from .base import Backbone
from .layers import image_stats
from .layers.global_context import SCENE, Exchange, normalised, perceptron
from .layers.mobilenet import MobileNet, conv
from .layers.tone_head import ToneHead

FINE, COARSE = 32, 64


class Lite(Backbone):
    """An encoder says what things are, statistics say how they are lit, and the two meet in a grid of cells."""

    side_multiple = 16

    def __init__(self, size: int = 128, knots: int = 17, free_waves: int = 0) -> None:
        super().__init__(size, knots=knots, free_waves=free_waves)
        self.encoder = MobileNet().requires_grad_(False)  # training it as well was slower and no better
        self.read_scene = perceptron(image_stats.SCENE_FEATURES, SCENE, SCENE)
        self.read_fine = perceptron(image_stats.CELL_FEATURES + MobileNet.FINE, 2 * FINE, FINE)
        self.shrink = conv(FINE, COARSE, 3, 2)
        self.read_coarse = nn.Linear(MobileNet.COARSE, COARSE)
        self.coarse_exchanges = nn.ModuleList(Exchange(COARSE) for _ in range(3))
        self.grow = nn.Linear(COARSE, FINE)
        self.fine_exchange = Exchange(FINE)
        self.head = ToneHead(FINE, SCENE, knots, free_waves)

    def forward(self, image: Tensor) -> Curves:
        return self.decide(self.observe(image))

    def observe(self, image: Tensor) -> tuple[Tensor, ...]:
        cell_statistics, scene_statistics = image_stats.measure(image.movedim(-1, 1))
        fine_objects, coarse_objects = map(_on_grid, self.encoder(image_stats.at_one_contrast(image)))
        cells = torch.cat([cell_statistics, fine_objects], -1)
        return scene_statistics, cells, coarse_objects, image_stats.variety(image)

    def decide(self, observed: tuple[Tensor, ...]) -> Curves:
        scene_statistics, cells, coarse_objects, variety = observed
        scene, fine = self.read_scene(scene_statistics), self.read_fine(cells)
        coarse = self.shrink(fine.movedim(-1, 1)).movedim(1, -1) + self.read_coarse(coarse_objects)
        for exchange in self.coarse_exchanges:
            coarse, scene = exchange(coarse, scene)
        grown = F.interpolate(self.grow(coarse).movedim(-1, 1), fine.shape[1:3], mode="bilinear", align_corners=True)
        fine, scene = self.fine_exchange(fine + grown.movedim(1, -1), scene)
        curves: Curves = self.head(normalised(fine), normalised(scene), variety)
        return curves


def _on_grid(features: Tensor) -> Tensor:
    """Strided features start on the first pixel but stop a step short of the last, where the grid has a cell."""
    return normalised(F.pad(features, (0, 1, 0, 1), "replicate").movedim(1, -1)) / 2
