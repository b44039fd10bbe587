"""Paints dusk over a daytime photo: a glow on the horizon, lit clouds, its mirror in water, and dim ground."""

from typing import NamedTuple

import torch
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .ops import along, average, blurred, brighten, luma, mean_over, power
from .sampler import RandomParams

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


def by_day(photos: Tensor) -> Tensor:
    """1 for a bright, cool sky over lit ground."""
    rgb, sky = photos[:, :3], photos[:, 3:4]
    warm = mean_over((rgb[:, :1] - rgb[:, 2:]).relu(), sky, 0)
    bright = linear_step(mean_over(rgb.amax(1, keepdim=True), sky, 0.6), 0.45, 0.65)
    return linear_step(warm, 0.035, 0.01) * bright * linear_step(mean_over(luma(rgb), 1 - sky, 0.4), 0.17, 0.32)


def outdoors(photos: Tensor) -> Tensor:
    return linear_step(average(photos[:, 3:4]), 0.04, 0.2)


def blue_sky(photos: Tensor) -> Tensor:
    return outdoors(photos) * (
        0.15 + linear_step(mean_over(photos[:, 2:3] - photos[:, :1], photos[:, 3:4], 0), 0.03, 0.2)
    )


def sampling_weight(photos: Tensor) -> Tensor:
    return (0.05 + 0.25 * outdoors(photos) + (0.03 + blue_sky(photos)) * by_day(photos)).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    """The photo decides which evening it gets: a network asked for several would learn their dull average."""
    rgb, sky = photos[:, :3], photos[:, 3:4]
    evening = linear_step(mean_over(rgb[:, :1] - rgb[:, 2:], sky, -0.1), 0.02, 0.2)
    clear = linear_step(mean_over(rgb[:, 2:] - rgb[:, :1], sky, 0.1), 0.12, 0.4)
    pale = mean_over(luma(rgb), sky, 0.6) - 0.65
    palette = torch.lerp(SKIES[:1], SKIES[1:2], 0.3 * clear[:, 0])
    dusk = painted(photos, rng, Evening(palette, glow=0.04 + 0.1 * pale, darkness=1.3))
    return rgb.clone(), torch.lerp(dusk, rgb, 0.7 * evening)


def painted(photos: Tensor, rng: RandomParams, evening: Evening) -> Tensor:
    rgb, (sky, water, _, skin) = photos[:, :3], photos[:, 3:].split(1, 1)
    grey, horizon = luma(rgb), horizon_of(sky)
    open_air = linear_step(average(sky), 0.01, 0.08)
    # The sun sets where the sky is lowest and palest.
    sun = mean_over(rng.x.expand_as(sky), sky * (rng.y / horizon.clamp(min=0.1)).clamp(max=1) ** 3 * grey**2, 0.5)
    height = (horizon - rng.y).abs() / (0.3 + 0.65 * horizon)
    aside = (rng.x - 0.5 - 1.5 * (sun - 0.5) - evening.sun_offset).square()
    nearness = 1 - (height.square() + 0.25 * aside + 0.01).sqrt()

    # Clouds catch the light. They are told from clear sky by their red.
    paleness = (rgb[:, :1] + grey) / 2
    lit = nearness * 0.6 + 0.24 + evening.glow
    heavens = along(evening.sky, lit + 0.9 * (paleness - mean_over(paleness, sky, 0.6).clamp(min=0.35)))
    heavens = heavens * linear_step(grey / mean_over(grey, sky, 0.6), 0, 0.6)
    mirrored = along(evening.sky, 0.8 * lit - 0.1 + 0.7 * (paleness - mean_over(paleness, water, 0.45).clamp(min=0.3)))
    mirrored = mirrored * linear_step(grey / mean_over(grey, water, 0.45), 0, 0.7)

    level = mean_over(grey, 1 - sky, 0.4)
    darkness = evening.darkness * (0.25 + 0.75 * linear_step(level, 0.08, 0.4)) * (0.75 + 0.25 * open_air)
    darkness = darkness * (1 - 0.3 * blurred(skin * (1 - sky), 4)) * (1.1 - 0.3 * nearness.relu() * open_air)
    light = along(evening.sky, 0.22 + 0.5 * grey + 0.15 * nearness.relu() + evening.glow)
    tint = power(light / luma(light), 0.5 * evening.warmth)
    ground = brighten(torch.lerp(rgb, grey, 0.3), (-0.95 * darkness).exp()) * (-0.2 * darkness).exp() * tint
    return torch.lerp(torch.lerp(ground, mirrored, 0.75 * water * open_air), heavens, sky).clamp(0, 1)


def horizon_of(sky: Tensor) -> Tensor:
    """How far down the sky reaches."""
    widths = linear_step(sky.mean(3, keepdim=True), 0.05, 0.45)
    return widths.mean(2, keepdim=True)
