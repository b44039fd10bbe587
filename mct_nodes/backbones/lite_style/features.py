"""What the lite style network makes of a picture, and the measurements that compare two such readings."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import colour_stats
from ...utils.colour import to_ycc
from ...utils.tensors import channels_first, channels_last

CELLS, CELL_SIDE = 16, 4  # cells along a side, and colour samples along a cell's side
LIGHT, LEVELS = 10, 16
ALMOST_GREY = 0.012


class Reading(NamedTuple):
    colours: Tensor  # [pictures, cells, samples, 3]
    weights: Tensor  # [pictures, cells, samples]
    shares: Tensor  # [pictures, cells], of the picture's weight
    moments: Tensor  # [pictures, cells, 5, 5]
    cells: Tensor  # [pictures, cells, features]
    scene: Tensor  # [pictures, features]
    subjects: Tensor  # [pictures, cells, features], unit vectors
    keys: Tensor  # [pictures, ways of matching, cells, features]


def patches(pictures: Tensor) -> Tensor:
    """Each cell's pixels: [pictures, cells, pixels, channels]."""
    by_cell: Tensor = pictures.unflatten(2, (CELLS, -1)).unflatten(1, (CELLS, -1)).transpose(2, 3)
    return by_cell.flatten(3, 4).flatten(1, 2)


def samples(pictures: Tensor) -> Tensor:
    return patches(channels_last(F.interpolate(channels_first(pictures), CELLS * CELL_SIDE, mode="bilinear")))


def light(moments: Tensor) -> Tensor:
    """What the encoder ignores: each cell's colour, plain and against the picture's, its contrast and its height."""
    colour = moments[..., 0, 1:4]
    spread, mean = torch.std_mean(colour, 1, keepdim=True)
    contrast = (moments[..., 1, 1:2] - colour[..., :1].square()).relu().sqrt() / (spread[..., :1] + 0.03)
    height = torch.linspace(-1.5, 1.5, CELLS, device=colour.device).repeat_interleave(CELLS)[:, None]
    return torch.cat(
        [
            colour[..., :1] * 4 - 2,
            colour[..., 1:] * 6 / (colour[..., :1] + 0.15),
            (colour[..., :1] + 0.03).log() + 1,
            (colour - mean) / (spread + 0.01),
            (contrast + 0.02).log() + 1.5,
            contrast * 2 - 1,
            height.expand_as(contrast),
        ],
        -1,
    )


def attend(keys: Tensor, among: Reading) -> tuple[Tensor, Tensor]:
    """Weights over the cells of `among` for each key, and how well its best cell matches."""
    bias = among.shares.log()[:, None] - among.keys.square().sum(3) / 2
    likeness = torch.baddbmm(bias.flatten(0, 1)[:, None], keys.flatten(0, 1), among.keys.flatten(0, 1).mT)
    likeness = likeness.unflatten(0, keys.shape[:2])
    return likeness.softmax(3), likeness.detach().amax(3, keepdim=True)


def gather(attention: Tensor, shares: Tensor, moments: Tensor) -> Tensor:
    """The moments of each cell's like in each way of matching, and last those of the whole picture."""
    flat = moments[..., :4, :4].flatten(2)
    whole = (shares[:, None] @ flat).expand(-1, CELLS**2, -1)
    return torch.cat([attention.flatten(1, 2) @ flat, whole], 1).view(len(flat), -1, CELLS**2, 4, 4)


def levels(given: Reading, wanted: Reading, given_shares: Tensor, wanted_shares: Tensor) -> Tensor:
    """Quantiles of brightness in both pictures, with their cells weighted by the shares: [frames, 2, LEVELS]."""
    some = [1, 7, 8, 14]  # one sample from each row and column of a cell
    colours = torch.cat([given.colours, wanted.colours])[:, :, some]
    weights = F.normalize(torch.cat([given.weights, wanted.weights])[:, :, some], 1, 2)
    weights = weights * torch.cat([given_shares, wanted_shares])[..., None]
    found = colour_stats.quantiles(to_ycc(colours)[..., 0].flatten(1), weights.flatten(1), LEVELS)
    return found.view(2, -1, LEVELS).transpose(0, 1)


def colourfulness(given: Reading, wanted: Reading) -> Tensor:
    """A gain on colour: 1, falling to 0 for a black-and-white reference."""
    own, other = (
        (side.shares * (side.moments[..., 2, 2] + side.moments[..., 3, 3])).sum(1, keepdim=True)
        for side in (given, wanted)
    )
    return ((other + 1e-12) / (own.clamp(max=ALMOST_GREY**2) + 1e-12)).clamp(max=1).sqrt()
