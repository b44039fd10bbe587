"""Paints dusk over a daytime photo: a glow on the horizon, lit clouds, their mirror in water, and dim ground."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .ops import along, average, blurred, brighten, luma, mean_over, power
from .sampler import RandomParams, Range
from .scenery import Scene, as_scene, blue_sky, by_day, horizon_of, outdoors, palette, portrait, with_varied_skin

# Each runs from the far side of the sky to the centre of the glow.
SKIES = {
    "mauve": (0x0E1A34, 0x2A446C, 0x626C8E, 0xB0848C, 0xEE9C70, 0xFFC476, 0xFFF0C4),
    "clear": (0x04112A, 0x0C2E5C, 0x28568A, 0x64849E, 0xDCA878, 0xFFB450, 0xFFE8A8),
    "amber": (0x24140E, 0x54301C, 0x92542A, 0xCA762C, 0xF09A34, 0xFFC34B, 0xFFF0AA),
    "violet": (0x10122E, 0x2C2E60, 0x584C88, 0x9A6496, 0xE28490, 0xFFAC8C, 0xFFDCBE),
    "overcast": (0x0C1424, 0x1E304C, 0x3A5070, 0x626C88, 0xA88E90, 0xE8B490, 0xFFE4C0),
    "fiery": (0x14141F, 0x303248, 0x684A58, 0xBC5A4A, 0xF27C3E, 0xFFB058, 0xFFE2AA),
}


@dataclass(frozen=True)
class Ranges:
    # Measures of the day's sky, each from not at all to fully. They choose among SKIES.
    blue: Range = (0.03, 0.25)  # blue less red
    cloudy: Range = (0.012, 0.04)  # the deviation of its paleness from the mean nearby
    dull: Range = (0.85, 0.65)  # its luma
    wet: Range = (0.05, 0.2)  # the share of the picture that is water
    dry: Range = (0.0, 0.08)  # the ground's red less its green
    contrast: float = 7.0  # of the softmax over SKIES

    darkness: float = 1.4  # the ground's loss of mid-tone gain, in units of 0.95 nepers
    portrait_darkness: float = 0.5  # of that, where the camera would expose for a person
    skin_gain: tuple[float, ...] = (0.87, 0.825, 0.79)
    clothes_share: float = 0.35  # of the way from the ground's light to the skin's
    already_dusk: Range = (0.02, 0.2)  # the sky's red less its blue


RANGES = Ranges()


class Evening(NamedTuple):
    sky: Tensor  # a palette for each picture
    glow: Tensor | float = 0.0  # moves the whole sky along it
    darkness: Tensor | float = 1.0  # of the ground
    warmth: Tensor | float = 1.0  # how much of the sky's colour the ground takes
    sun_offset: Tensor | float = 0.0
    fill: Tensor | float = 1.0  # how far people stay lit


def sampling_weight(photos: Tensor) -> Tensor:
    scene = as_scene(photos)
    day, open_air = by_day(scene), outdoors(scene)
    return (
        0.035
        + open_air * (0.15 + 0.15 * day)
        + 1.3 * blue_sky(scene) * day
        + portrait(scene) * (0.1 + 0.3 * open_air * day)
    ).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    scene = with_varied_skin(as_scene(photos), rng)
    rgb, sky = scene.rgb, scene.sky
    already = linear_step(mean_over(rgb[:, :1] - rgb[:, 2:], sky, -0.1), *RANGES.already_dusk)
    glow = 0.04 + 0.1 * (mean_over(luma(rgb), sky, 0.6) - 0.65)
    darkness = RANGES.darkness * (1 - (1 - RANGES.portrait_darkness) * portrait(scene))
    dusk = painted(scene, rng, Evening(mixed_sky(sky_logits(scene)), glow, darkness))
    return rgb, torch.lerp(dusk, rgb, 0.7 * already)


def sky_logits(scene: Scene) -> Tensor:
    """[pictures, len(SKIES), 1, 1]. The photo decides: a network asked for random evenings would learn their mean."""
    rgb, sky = scene.rgb, scene.sky
    blue = linear_step(mean_over(rgb[:, 2:] - rgb[:, :1], sky, 0.1), *RANGES.blue)
    core, paleness = linear_step(blurred(sky, 16), 0.8, 1), _paleness(rgb)
    nearby = blurred(paleness * core, 8) / (blurred(core, 8) + 1e-3)
    cloudy = linear_step(mean_over((paleness - nearby).abs(), core, 0.012), *RANGES.cloudy)
    dull = linear_step(mean_over(luma(rgb), sky, 0.7), *RANGES.dull)
    wet = linear_step(average(scene.water), *RANGES.wet)
    dry = linear_step(mean_over(rgb[:, :1] - rgb[:, 1:2], (1 - sky) * (1 - scene.person), 0), *RANGES.dry)
    scores = {
        "mauve": torch.full_like(blue, 0.5),
        "clear": blue * (1 - cloudy) * (1 - 0.5 * wet),
        "amber": (1 - 0.6 * cloudy) * (1 - 0.5 * blue) * (0.4 * (1 - dull) + 0.9 * dry),
        "violet": (0.25 + 0.75 * wet) * (1 - 0.5 * cloudy) * (1 - 0.5 * dry),
        "overcast": (1 - blue) * (0.45 + 0.55 * dull) * (1 - 0.5 * cloudy) * (1 - dry),
        "fiery": cloudy * (0.75 + 0.25 * blue),
    }
    return RANGES.contrast * torch.cat([scores[name] for name in SKIES], 1)


def mixed_sky(logits: Tensor) -> Tensor:
    """A palette for each picture, [pictures, colours, 3]."""
    skies = palette(sum(SKIES.values(), ()), logits).view(len(SKIES), -1)
    return (logits.flatten(1).softmax(1) @ skies).view(len(logits), -1, 3)


def painted(scene: Scene, rng: RandomParams, evening: Evening) -> Tensor:
    rgb, sky, water = scene.rgb, scene.sky, scene.water
    grey, horizon = luma(rgb), horizon_of(sky)
    open_air = linear_step(average(sky), 0.01, 0.08)
    # The sun sets where the sky is lowest and palest.
    sun = mean_over(rng.x.expand_as(sky), sky * (rng.y / horizon.clamp(min=0.1)).clamp(max=1) ** 3 * grey**2, 0.5)
    height = (horizon - rng.y).abs() / (0.3 + 0.65 * horizon)
    aside = (rng.x - 0.5 - 1.5 * (sun - 0.5) - evening.sun_offset).square()
    nearness = 1 - (height.square() + 0.25 * aside + 0.01).sqrt()

    paleness, lit = _paleness(rgb), nearness * 0.6 + 0.24 + evening.glow
    heavens = along(evening.sky, lit + 0.9 * (paleness - mean_over(paleness, sky, 0.6).clamp(min=0.35)))
    heavens = heavens * linear_step(grey / (mean_over(grey, sky, 0.6) + 1e-3), 0, 0.6)
    mirrored = along(evening.sky, 0.8 * lit - 0.1 + 0.7 * (paleness - mean_over(paleness, water, 0.45).clamp(min=0.3)))
    mirrored = mirrored * linear_step(grey / (mean_over(grey, water, 0.45) + 1e-3), 0, 0.7)

    level = mean_over(grey, 1 - sky, 0.4)
    darkness = evening.darkness * (0.25 + 0.75 * linear_step(level, 0.08, 0.4)) * (0.75 + 0.25 * open_air)
    darkness = darkness * (1.1 - 0.3 * nearness.relu() * open_air)
    light = along(evening.sky, 0.22 + 0.42 * grey + 0.15 * nearness.relu() + evening.glow)
    tint = power(light / luma(light), 0.5 * evening.warmth)
    ground = brighten(torch.lerp(rgb, grey, 0.3), (-0.95 * darkness).exp()) * (-0.2 * darkness).exp() * tint
    ground = torch.lerp(ground, mirrored, 0.75 * linear_step(water, 0.15, 0.8) * open_air)

    fill = torch.maximum(scene.skin, RANGES.clothes_share * linear_step(scene.person, 0.5, 0.9)) * evening.fill
    return torch.lerp(
        torch.lerp(ground, rgb * rng.colour(*RANGES.skin_gain), fill), heavens, sky * (1 - scene.skin)
    ).clamp(0, 1)


def _paleness(rgb: Tensor) -> Tensor:
    """High for cloud and low for clear sky, which has little red."""
    return (rgb[:, :1] + luma(rgb)) / 2
