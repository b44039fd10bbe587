"""The lite style network's features of a picture, and the statistics that compare those of two pictures."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import colour_stats
from ...utils.colour import to_ycc
from ...utils.tensors import channels_first, channels_last, device_constant

CELLS, CELL_SIDE = 16, 4  # cells along a side, and colour samples along a cell's side
LIGHT_FEATURES, QUANTILES = 10, 16
SPARSE_SAMPLES = (1, 7, 8, 14)  # one from each row and column of a cell
HEIGHTS = tuple(3 * (cell // CELLS) / (CELLS - 1) - 1.5 for cell in range(CELLS**2))


class ImageFeatures(NamedTuple):
    colours: Tensor  # [pictures, cells, samples, 3]
    weights: Tensor  # [pictures, cells, samples]
    cell_weights: Tensor  # [pictures, cells], which add up to 1
    moments: Tensor  # [pictures, cells, 5, 5]
    cells: Tensor  # [pictures, cells, features]
    scene: Tensor  # [pictures, features]
    embeddings: Tensor  # [pictures, cells, features], unit vectors distilled from the teacher's
    keys: Tensor  # [pictures, attention heads, cells, features]


def patches(pictures: Tensor) -> Tensor:
    """Each cell's pixels: [pictures, cells, pixels, channels]."""
    by_cell: Tensor = pictures.unflatten(2, (CELLS, -1)).unflatten(1, (CELLS, -1)).transpose(2, 3)
    return by_cell.flatten(3, 4).flatten(1, 2)


def samples(pictures: Tensor) -> Tensor:
    return patches(channels_last(F.interpolate(channels_first(pictures), CELLS * CELL_SIDE, mode="bilinear")))


def light_features(moments: Tensor) -> Tensor:
    """Each cell's colour (absolute, and standardised over the picture), contrast and height, scaled to about ±2."""
    colour = moments[..., 0, 1:4]
    std, mean = torch.std_mean(colour, 1, keepdim=True)
    contrast = (moments[..., 1, 1:2] - colour[..., :1].square()).relu().sqrt() / (std[..., :1] + 0.03)
    return torch.cat(
        [
            colour[..., :1] * 4 - 2,
            colour[..., 1:] * 6 / (colour[..., :1] + 0.15),
            (colour[..., :1] + 0.03).log() + 1,
            (colour - mean) / (std + 0.01),
            (contrast + 0.02).log() + 1.5,
            contrast * 2 - 1,
            device_constant(HEIGHTS, colour)[:, None].expand_as(contrast),
        ],
        -1,
    )


def attend(queries: Tensor, among: ImageFeatures) -> tuple[Tensor, Tensor]:
    """Attention with a Gaussian kernel over the cells of `among`, and each query's largest logit."""
    bias = among.cell_weights.log()[:, None] - among.keys.square().sum(3) / 2
    logits = torch.baddbmm(bias.flatten(0, 1)[:, None], queries.flatten(0, 1), among.keys.flatten(0, 1).mT)
    logits = logits.unflatten(0, queries.shape[:2])
    return logits.softmax(3), logits.detach().amax(3, keepdim=True)


def whole_moments(picture: ImageFeatures) -> Tensor:
    return (picture.cell_weights[:, None] @ picture.moments.flatten(2)).view(-1, 5, 5)


def pooled_moments(attention: Tensor, cell_weights: Tensor, moments: Tensor) -> Tensor:
    """The moments that each head attends to, then the whole picture's: [pictures, heads + 1, cells, 4, 4]."""
    flat = moments[..., :4, :4].flatten(2)
    whole = (cell_weights[:, None] @ flat).expand(-1, CELLS**2, -1)
    return torch.cat([attention.flatten(1, 2) @ flat, whole], 1).view(len(flat), -1, CELLS**2, 4, 4)


def luma_samples(given: ImageFeatures, wanted: ImageFeatures) -> tuple[Tensor, Tensor]:
    """A few samples of each cell in both pictures, [2 * frames, cells * 4], and their weights within their cells."""
    some = device_constant(SPARSE_SAMPLES, given.colours, torch.long)
    colours = torch.cat([given.colours, wanted.colours]).index_select(2, some)
    weights = torch.cat([given.weights, wanted.weights]).index_select(2, some)
    return to_ycc(colours)[..., 0].flatten(1), F.normalize(weights, 1, 2)


def luma_quantiles(sampled: tuple[Tensor, Tensor], given_weights: Tensor, wanted_weights: Tensor) -> Tensor:
    """Of `luma_samples`, with these weights for the cells: [frames, 2, QUANTILES]."""
    luma, weights = sampled
    weights = weights * torch.cat([given_weights, wanted_weights])[..., None]
    return colour_stats.quantiles(luma, weights.flatten(1), QUANTILES).view(2, -1, QUANTILES).transpose(0, 1)


def chroma_gain(given: Tensor, wanted: Tensor, grey_chroma: float, flat_std: float) -> Tensor:
    """From the moments of two whole pictures: 1, falling to 0 for a black-and-white reference. [frames, 1].

    That is one whose root mean square chroma is below both `grey_chroma` and the picture's own. A reference whose luma
    deviates by less than `flat_std`, such as a white sky, shows too little to tell, and counts less.
    """
    own, other = (side[:, 2, 2:3] + side[:, 3, 3:4] for side in (given, wanted))
    if flat_std:
        variance = wanted[:, 1, 1:2] - wanted[:, 0, 1:2].square()
        other = other + (flat_std**2 - variance).relu() * (grey_chroma / flat_std) ** 2
    return ((other + 1e-12) / (own.clamp(max=grey_chroma**2) + 1e-12)).clamp(max=1).sqrt()
