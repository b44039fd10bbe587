"""Turns a photo's leaves to the colours of autumn or of summer, and leaves all else alone."""

import torch
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .ops import along, average, blurred, luma, mean_over
from .sampler import RandomParams

# From the darkest, bluest leaves, which stay evergreen, to the lightest and yellowest.
AUTUMN = (
    torch.tensor(
        [[(58, 76, 42), (96, 76, 38), (160, 60, 34), (198, 96, 32), (212, 142, 36), (208, 176, 52), (170, 164, 70)]]
    )
    / 255
)
SUMMER = torch.tensor([[(44, 76, 44), (66, 108, 46), (104, 142, 58), (140, 166, 80)]]) / 255


def greenery(photos: Tensor) -> Tensor:
    """How often to draw each photo. Those with people teach what must not turn."""
    leaves, skin = average(_green_leaves(photos)), average(photos[:, 6:7])
    return (0.06 + linear_step(leaves, 0.02, 0.3) * (1 + 2 * linear_step(skin, 0.005, 0.05))).flatten()


def any_leaves(photos: Tensor) -> Tensor:
    return greenery(photos) + 0.1 + 2 * linear_step(average(_turned_leaves(photos)), 0.05, 0.3).flatten()


def to_autumn(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    return photos[:, :3].clone(), _turned(photos, 0.0, 1.0)


def to_summer(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    """Real autumn photos are few, so green ones are turned first, each in its own way."""
    shades = rng.normal(0.13) + 0.02 + 0.14 * rng.noise(5, 5) + 0.1 * rng.noise(24, 24)
    amount = (rng.uniform(0.6, 1.6) + 0.3 * rng.noise(6, 6)).clamp(0, 1) * rng.chance(0.85)
    autumn = torch.lerp(photos[:, :3], _turned(photos, shades, rng.uniform(0.7, 1.35)), amount)
    return autumn, _greened(photos)


def _green_leaves(photos: Tensor) -> Tensor:
    red, green, blue, sky, water, plants, skin = photos.split(1, 1)
    scale = green + 0.06
    greenness = linear_step((green - red) / scale, -0.16, -0.01) * linear_step(
        (green - 0.3 * red - 0.7 * blue) / scale, 0, 0.13
    )
    return greenness * linear_step(plants + 0.12 * (1 - sky - water - skin).relu(), 0.05, 0.35)


def _turned_leaves(photos: Tensor) -> Tensor:
    red, green, blue, sky, _, plants, skin = photos.split(1, 1)
    scale = red + 0.06
    warmth = linear_step((red - green) / scale, -0.1, 0.05) * linear_step((red - blue) / scale, 0.15, 0.42)
    return warmth * linear_step(plants - skin - sky, 0.25, 0.7)


def _turned(photos: Tensor, shades: Tensor | float, richness: Tensor | float) -> Tensor:
    """Whatever tells one tree from the next in summer is stretched into the shades of autumn."""
    rgb, leaves = photos[:, :3], _green_leaves(photos)
    grey = luma(rgb)
    lightness, yellowness = (grey + 0.05).log(), (rgb[:, :1] - rgb[:, 2:]) / (grey + 0.1)
    traits = torch.cat([lightness, yellowness], 1)
    usual = torch.tensor([-1.0, 0.25]).view(1, 2, 1, 1)
    mean = mean_over(traits, leaves, usual)
    nearby = blurred((traits - mean) * leaves, 10) / (blurred(leaves, 10) + 0.05)
    standing = (nearby / mean_over(nearby.square(), leaves, 0.02).add(0.003).sqrt()).clamp(-2, 2)
    place = 0.54 + shades + 0.12 * standing[:, :1] + 0.14 * standing[:, 1:] + 0.13 * (mean - usual).sum(1, keepdim=True)
    place = place + 0.17 * (lightness - mean[:, :1] - nearby[:, :1])
    saturation = (rgb[:, 1:2] - rgb.amin(1, keepdim=True)) / (rgb[:, 1:2] + 0.03)
    lifted = grey + 0.16 * grey * (1 - grey)
    return torch.lerp(rgb, _dyed(lifted, along(AUTUMN, place), richness * linear_step(saturation, -0.2, 0.6)), leaves)


def _greened(photos: Tensor) -> Tensor:
    rgb = photos[:, :3]
    grey = luma(rgb)
    saturation = (rgb[:, :1] - rgb[:, 2:]) / (rgb[:, :1] + 0.03)
    summer = _dyed(0.9 * grey, along(SUMMER, 1.5 * grey), linear_step(saturation, 0, 0.7))
    return torch.lerp(rgb, summer, _turned_leaves(photos))


def _dyed(grey: Tensor, dye: Tensor, strength: Tensor) -> Tensor:
    """The dye at that brightness, paling where it would pass white."""
    tint = (dye / luma(dye) - 1) * strength * grey
    room = (1 - grey) / (tint.amax(1, keepdim=True) + 1e-4)
    return (grey + tint * room.clamp(max=1)).clamp(0, 1)
