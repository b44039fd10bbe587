"""Where a photo shows sky, water, plants, skin and people, at the resolution of its pixels."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from ..data.dataset import Data
from . import labels
from .dinov2 import SIDE

# Of the joint bilateral upsampling: in RGB, and in shares of the picture's height and width.
COLOUR_SIGMA, DOWN_SIGMA, ACROSS_SIGMA = 0.07, 0.08, 0.12
MIN_LOGIT = -40  # below this, softmax gives denormal numbers, which are very slow


def load_regions(data: Data, folder: Path, device: torch.device) -> Tensor:
    """Probabilities of labels.REGIONS, on the CPU: float16 [photos, regions, SIDE, SIDE]."""
    return labels.regions(labels.load_labels(data, folder, device)).clone()


def with_regions(photos: Tensor, maps: Tensor) -> Tensor:
    """Photos [photos, 3, size, size], with the maps of `load_regions` as further channels."""
    maps, guide = _joint_bilateral(photos.contiguous(), maps)
    maps[:, labels.SKY] = _flood_fill(maps[:, labels.SKY], guide) * linear_step(maps[:, labels.PERSON], 0.8, 0.4)
    return torch.cat([photos, F.interpolate(maps, photos.shape[2:], mode="bilinear")], 1)


def upsample_maps(photos: Tensor, maps: Tensor) -> Tensor:
    """Maps [photos, channels, SIDE, SIDE] at the photos' size, with their outlines on the photos' edges."""
    return F.interpolate(_joint_bilateral(photos, maps)[0], photos.shape[2:], mode="bilinear")


def _joint_bilateral(photos: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Joint bilateral upsampling (Kopf et al. 2007) to about four times the size, and the photos at that size."""
    coarse, finer = (F.adaptive_avg_pool2d(photos, side) for side in (SIDE, 2 * SIDE))
    # A patch that straddles an edge says little about either side.
    variance = (F.adaptive_avg_pool2d(photos.square(), SIDE) - coarse.square()).sum(1, keepdim=True)
    keys = _bilateral_coordinates(coarse)
    bias = -keys.square().sum(2)[:, None] / 2 - (variance.flatten(2) + 0.004).log()
    logits = torch.baddbmm(bias, _bilateral_coordinates(finer), keys.mT)
    weights = logits.sub_(logits.amax(2, keepdim=True)).clamp_(min=MIN_LOGIT).softmax(2)
    maps = (weights @ maps.flatten(2).mT).mT.unflatten(2, finer.shape[2:])

    # Then each pixel averages the 3 x 3 cells around it, weighted by how near their colours are to its own.
    step = max(1, photos.shape[2] // (4 * SIDE))
    guide = F.adaptive_avg_pool2d(photos, 2 * SIDE * step)
    pixels = F.pixel_unshuffle(guide, step).view(len(photos), 3, 1, step**2, -1)
    padded = F.pad(torch.cat([finer, maps], 1), (1, 1, 1, 1), "replicate")
    around = padded.unfold(2, 2 * SIDE, 1).unfold(3, 2 * SIDE, 1).reshape(len(photos), -1, 9, 1, 4 * SIDE**2)
    logits = -(around[:, :3] - pixels).square().sum(1, keepdim=True) / (2 * COLOUR_SIGMA**2)
    maps = (around[:, 3:] * logits.clamp(min=MIN_LOGIT).softmax(2)).sum(2)
    return F.pixel_shuffle(maps.view(len(photos), -1, *finer.shape[2:]), step), guide


def _flood_fill(sky: Tensor, photos: Tensor) -> Tensor:
    """Spreads the sky between pixels of like colour, since DINOv2 gives patches beside a building its label."""
    down, across = (photos.diff(dim=axis).abs().amax(1) for axis in (2, 3))
    upwards, sideways = linear_step(down, 0.06, 0.025), linear_step(across, 0.05, 0.02)
    downwards = linear_step(down, 0.03, 0.013)  # stricter, or it would cross a misty horizon
    sky = linear_step(sky, 0.25, 0.75)
    above, below, left, right = sky[:, :-1], sky[:, 1:], sky[..., :-1], sky[..., 1:]
    for _ in range(sky.shape[1] // 3):
        above.clamp_(min=below * upwards)
        below.clamp_(min=above * downwards)
        left.clamp_(min=right * sideways)
        right.clamp_(min=left * sideways)
    return sky


def _bilateral_coordinates(planes: Tensor) -> Tensor:
    """Each pixel's colour and position, in sigmas: [photos, pixels, 5]."""
    steps = (torch.arange(planes.shape[2], device=planes.device) + 0.5) / planes.shape[2]
    places = torch.stack(torch.meshgrid(steps / DOWN_SIGMA, steps / ACROSS_SIGMA, indexing="ij"))
    return torch.cat([planes / COLOUR_SIGMA, places.expand(len(planes), -1, -1, -1)], 1).flatten(2).mT
