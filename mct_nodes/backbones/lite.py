"""The lite backbone: small enough to train on a laptop and to run in a few milliseconds."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..curves import Curves
from ..ops.interpolation import hat_basis
from ..ops.slicing.portable import transform
from ..utils.tensors import channels_first, channels_last
from .base import Backbone, Fetch, constant
from .layers import image_stats
from .layers.global_context import SCENE, GlobalContextBlock, mlp, normalised
from .layers.mobilenet import MobileNet, conv
from .layers.tone_head import ToneHead

FINE, COARSE = 32, 64  # channels on the grids at an eighth and a sixteenth of the picture


class Lite(Backbone):
    """Frozen MobileNet features and colour statistics, mixed on two grids by global context blocks.

    With `refines`, it looks again at its own result and corrects what is left. It is still trained on one pass.
    """

    side_multiple = 16
    capturable = True

    def __init__(self, size: int = 128, knots: int = 17, free_waves: int = 0, refines: bool = False) -> None:
        super().__init__(size, knots=knots, free_waves=free_waves, refines=refines)
        self.encoder = MobileNet().requires_grad_(False)  # training it as well was slower and no better
        self.read_scene = mlp(image_stats.SCENE_FEATURES, SCENE, SCENE)
        self.read_fine = mlp(image_stats.CELL_FEATURES + MobileNet.FINE, 2 * FINE, FINE)
        self.shrink = conv(FINE, COARSE, 3, 2)
        self.read_coarse = nn.Linear(MobileNet.COARSE, COARSE)
        self.coarse_exchanges = nn.ModuleList(GlobalContextBlock(COARSE) for _ in range(3))
        self.grow = nn.Linear(COARSE, FINE)
        self.fine_exchange = GlobalContextBlock(FINE)
        self.head = ToneHead(FINE, SCENE, knots, free_waves)
        self.identity = constant(Curves.identity(knots).knots)

    def load_encoder(self, fetch: Fetch, photos: Tensor) -> None:
        self.encoder.load_state_dict(fetch(MobileNet.REPOSITORY))

    def forward(self, image: Tensor) -> Curves:
        curves = self.forward_head(self.extract_features(image))
        if not self.settings["refines"]:
            return curves
        second = self.forward_head(self.extract_features(transform(image, curves).clamp(0, 1)))
        # The second change is small, so it is looked up where the first takes greys. The sum is then plain curves.
        places = hat_basis(curves.knots.sum(3).mT.clamp(0, 1), curves.knots.shape[4])
        return Curves(curves.knots + places @ (second.knots - self.identity))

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
