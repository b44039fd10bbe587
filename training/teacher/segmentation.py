"""Where a photo shows sky, water, plants and skin: the kinds of thing that most often have their colours."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import channels_first, linear_step

from ..data.dataset import Data
from ..synthesis.ops import texture
from .embeddings import SIDE, load_subjects
from .kmeans import find_kinds

KINDS, SHARPNESS = 192, 25
COLOUR_REACH = 0.07


def load_regions(data: Data, folder: Path, device: torch.device) -> Tensor:
    """From 0 to 1: [photos, sky, water, plants and skin, SIDE, SIDE]."""
    subjects = load_subjects(data, folder, device)
    centres, photos, kinds = find_kinds(data, subjects, KINDS)
    signs = torch.cat([_signs(resize(some, 8 * SIDE, 8 * SIDE)) for some in data.pictures.chunks(photos)])
    counts = torch.bincount(kinds, minlength=KINDS)[:, None] + 1
    blue, green, ruddy, smooth, depth = (torch.zeros(KINDS, signs.shape[1]).index_add(0, kinds, signs) / counts).T
    sky = linear_step(blue, 0.1, 0.2) * linear_step(depth, 0.6, 0.45) * linear_step(smooth, 0.2, 0.55)
    water = linear_step(blue, 0.12, 0.24) * linear_step(depth, 0.48, 0.6) * linear_step(smooth, 0.02, 0.1)
    of_kind = torch.stack([sky, water, linear_step(green, 0.1, 0.26), linear_step(ruddy, 0.45, 0.65)], 1)
    maps = [(SHARPNESS * some.float() @ centres.T).softmax(2) @ of_kind for some in subjects.split(64)]
    return torch.cat(maps).mT.reshape(len(subjects), -1, SIDE, SIDE)


def with_regions(photos: Tensor, maps: Tensor) -> Tensor:
    """[photos, 3, size, size] with the maps as further channels, their outlines moved onto the photos' edges."""
    photos = photos.contiguous()
    coarse = F.adaptive_avg_pool2d(photos, SIDE)
    # A patch that straddles an edge says little about either side.
    mixed = (F.adaptive_avg_pool2d(photos.square(), SIDE) - coarse.square()).sum(1, keepdim=True)
    finer = F.adaptive_avg_pool2d(photos, 2 * SIDE)
    keys = _placed(coarse)
    bias = -keys.square().sum(2)[:, None] / 2 - (mixed.flatten(2) + 0.004).log()
    likeness = torch.baddbmm(bias, _placed(finer), keys.mT)
    # Clamped, since the denormal numbers that would follow are very slow.
    shares = likeness.sub_(likeness.amax(2, keepdim=True)).clamp_(min=-40).softmax(2)
    maps = (shares @ maps.flatten(2).mT).mT.unflatten(2, finer.shape[2:])

    # Then each pixel takes after the nearby cells that are most like it.
    step = max(1, photos.shape[2] // (4 * SIDE))
    pixels = F.pixel_unshuffle(F.adaptive_avg_pool2d(photos, 2 * SIDE * step), step).view(
        len(photos), 3, 1, step**2, -1
    )
    around = F.unfold(F.pad(torch.cat([finer, maps], 1), (1, 1, 1, 1), "replicate"), 3)
    around = around.unflatten(1, (-1, 9, 1))
    shares = (-(around[:, :3] - pixels).square().sum(1, keepdim=True) / (2 * COLOUR_REACH**2)).clamp(min=-40).softmax(2)
    maps = F.pixel_shuffle((around[:, 3:] * shares).sum(2).view(len(photos), -1, *finer.shape[2:]), step)
    maps[:, :1] = _flooded(maps[:, :1], F.adaptive_avg_pool2d(photos, maps.shape[2]))
    return torch.cat([photos, F.interpolate(maps, photos.shape[2:], mode="bilinear")], 1)


def _flooded(sky: Tensor, photos: Tensor) -> Tensor:
    """Beside a building DINOv2 sees the building. The sky is led up to it, from pixel to like pixel."""
    down, across = (photos.diff(dim=axis).abs().amax(1, keepdim=True) for axis in (2, 3))
    # Less readily downwards, where it would cross a misty horizon.
    upwards, downwards, sideways = (
        linear_step(down, 0.06, 0.025),
        linear_step(down, 0.03, 0.013),
        linear_step(across, 0.05, 0.02),
    )
    sky = linear_step(sky, 0.1, 0.8)
    above, below, left, right = sky[:, :, :-1], sky[:, :, 1:], sky[..., :-1], sky[..., 1:]
    for _ in range(sky.shape[2] // 3):
        above.clamp_(min=below * upwards)
        below.clamp_(min=above * downwards)
        left.clamp_(min=right * sideways)
        right.clamp_(min=left * sideways)
    return sky


def _placed(planes: Tensor) -> Tensor:
    """Colour and position, in units of how far a label reaches."""
    steps = (torch.arange(planes.shape[2]) + 0.5) / planes.shape[2]
    places = torch.stack(torch.meshgrid(steps / 0.08, steps / 0.12, indexing="ij")).expand(len(planes), -1, -1, -1)
    return torch.cat([planes / COLOUR_REACH, places], 1).flatten(2).mT


def _signs(photos: Tensor) -> Tensor:
    """For each patch: whether it is blue, green, ruddy and smooth, and how far down it lies."""
    planes = channels_first(photos)
    red, green, blue = F.adaptive_avg_pool2d(planes, SIDE).unbind(1)
    signs = [
        (blue > red + 0.08) & (blue > 0.4),
        (green > 1.12 * blue) & (green > 0.98 * red) & (green > 0.08),
        (red > 1.14 * green) & (green > 0.97 * blue),
        texture(planes, SIDE)[:, 0] < 0.025,
        torch.linspace(0, 1, SIDE)[:, None].expand_as(red),
    ]
    return torch.stack([sign.float() for sign in signs], 3).flatten(0, 2)
