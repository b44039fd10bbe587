"""Pairs for the way back from dusk: real evenings with a day painted over them, and real days under any evening."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from . import day2dusk
from .ops import along, blurred, brighten, colour, luma, mean_over, power, quantile
from .sampler import RandomParams

SKY = (
    torch.tensor([[(52, 104, 176), (84, 142, 208), (132, 180, 226), (186, 212, 236), (232, 238, 245), (255, 255, 255)]])
    / 255
)
SEA = torch.tensor([[(8, 22, 34), (36, 78, 110), (76, 128, 166), (146, 182, 206), (240, 246, 250)]]) / 255
CLOUD_SHADE = colour(0.5, 0.56, 0.66)
GROUND_LEVEL, MAX_GAIN = 0.42, 6.0  # more gain would bring out the noise of a silhouette


def sampling_weight(photos: Tensor) -> Tensor:
    day, open_air = day2dusk.by_day(photos), day2dusk.outdoors(photos)
    warm = linear_step(mean_over((photos[:, :1] - photos[:, 2:3]).relu(), photos[:, 3:4], 0), 0.02, 0.1)
    return (0.01 + 0.1 * day * day2dusk.blue_sky(photos) + (1 - day) * open_air * (0.8 + warm)).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    rgb, day = photos[:, :3], day2dusk.by_day(photos)
    repainted = rng.chance(0.7) * (day > 0.7)
    graded = brighten(rgb, (rng.normal(0.25) + rng.normal(0.12, 3)).exp())
    source = torch.lerp(torch.lerp(graded, rgb, day), _any_evening(photos, rng), repainted)
    return source, torch.lerp(painted(photos, rng), rgb, day)


def painted(photos: Tensor, rng: RandomParams) -> Tensor:
    rgb, (sky, water, plants, skin) = photos[:, :3], photos[:, 3:].split(1, 1)
    skin = skin * linear_step(blurred(sky + water, 4), 0.6, 0.3)
    open_air = day2dusk.outdoors(photos)
    # The band of a sunset is never blue, so it is not taken for sky. It lies beside it, bright, warm and level.
    warm = linear_step(rgb[:, :1] / mean_over(rgb[:, :1], sky, 1), 0.55, 0.85) * linear_step(
        rgb[:, :1] - rgb[:, 2:], 0, 0.12
    )
    level = linear_step(blurred(F.pad(luma(rgb).diff(dim=3).abs(), (0, 1)), 8), 0.022, 0.01)
    sky = torch.maximum(sky, warm * level * linear_step(blurred(sky, 3), 0.08, 0.25) * (1 - water))
    # A red cloud is a lit one, however low its luma.
    light = (0.55 * luma(rgb) + 0.45 * rgb[:, :1] + 0.1).log()
    sea = along(SEA, 0.52 + 0.5 * (light - mean_over(light, water, -0.7)))

    below = torch.lerp(_ground(rgb, sky, water, plants, skin, open_air), sea, 0.85 * water * open_air)
    return torch.lerp(below, _heavens(rgb, light, sky, rng), sky).clamp(0, 1)


def _heavens(rgb: Tensor, light: Tensor, sky: Tensor, rng: RandomParams) -> Tensor:
    """Blue that pales towards the horizon. What is lighter than its surroundings becomes white cloud."""
    around = blurred(light * sky, 3) / (blurred(sky, 3) + 1e-3)
    cloud = (light - around) * linear_step(blurred(sky, 3), 0, 0.1)
    height = (day2dusk.horizon_of(sky) - rng.y).relu() / (0.3 + 0.65 * day2dusk.horizon_of(sky))
    pale = (
        0.58
        - 0.28 * height
        + 0.3 * (light - mean_over(light, sky, -0.3))
        + 0.8 * cloud
        + 0.4 * linear_step(luma(rgb), 0.85, 1)
    )
    heavens = along(SKY, pale - 0.5 * cloud.clamp(max=0))
    return torch.lerp(heavens, CLOUD_SHADE, 0.6 * linear_step(-cloud, 0.05, 0.6)) * linear_step(cloud, -1.6, -0.3)


def _ground(rgb: Tensor, sky: Tensor, water: Tensor, plants: Tensor, skin: Tensor, open_air: Tensor) -> Tensor:
    land = 1 - sky
    levelled = (rgb - 0.8 * quantile(luma(rgb), 0.01).clamp(max=0.12) * (1 - rgb)).clamp(min=0)
    cast = mean_over(levelled, land * (1 - skin), 0.3) + 0.02
    balanced = levelled * power(luma(cast) / cast * colour(1.03, 1, 0.96), 0.5 + 0.35 * open_air)
    # Under a strong cast the true colours are lost, and balancing would invent lurid ones.
    lost = linear_step(cast.amax(1, keepdim=True) / cast.amin(1, keepdim=True), 1.2, 3) + linear_step(
        luma(balanced), 0.4, 0.9
    )
    balanced = torch.lerp(
        balanced, luma(balanced) * colour(1.03, 1, 0.95), 0.7 * lost.clamp(max=1) * open_air * (1 - skin)
    )
    balanced = balanced * (1 + plants * colour(-0.03, 0.05, -0.12))
    brightness = mean_over(luma(levelled), land * (1 - water), 0.3).clamp(0.01, 0.9)
    gain = (torch.tensor(GROUND_LEVEL).logit() - brightness.logit()).exp().clamp(1, MAX_GAIN)
    return brighten(balanced.clamp(0, 1), power(gain, 0.5 + 0.5 * open_air))


def _any_evening(photos: Tensor, rng: RandomParams) -> Tensor:
    shares = rng.normal(2.5, len(day2dusk.SKIES)).flatten(1).softmax(1)
    palette = (shares @ day2dusk.SKIES.flatten(1)).view(rng.count, -1, 3) * rng.normal(0.06, 3).exp().view(-1, 1, 3)
    glow, darkness, warmth = rng.normal(0.12) + 0.05, rng.uniform(0.3, 1.9), rng.uniform(0, 1.2)
    evening = day2dusk.painted(photos, rng, day2dusk.Evening(palette, glow, darkness, warmth, rng.normal(0.3)))
    return torch.lerp(evening, 1 + rng.normal(0.2, 3), rng.uniform(0, 0.12) * rng.chance(0.35)).clamp(0, 1)
