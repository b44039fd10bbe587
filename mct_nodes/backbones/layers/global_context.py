"""A block that mixes a grid of cell features with one global token, the scene vector."""

import torch
from torch import Tensor, nn

from ...utils.tensors import channels_first, channels_last
from .mobilenet import conv

SCENE = 192  # channels of the scene vector


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def normalised(features: Tensor) -> Tensor:
    return torch.layer_norm(features, features.shape[-1:])


class GlobalContextBlock(nn.Module):
    """Pools the cells into the scene vector, then updates them by a depthwise convolution, FiLM and an MLP."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_scene = mlp(SCENE + 2 * width, SCENE, SCENE)
        self.from_scene = nn.Linear(SCENE, 2 * width)
        self.neighbours = conv(width, width, 3, groups=width)
        self.update = mlp(width, 2 * width, width)

    def forward(self, cells: Tensor, scene: Tensor) -> tuple[Tensor, Tensor]:
        flat = cells.flatten(1, 2)
        scene = scene + self.to_scene(torch.cat([normalised(scene), flat.mean(1), flat.max(1).values], 1))
        gain, offset = self.from_scene(normalised(scene))[:, None, None].chunk(2, -1)
        nearby = cells + channels_last(self.neighbours(channels_first(cells)))
        return cells + self.update(torch.addcmul(offset, normalised(nearby), 1 + gain)), scene
