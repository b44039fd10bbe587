"""Paints dusk over a daytime photo: a glow on the horizon, lit clouds, its mirror in water, and dim ground."""

from typing import NamedTuple

import torch
from torch import Tensor

from mct_nodes.tensors import ramp

from .dice import Dice
from .tones import along, average, blurred, brighten, colour, luma, mean_over, power

# Each from the far side of the sky to the heart of the glow.
SKIES = torch.tensor(
    [
        [
            (14, 26, 52),
            (42, 68, 108),
            (98, 108, 142),
            (176, 132, 140),
            (238, 156, 112),
            (255, 196, 118),
            (255, 240, 196),
        ],
        [
            (5, 25, 45),
            (18, 70, 100),
            (70, 120, 140),
            (160, 165, 150),
            (232, 184, 124),
            (255, 204, 112),
            (255, 240, 186),
        ],
        [(35, 15, 8), (90, 40, 12), (150, 72, 18), (205, 108, 28), (240, 150, 42), (255, 195, 75), (255, 240, 170)],
        [
            (20, 14, 45),
            (56, 40, 98),
            (112, 72, 138),
            (184, 102, 146),
            (238, 132, 134),
            (255, 172, 132),
            (255, 220, 190),
        ],
        [
            (30, 30, 38),
            (72, 70, 80),
            (122, 112, 116),
            (176, 150, 140),
            (220, 184, 156),
            (245, 214, 176),
            (255, 244, 220),
        ],
        [(35, 12, 18), (84, 34, 38), (146, 62, 54), (206, 96, 72), (242, 136, 96), (255, 178, 128), (255, 226, 190)],
    ]
).div(255)


class Evening(NamedTuple):
    sky: Tensor  # a palette
    glow: Tensor | float = 0.0  # moves the whole sky along it
    darkness: Tensor | float = 1.0  # of the ground
    warmth: Tensor | float = 1.0  # how much of the sky's colour the ground takes
    sun_offset: Tensor | float = 0.0


def daylight(photos: Tensor) -> Tensor:
    """How often to draw each photo: most of all one with a blue sky over lit ground."""
    rgb, (sky, *_) = photos[:, :3], photos[:, 3:].split(1, 1)
    warm = mean_over((rgb[:, :1] - rgb[:, 2:]).relu(), sky, 0)
    bright = ramp(mean_over(rgb.amax(1, keepdim=True), sky, 0.6), 0.45, 0.65)
    lit = ramp(mean_over(luma(rgb), 1 - sky, 0.4), 0.15, 0.32)
    blue = ramp(mean_over(rgb[:, 2:] - rgb[:, :1], sky, 0), 0.03, 0.2)
    outdoors = ramp(average(sky), 0.04, 0.2) * (0.15 + blue)
    return (1e-3 + (0.03 + outdoors) * ramp(warm, 0.04, 0.01) * bright * lit).flatten()


def any_light(photos: Tensor) -> Tensor:
    return daylight(photos) + 0.05 + 0.25 * ramp(average(photos[:, 3:4]), 0.04, 0.2).flatten()


def to_dusk(photos: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """The photo decides which evening it gets: a network asked for several would learn their dull average."""
    rgb, sky = photos[:, :3], photos[:, 3:4]
    evening = ramp(mean_over(rgb[:, :1] - rgb[:, 2:], sky, -0.1), 0.02, 0.2)
    clear = ramp(mean_over(rgb[:, 2:] - rgb[:, :1], sky, 0.1), 0.12, 0.4)
    pale = mean_over(luma(rgb), sky, 0.6) - 0.65
    palette = torch.lerp(SKIES[:1], SKIES[1:2], 0.3 * clear[:, 0])
    dusk = painted(photos, dice, Evening(palette, glow=0.04 + 0.1 * pale, darkness=1.3))
    return rgb.clone(), torch.lerp(dusk, rgb, 0.7 * evening)


def to_day(photos: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """Any evening, with the day that it was painted over."""
    shares = dice.normal(2.5, len(SKIES)).flatten(1).softmax(1)
    palette = (shares @ SKIES.flatten(1)).view(dice.count, -1, 3) * dice.normal(0.06, 3).exp().view(-1, 1, 3)
    evening = Evening(palette, dice.normal(0.12) + 0.05, dice.uniform(0.3, 1.9), dice.uniform(0, 3), dice.normal(0.3))
    rgb, sky, water = photos[:, :3], photos[:, 3:4], photos[:, 4:5]
    # Silhouettes hold no detail to bring back, so they stay dark by day.
    shadow = 1 - (1 - ramp(sky + water, 0.2, 0.7)) * dice.uniform(0.3, 0.9) * dice.chance(0.3)
    photos = torch.cat([rgb * shadow, photos[:, 3:]], 1)
    dusk = painted(photos, dice, evening)

    distance = (dice.y - _horizon(sky, dice) + dice.uniform(0, 0.2)).square() + (
        dice.x - dice.uniform(0.1, 0.9)
    ).square()
    sun = (-(distance / dice.log_uniform(0.001, 0.04)).sqrt()).exp() * (0.15 + 0.85 * sky) * dice.chance(0.4)
    dusk = 1 - (1 - dusk) * (1 - (sun * colour(1.8, 1.5, 0.8)).clamp(max=1))
    day = 1 - (1 - photos[:, :3]) * (1 - (sun * colour(1.3, 1.25, 1.1)).clamp(max=1))
    fade = dice.uniform(0, 0.12) * dice.chance(0.35)
    dusk = torch.lerp(dusk, 1 + dice.normal(0.2, 3), fade).clamp(0, 1)
    return torch.lerp(dusk, day, dice.chance(0.08)), day


def painted(photos: Tensor, dice: Dice, evening: Evening) -> Tensor:
    rgb, (sky, water, _, skin) = photos[:, :3], photos[:, 3:].split(1, 1)
    grey, horizon = luma(rgb), _horizon(sky, dice)
    open_air = ramp(average(sky), 0.01, 0.08)
    # The sun sets where the sky is lowest and palest.
    sun = mean_over(dice.x.expand_as(sky), sky * (dice.y / horizon.clamp(min=0.1)).clamp(max=1) ** 3 * grey**2, 0.5)
    height = (horizon - dice.y).abs() / (0.3 + 0.65 * horizon)
    aside = (dice.x - 0.5 - 1.5 * (sun - 0.5) - evening.sun_offset).square()
    nearness = 1 - (height.square() + 0.25 * aside + 0.01).sqrt()

    # Clouds catch the light. They are told from clear sky by their red.
    paleness = (rgb[:, :1] + grey) / 2
    lit = nearness * 0.6 + 0.24 + evening.glow
    heavens = along(evening.sky, lit + 0.9 * (paleness - mean_over(paleness, sky, 0.6).clamp(min=0.35)))
    heavens = heavens * ramp(grey / mean_over(grey, sky, 0.6), 0, 0.6)
    mirrored = along(evening.sky, 0.8 * lit - 0.1 + 0.7 * (paleness - mean_over(paleness, water, 0.45).clamp(min=0.3)))
    mirrored = mirrored * ramp(grey / mean_over(grey, water, 0.45), 0, 0.7)

    level = mean_over(grey, 1 - sky, 0.4)
    darkness = evening.darkness * (0.25 + 0.75 * ramp(level, 0.08, 0.4)) * (0.75 + 0.25 * open_air)
    darkness = darkness * (1 - 0.3 * blurred(skin * (1 - sky), 4)) * (1.1 - 0.3 * nearness.relu() * open_air)
    light = along(evening.sky, 0.22 + 0.5 * grey + 0.15 * nearness.relu() + evening.glow)
    tint = power(light / luma(light), 0.5 * evening.warmth)
    ground = brighten(torch.lerp(rgb, grey, 0.3), (-0.95 * darkness).exp()) * (-0.2 * darkness).exp() * tint
    return torch.lerp(torch.lerp(ground, mirrored, 0.75 * water * open_air), heavens, sky).clamp(0, 1)


def _horizon(sky: Tensor, dice: Dice) -> Tensor:
    """How far down the sky reaches."""
    widths = ramp(sky.mean(3, keepdim=True), 0.05, 0.45)
    return widths.mean(2, keepdim=True)
