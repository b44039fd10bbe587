"""Our own backbone: small enough to train on a laptop and to run in a few milliseconds."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..curves import Curves
from . import statistics
from .base import Backbone
from .head import ToneHead
from .mobilenet import MobileNet, conv

FINE, COARSE, SCENE = 32, 64, 192
FLAT = 0.5 / 255


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class Exchange(nn.Module):
    """The scene learns from its cells; then each cell learns from its neighbours and the scene."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_scene = _perceptron(SCENE + 2 * width, SCENE, SCENE)
        self.from_scene = nn.Linear(SCENE, 2 * width)
        self.neighbours = conv(width, width, 3, groups=width)
        self.update = _perceptron(width, 2 * width, width)

    def forward(self, cells: Tensor, scene: Tensor) -> tuple[Tensor, Tensor]:
        flat = cells.flatten(1, 2)
        scene = scene + self.to_scene(torch.cat([_normalised(scene), flat.mean(1), flat.max(1).values], 1))
        gain, offset = self.from_scene(_normalised(scene))[:, None, None].chunk(2, -1)
        nearby = cells + self.neighbours(cells.movedim(-1, 1)).movedim(1, -1)
        return cells + self.update(torch.addcmul(offset, _normalised(nearby), 1 + gain)), scene


class Lite(Backbone):
    """An encoder says what things are, statistics say how they are lit, and the two meet in a grid of cells."""

    side_multiple = 16

    def __init__(self, size: int = 128, knots: int = 17) -> None:
        super().__init__(size, knots=knots)
        self.encoder = MobileNet().requires_grad_(False)  # training it as well was slower and no better
        self.read_scene = _perceptron(statistics.SCENE_FEATURES, SCENE, SCENE)
        self.read_fine = _perceptron(statistics.CELL_FEATURES + MobileNet.FINE, 2 * FINE, FINE)
        self.shrink = conv(FINE, COARSE, 3, 2)
        self.read_coarse = nn.Linear(MobileNet.COARSE, COARSE)
        self.coarse_exchanges = nn.ModuleList(Exchange(COARSE) for _ in range(3))
        self.grow = nn.Linear(COARSE, FINE)
        self.fine_exchange = Exchange(FINE)
        self.head = ToneHead(FINE, SCENE, knots)

    def forward(self, image: Tensor) -> Curves:
        planes = image.movedim(-1, 1)
        cell_statistics, scene_statistics = statistics.measure(planes)
        # The encoder gets every picture at one contrast, so that it sees as well in fog or darkness.
        centred = image - image.mean((1, 2, 3), keepdim=True)
        spread = (centred.square().mean((1, 2, 3), keepdim=True) + 1e-3).sqrt()
        fine_objects, coarse_objects = map(_on_grid, self.encoder((centred / spread).movedim(-1, 1)))

        scene = self.read_scene(scene_statistics)
        fine = self.read_fine(torch.cat([cell_statistics, fine_objects], -1))
        coarse = self.shrink(fine.movedim(-1, 1)).movedim(1, -1) + self.read_coarse(coarse_objects)
        for exchange in self.coarse_exchanges:
            coarse, scene = exchange(coarse, scene)
        grown = F.interpolate(self.grow(coarse).movedim(-1, 1), fine.shape[1:3], mode="bilinear", align_corners=True)
        fine, scene = self.fine_exchange(fine + grown.movedim(1, -1), scene)
        # A frame of one colour, as at the end of a fade, says nothing about its light and must stay as it is.
        sparse = image[:, ::4, ::4]
        variety = (sparse - sparse[:, :1, :1]).square().mean((1, 2, 3), keepdim=True)
        curves: Curves = self.head(_normalised(fine), _normalised(scene), variety / (variety + FLAT**2))
        return curves


def _normalised(features: Tensor) -> Tensor:
    return F.layer_norm(features, features.shape[-1:])


def _on_grid(features: Tensor) -> Tensor:
    """Strided features start on the first pixel but stop a step short of the last, where the grid has a cell."""
    return _normalised(F.pad(features, (0, 1, 0, 1), "replicate").movedim(1, -1)) / 2
