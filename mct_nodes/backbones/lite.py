"""The lite backbone: small enough to train on a laptop and to run in a few milliseconds."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..curves import Curves
from ..utils.tensors import channels_first, channels_last
from .base import Backbone, Fetch
from .layers import image_stats
from .layers.global_context import SCENE, GlobalContextBlock, mlp, normalised
from .layers.mobilenet import MobileNet, conv
from .layers.tone_head import ToneHead

FINE, COARSE = 32, 64  # channels on the grids at an eighth and a sixteenth of the picture


class Lite(Backbone):
    """Frozen MobileNet features and colour statistics, mixed on two grids by global context blocks."""

    side_multiple = 16
    capturable = True

    def __init__(self, size: int = 128, knots: int = 17, free_waves: int = 0) -> None:
        super().__init__(size, knots=knots, free_waves=free_waves)
        self.encoder = MobileNet().requires_grad_(False)  # training it as well was slower and no better
        self.read_scene = mlp(image_stats.SCENE_FEATURES, SCENE, SCENE)
        self.read_fine = mlp(image_stats.CELL_FEATURES + MobileNet.FINE, 2 * FINE, FINE)
        self.shrink = conv(FINE, COARSE, 3, 2)
        self.read_coarse = nn.Linear(MobileNet.COARSE, COARSE)
        self.coarse_exchanges = nn.ModuleList(GlobalContextBlock(COARSE) for _ in range(3))
        self.grow = nn.Linear(COARSE, FINE)
        self.fine_exchange = GlobalContextBlock(FINE)
        self.head = ToneHead(FINE, SCENE, knots, free_waves)

    def load_encoder(self, fetch: Fetch, photos: Tensor) -> None:
        self.encoder.load_state_dict(fetch(MobileNet.REPOSITORY))

    def forward(self, image: Tensor) -> Curves:
        return self.forward_head(self.extract_features(image))

    def extract_features(self, image: Tensor) -> tuple[Tensor, ...]:
        cell_statistics, scene_statistics = image_stats.measure(channels_first(image))
        fine_objects, coarse_objects = map(_on_grid, self.encoder(image_stats.at_one_contrast(image)))
        cells = torch.cat([cell_statistics, fine_objects], -1)
        return scene_statistics, cells, coarse_objects, image_stats.non_flat_gate(image)

    def forward_head(self, extracted: tuple[Tensor, ...]) -> Curves:
        scene_statistics, cells, coarse_objects, non_flat_gate = extracted
        scene, fine = self.read_scene(scene_statistics), self.read_fine(cells)
        coarse = channels_last(self.shrink(channels_first(fine))) + self.read_coarse(coarse_objects)
        for exchange in self.coarse_exchanges:
            coarse, scene = exchange(coarse, scene)
        grown = F.interpolate(channels_first(self.grow(coarse)), fine.shape[1:3], mode="bilinear", align_corners=True)
        fine, scene = self.fine_exchange(fine + channels_last(grown), scene)
        curves: Curves = self.head(normalised(fine), normalised(scene), non_flat_gate)
        return curves


def _on_grid(features: Tensor) -> Tensor:
    """Strided features start on the first pixel but stop a step short of the last, where the grid has a cell."""
    return normalised(channels_last(F.pad(features, (0, 1, 0, 1), "replicate"))) / 2
