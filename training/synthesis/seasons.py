"""Turns a photo's leaves to the colours of autumn or of summer, and leaves all else alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .ops import along, average, blurred, luma, mean_over
from .sampler import RandomParams, Range
from .scenery import Scene, as_scene, palette, portrait, with_varied_skin

# From the darkest, bluest leaves, which stay evergreen, to the lightest and yellowest.
AUTUMN = (0x3A4C2A, 0x604C26, 0xA03C22, 0xC66020, 0xD48E24, 0xD0B034, 0xAAA446)
SUMMER = (0x2C4C2C, 0x426C2E, 0x688E3A, 0x8CA650)
USUAL_LEAF = (-1.0, 0.25)  # its log luma, and its red less blue over its luma


@dataclass(frozen=True)
class Ranges:
    """Of the random autumns that `to_summer` undoes."""

    turned_share: float = 0.85
    amount: Range = (0.6, 1.6)  # of the way to autumn, up to 1
    richness: Range = (0.7, 1.35)
    # Standard deviations of the place along AUTUMN.
    picture_std: float = 0.13
    tree_std: float = 0.14
    branch_std: float = 0.1


RANGES = Ranges()


def summer_weight(photos: Tensor) -> Tensor:
    """High for green leaves, above all with people, who teach what must not turn."""
    scene = as_scene(photos)
    people = portrait(scene)
    return (0.05 + 0.05 * people + linear_step(average(_green_leaves(scene)), 0.02, 0.3) * (1 + people)).flatten()


def autumn_weight(photos: Tensor) -> Tensor:
    turned = linear_step(average(_turned_leaves(as_scene(photos))), 0.05, 0.3).flatten()
    return summer_weight(photos) + 0.05 + 2 * turned


def to_autumn(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    scene = with_varied_skin(as_scene(photos), rng)
    return scene.rgb, _turned(scene, 0.0, 1.0, rng)


def to_summer(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    """Real autumn photos are few, so green ones are turned first, each in its own way."""
    scene = with_varied_skin(as_scene(photos), rng)
    shades = rng.normal(RANGES.picture_std) + RANGES.tree_std * rng.noise(5, 5) + RANGES.branch_std * rng.noise(24, 24)
    amount = (rng.uniform(*RANGES.amount) + 0.3 * rng.noise(6, 6)).clamp(0, 1) * rng.chance(RANGES.turned_share)
    autumn = torch.lerp(scene.rgb, _turned(scene, shades, rng.uniform(*RANGES.richness), rng), amount)
    return autumn, _greened(scene)


def _green_leaves(scene: Scene) -> Tensor:
    red, green, blue = scene.rgb.split(1, 1)
    scale = green + 0.06
    greenness = linear_step((green - red) / scale, -0.16, -0.01)
    greenness = greenness * linear_step((green - 0.3 * red - 0.7 * blue) / scale, 0, 0.13)
    unlabelled = (1 - scene.sky - scene.water - scene.person).relu()
    return greenness * linear_step(scene.plants + 0.1 * unlabelled, 0.08, 0.38) * (1 - scene.skin)


def _turned_leaves(scene: Scene) -> Tensor:
    red, green, blue = scene.rgb.split(1, 1)
    scale = red + 0.06
    warmth = linear_step((red - green) / scale, -0.1, 0.05) * linear_step((red - blue) / scale, 0.15, 0.42)
    return warmth * linear_step(scene.plants - scene.person - scene.sky, 0.3, 0.65) * (1 - scene.skin)


def _turned(scene: Scene, shades: Tensor | float, richness: Tensor | float, rng: RandomParams) -> Tensor:
    """Maps the differences in lightness and yellowness between trees onto AUTUMN, standardised for each picture."""
    rgb, leaves, usual = scene.rgb, _green_leaves(scene), rng.colour(*USUAL_LEAF)
    grey = luma(rgb)
    lightness, yellowness = (grey + 0.05).log(), (rgb[:, :1] - rgb[:, 2:]) / (grey + 0.1)
    traits = torch.cat([lightness, yellowness], 1)
    mean = mean_over(traits, leaves, usual)
    nearby = blurred((traits - mean) * leaves, 10) / (blurred(leaves, 10) + 0.05)
    scores = (nearby / mean_over(nearby.square(), leaves, 0.02).add(0.003).sqrt()).clamp(-2, 2)
    place = 0.54 + shades + 0.12 * scores[:, :1] + 0.14 * scores[:, 1:] + 0.13 * (mean - usual).sum(1, keepdim=True)
    place = place + 0.17 * (lightness - mean[:, :1] - nearby[:, :1])
    saturation = (rgb[:, 1:2] - rgb.amin(1, keepdim=True)) / (rgb[:, 1:2] + 0.03)
    lifted = grey + 0.16 * grey * (1 - grey)
    dyed = _dyed(lifted, along(palette(AUTUMN, rgb), place), richness * linear_step(saturation, -0.2, 0.6))
    return torch.lerp(rgb, dyed, leaves)


def _greened(scene: Scene) -> Tensor:
    rgb = scene.rgb
    grey = luma(rgb)
    saturation = (rgb[:, :1] - rgb[:, 2:]) / (rgb[:, :1] + 0.03)
    summer = _dyed(0.9 * grey, along(palette(SUMMER, rgb), 1.5 * grey), linear_step(saturation, 0, 0.7))
    return torch.lerp(rgb, summer, _turned_leaves(scene))


def _dyed(grey: Tensor, dye: Tensor, strength: Tensor) -> Tensor:
    """The dye's chroma at that luma, less where it would pass white."""
    tint = (dye / luma(dye) - 1) * strength * grey
    room = (1 - grey) / (tint.amax(1, keepdim=True) + 1e-4)
    return (grey + tint * room.clamp(max=1)).clamp(0, 1)
