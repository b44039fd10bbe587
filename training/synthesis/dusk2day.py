"""Pairs for the way back from dusk: real evenings with a day painted over them, and real days under any evening."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from . import day2dusk
from .ops import along, blurred, brighten, luma, mean_over, power, quantile
from .sampler import RandomParams, Range
from .scenery import Scene, as_scene, blue_sky, by_day, horizon_of, outdoors, palette, portrait, with_varied_skin

SKY = (0x3468B0, 0x548ED0, 0x84B4E2, 0xBAD4EC, 0xE8EEF5, 0xFFFFFF)  # from the zenith to white cloud
SEA = (0x081622, 0x244E6E, 0x4C80A6, 0x92B6CE, 0xF0F6FA)
CLOUD_SHADE = (0.5, 0.56, 0.66)


@dataclass(frozen=True)
class Ranges:
    # The evening that is painted over a real day.
    repainted_share: float = 0.7
    sky_logit_std: float = 2.5
    sky_tint_std: float = 0.06
    glow: Range = (-0.16, 0.26)
    darkness: Range = (0.3, 1.9)
    warmth: Range = (0.0, 1.2)
    sun_offset_std: float = 0.3
    veil: Range = (0.0, 0.12)
    veiled_share: float = 0.35

    # The day that is painted over a real evening.
    ground_level: float = 0.42  # the mean luma that the ground is lifted to
    max_gain: float = 6.0  # more would bring out the noise of a silhouette
    portrait_gain: float = 0.45  # of the log gain, in a portrait, whose face is lit already


RANGES = Ranges()


def sampling_weight(photos: Tensor) -> Tensor:
    scene = as_scene(photos)
    day, rgb = by_day(scene), scene.rgb
    warm = linear_step(mean_over((rgb[:, :1] - rgb[:, 2:]).relu(), scene.sky, 0), 0.02, 0.1)
    evening = (1 - day) * outdoors(scene) * (0.5 + 1.3 * warm)
    return (0.015 + 0.03 * portrait(scene) + 0.2 * day * blue_sky(scene) + evening).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    scene = with_varied_skin(as_scene(photos), rng)
    rgb, day = scene.rgb, by_day(scene)
    repainted = rng.chance(RANGES.repainted_share) * (day > 0.7)
    graded = brighten(rgb, (rng.normal(0.25) + rng.normal(0.12, 3)).exp())
    source = torch.lerp(torch.lerp(graded, rgb, day), _any_evening(scene, rng), repainted)
    return source, torch.lerp(painted(scene, rng), rgb, day)


def painted(scene: Scene, rng: RandomParams) -> Tensor:
    rgb, sky, water = scene.rgb, scene.sky, linear_step(scene.water, 0.15, 0.8)
    open_air = outdoors(scene)
    # The teacher can miss the band of a sunset. It lies beside the sky, and is bright, warm and smooth across.
    warm = linear_step(rgb[:, :1] / (mean_over(rgb[:, :1], sky, 1) + 1e-3), 0.55, 0.85)
    warm = warm * linear_step(rgb[:, :1] - rgb[:, 2:], 0, 0.12)
    smooth = linear_step(blurred(F.pad(luma(rgb).diff(dim=3).abs(), (0, 1)), 8), 0.022, 0.01)
    band = warm * smooth * linear_step(blurred(sky, 3), 0.08, 0.25) * (1 - water) * linear_step(scene.person, 0.6, 0.3)
    scene = scene._replace(sky=torch.maximum(sky, band), water=water)
    light = (0.55 * luma(rgb) + 0.45 * rgb[:, :1] + 0.1).log()  # a red cloud is a lit one, however low its luma
    sea = along(palette(SEA, rgb), 0.52 + 0.5 * (light - mean_over(light, water, -0.7)))

    below = torch.lerp(_ground(scene, open_air, rng), sea, 0.85 * water * open_air)
    return torch.lerp(below, _sky(scene, light, rng), scene.sky).clamp(0, 1)


def _sky(scene: Scene, light: Tensor, rng: RandomParams) -> Tensor:
    """Blue that pales towards the horizon. What is lighter than its surroundings becomes white cloud."""
    sky, nearby, horizon = scene.sky, blurred(scene.sky, 3), horizon_of(scene.sky)
    cloud = (light - blurred(light * sky, 3) / (nearby + 1e-3)) * linear_step(nearby, 0, 0.1)
    height = (horizon - rng.y).relu() / (0.3 + 0.65 * horizon)
    pale = 0.58 - 0.28 * height + 0.3 * (light - mean_over(light, sky, -0.3)) + 0.8 * cloud
    pale = pale + 0.4 * linear_step(luma(scene.rgb), 0.85, 1) - 0.5 * cloud.clamp(max=0)
    shaded = torch.lerp(along(palette(SKY, sky), pale), rng.colour(*CLOUD_SHADE), 0.6 * linear_step(-cloud, 0.05, 0.6))
    return shaded * linear_step(cloud, -1.6, -0.3)


def _ground(scene: Scene, open_air: Tensor, rng: RandomParams) -> Tensor:
    """A black point, a grey-world white balance and a gain on the mid-tones."""
    rgb, land, skin = scene.rgb, 1 - scene.sky, scene.skin
    levelled = (rgb - 0.8 * quantile(luma(rgb), 0.01).clamp(max=0.12) * (1 - rgb)).clamp(min=0)
    cast = mean_over(levelled, land * (1 - skin), 0.3) + 0.02
    balanced = levelled * power(luma(cast) / cast * rng.colour(1.03, 1, 0.96), 0.5 + 0.35 * open_air)
    # Under a strong cast the true colours are lost, and balancing would invent lurid ones.
    lost = linear_step(cast.amax(1, keepdim=True) / cast.amin(1, keepdim=True), 1.2, 3)
    lost = (lost + linear_step(luma(balanced), 0.4, 0.9)).clamp(max=1)
    balanced = torch.lerp(balanced, luma(balanced) * rng.colour(1.03, 1, 0.95), 0.7 * lost * open_air)
    balanced = torch.lerp(balanced * (1 + scene.plants * rng.colour(-0.03, 0.05, -0.12)), levelled, 0.75 * skin)
    level = mean_over(luma(levelled), land * (1 - scene.water), 0.3).clamp(0.01, 0.9)
    log_gain = (math.log(RANGES.ground_level / (1 - RANGES.ground_level)) - level.logit()).clamp(
        0, math.log(RANGES.max_gain)
    )
    log_gain = log_gain * (0.5 + 0.5 * open_air) * (1 - (1 - RANGES.portrait_gain) * portrait(scene))
    return brighten(balanced.clamp(0, 1), log_gain.exp())


def _any_evening(scene: Scene, rng: RandomParams) -> Tensor:
    sky = day2dusk.mixed_sky(rng.normal(RANGES.sky_logit_std, len(day2dusk.SKIES)))
    evening = day2dusk.Evening(
        sky * rng.normal(RANGES.sky_tint_std, 3).exp().view(-1, 1, 3),
        rng.uniform(*RANGES.glow),
        rng.uniform(*RANGES.darkness),
        rng.uniform(*RANGES.warmth),
        rng.normal(RANGES.sun_offset_std),
        fill=rng.uniform(0, 1),
    )
    veil = rng.uniform(*RANGES.veil) * rng.chance(RANGES.veiled_share)
    return torch.lerp(day2dusk.painted(scene, rng, evening), 1 + rng.normal(0.2, 3), veil).clamp(0, 1)
