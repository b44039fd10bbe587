"""Haze by the atmospheric scattering model, over synthetic landscapes with a foreground, a distance and a sky."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from . import artwork
from .ops import (
    average,
    blurred,
    brighten,
    enlarged,
    luma,
    mean_over,
    power,
    quantile,
    reduced,
    texture,
    with_true_black,
)
from .sampler import RandomParams, Range
from .task import TaskConfig, Unchanged


@dataclass(frozen=True)
class Ranges:
    # Shares of the pictures.
    glare: float = 0.32  # white, and over near and far alike, as through a window. The rest is haze in the air.
    painted_sky: float = 0.45
    foreground: float = 0.45
    drifting: float = 0.5  # fog or smoke, which need not thicken with height in the picture
    underexposed: float = 0.55  # because the camera metered on bright haze
    smog: float = 0.15

    density: Range = (0.3, 2.25)  # the optical thickness at the greatest depth
    near_share: Range = (-0.6, 0.8)  # of that thickness, on the nearest things; none below 0
    glare_near_share: Range = (0.35, 0.8)
    bloom: Range = (0.0, 0.9)  # how much thicker glare lies around what is bright
    horizon: Range = (0.08, 0.5)  # from the top
    gamma: Range = (0.6, 1.7)  # under which light is mixed; 1 at least
    underexposure: Range = (0.0, 0.45)
    film_black: Range = (-0.05, 0.13)  # of the pictures that stay unchanged; none below 0
    max_gain: float = 5.0  # more contrast turns noise and JPEG blocks into blotches, so dense fog is only thinned
    darkest_ground: float = 0.21  # the mean luma to which a darker target is lifted under dense haze


RANGES = Ranges()


def sampling_weight(photos: Tensor) -> Tensor:
    """High for clear, detailed, daylit photos. One with haze of its own would teach the network to leave haze in."""
    small = reduced(photos, 32)
    ground = 1 - _natural_sky(photos)
    veiled = _veiled_share(photos)
    detail = linear_step(average(texture(photos, 32) * ground) / (average(ground) + 0.05), 0.015, 0.1)
    daylit = linear_step(average(luma(small)), 0.12, 0.36)
    outdoors = 1 + 3 * linear_step(average(1 - ground), 0.03, 0.2) * linear_step(average(ground), 0.25, 0.45)
    return (outdoors * (0.01 + linear_step(veiled, 0.3, 0.03)) * (0.05 + detail) * (0.1 + daylit)).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    glare = rng.chance(RANGES.glare)
    air = 1 - glare
    near_share = torch.lerp(rng.uniform(*RANGES.near_share).relu(), rng.uniform(*RANGES.glare_near_share), glare)
    airlight = torch.lerp(_airlight(rng, near_share), rng.uniform(0.78, 1), glare)

    black = quantile(photos.amin(1, keepdim=True), 0.005).clamp(max=0.2) * (1 - 0.6 * glare)
    clear = (photos - black).div_(1 - black).clamp_(0, 1)
    clear = brighten(clear, (0.45 / average(luma(clear)).clamp(0.2, 0.45)) ** (rng.uniform(0, 0.9) * air))

    horizon = rng.uniform(*RANGES.horizon) + rng.skyline()
    has_sky = rng.chance(RANGES.painted_sky) * (near_share < 0.45)
    painted_sky = linear_step((horizon - rng.y) * rng.height, -0.5, 0.5) * has_sky * air
    natural_sky = enlarged(_natural_sky(clear), clear)
    depth = _depth(clear, rng, horizon.mean(3, keepdim=True) * has_sky)
    drifting = (0.6 + 0.3 * rng.noise(3, 3) + rng.uniform(0, 0.15) * rng.noise(6, 6)).clamp(0, 1.2)
    depth = torch.lerp(
        depth, drifting, torch.maximum(glare, rng.chance(RANGES.drifting) * (near_share > 0.15) * (1 - has_sky))
    )
    depth = depth + glare * rng.uniform(*RANGES.bloom) * (blurred(luma(clear), 6) - average(clear))
    depth = torch.lerp(depth, average(depth) * rng.uniform(0, 1), natural_sky * linear_step(near_share, 0.1, 0.35))

    near = _foreground(rng) * rng.chance(RANGES.foreground) * (near_share < 0.3)
    scene = torch.lerp(clear, clear.roll(1, 0), near)
    depth = torch.lerp(depth, depth * rng.uniform(0, 0.2), near)
    thinnest, thickest = RANGES.density
    density = (
        (thinnest + (thickest - thinnest) * rng.uniform(0, 1) ** 1.3) * (1 - 0.3 * near_share) * (1 - 0.35 * glare)
    )
    hazy, wanted = _scatter(scene, airlight, (near_share + (1 - near_share) * depth) * density, rng, near_share, air)

    hazy = torch.lerp(hazy, _sky(rng, airlight, horizon), painted_sky * (1 - near))
    kept_sky = torch.maximum(painted_sky, natural_sky * linear_step(near_share, 0.6, 0.3) * air)
    ground = mean_over(luma(wanted), 1 - kept_sky * (1 - near), RANGES.darkest_ground).clamp(min=0.1)
    lift = (RANGES.darkest_ground / ground).clamp(min=1) ** (1.3 * linear_step(density, 0.4, 1.2) * (0.3 + 0.7 * air))
    wanted = torch.lerp(brighten(wanted, lift), hazy, kept_sky * (1 - near))
    metered = rng.chance(RANGES.underexposed) * air * (near_share > 0.4) * linear_step(density, 0.3, 0.7)
    return hazy * (1 - rng.uniform(*RANGES.underexposure) * metered), wanted


def _scatter(
    scene: Tensor, airlight: Tensor, thickness: Tensor, rng: RandomParams, near_share: Tensor, air: Tensor
) -> tuple[Tensor, Tensor]:
    """The scene behind haze of that optical thickness, and as much of it as can safely be brought back."""
    # Clear air scatters blue most; fog scatters all colours alike.
    by_colour = thickness * (
        1 + rng.colour(-0.25, 0, 0.3) * rng.uniform(-0.8, 1).relu() * linear_step(near_share, 0.4, 0) * air
    )
    # Light adds up linearly, but a camera's tone curve undoes much of the gamma.
    gamma = (rng.uniform(*RANGES.gamma) * air).clamp(min=1)
    light, veil = power(scene, gamma), power(airlight, gamma)
    remaining = F.softplus(by_colour - math.log(RANGES.max_gain), beta=8)
    hazy, wanted = (power(torch.lerp(veil, light, (-each / gamma).exp()), 1 / gamma) for each in (by_colour, remaining))
    # The network removes less of real haze than of this model's, so the target goes a little further.
    wanted = _without_own_veil(wanted, 1.1 * air * linear_step(average(thickness), 0.03, 0.15))
    # Taking a veil away takes light away. Where it covered everything, the mid-tones get some back.
    relit = linear_step(thickness, 0.2, 0.9) * linear_step(near_share, 0.1, 0.4) * (0.3 + 0.7 * air)
    wanted = wanted + (1 - wanted) * wanted.square() * relit
    # Colour seen through thick haze is a guess, and a wrong one is garish. Distant things come back muted and light.
    muting = linear_step(thickness, 0.3, 1.8) * linear_step(near_share, 0.8, 0.1) * air
    return hazy, brighten(torch.lerp(wanted, luma(wanted), 0.4 * muting), 1 + 0.15 * muting)


def _without_own_veil(photos: Tensor, amount: Tensor) -> Tensor:
    """With the shadows of each region brought nearer to black."""
    darkest = _dark_channel(photos, 16)
    veil = F.avg_pool2d(darkest.clamp(max=0.2), 3, 1, 1, count_include_pad=False) * amount
    veil = enlarged(veil, photos)
    return (photos - veil).div_(1 - veil).clamp_(0, 1)


def _dark_channel(photos: Tensor, cells: int) -> Tensor:
    """On a grid: the darkest value of any channel in each cell and its neighbours."""
    return -F.max_pool2d(F.adaptive_max_pool2d(-photos.amin(1, keepdim=True), cells), 3, 1, 1)


def _airlight(rng: RandomParams, near_share: Tensor) -> Tensor:
    blue = (rng.uniform(-0.4, 1) - 0.8 * near_share).relu()
    smog = rng.uniform(0, 1) * rng.chance(RANGES.smog)
    tint = (
        1
        + blue * (rng.colour(-0.4, -0.22, 0) + rng.colour(0.05, 0, 0) * rng.normal(1))
        + smog * rng.colour(0, -0.08, -0.22)
        + rng.normal(0.012, 3) * rng.chance(0.5)
    )
    return (tint / tint.amax(1, keepdim=True) * (1 - 0.45 * rng.uniform(0, 1) ** 1.2)).clamp(0, 1)


def _depth(photos: Tensor, rng: RandomParams, horizon: Tensor) -> Tensor:
    """From 0 (near) to 1: ground that rises to the horizon, with ridges, and steps along the photo's own edges."""
    rise = (1 - rng.y) / (1 - horizon) + rng.normal(0.25) * (rng.x - 0.5) + rng.noise(3, 3) * rng.uniform(0, 0.2)
    ground = power(rise.clamp(0, 1), rng.log_uniform(0.5, 2))
    ridge = linear_step(rng.uniform(0.3, 0.85) + 2 * rng.skyline() - rng.y, -0.01, 0.01)
    depth = torch.lerp(ground, ridge, rng.uniform(-0.6, 0.6).relu())

    shade = (F.avg_pool2d(reduced(photos, 32), 3, 1, 1, count_include_pad=False) * rng.normal(1, 3)).sum(1, True)
    shade = (shade - average(shade)) / (shade.std((1, 2, 3), keepdim=True) + 0.02)
    things = linear_step(enlarged(shade, photos) + 0.6 * rng.noise(3, 3) + 2 * rng.y - 1, 0.2, 0.7)
    return depth * (1 - things * rng.uniform(-0.8, 0.8).relu())


def _foreground(rng: RandomParams) -> Tensor:
    """The outline of something near that reaches in from below or from a side."""
    reach = rng.y - rng.uniform(0.65, 1) + rng.normal(0.6) * (rng.x - 0.5)
    reach = torch.lerp(reach, (rng.x - 0.5).abs() - rng.uniform(0.3, 0.5), rng.chance(0.3))
    return linear_step(reach + 0.2 * rng.noise(2, 5) + rng.uniform(0, 0.06) * rng.noise(16, 16), 0, 0.02)


def _sky(rng: RandomParams, airlight: Tensor, horizon: Tensor) -> Tensor:
    """The airlight's colour at the horizon, and above it bluer, whiter or cloudy."""
    low = (airlight * rng.uniform(1, 1.2)).clamp(max=1)
    high = low * (1 + rng.colour(-0.5, -0.28, -0.05) * rng.uniform(-0.7, 1).relu()) * rng.uniform(0.88, 1.12)
    burnt_out = rng.chance(0.2)
    low, high = torch.maximum(low, burnt_out), torch.maximum(high, burnt_out)
    sky = torch.lerp(high, low, (rng.y / horizon.mean(3, keepdim=True).clamp(min=0.1)).clamp(max=1))
    billows = rng.noise(8, 4) + rng.noise(20, 10) * 0.6 + rng.noise(48, 28) * 0.3
    clouds = linear_step(billows, -0.3, 1.3) * rng.uniform(-0.5, 1).relu()
    return torch.lerp(sky, low.amax(1, keepdim=True) * rng.uniform(0.65, 1.4), clouds).clamp_(0, 1)


def _natural_sky(photos: Tensor) -> Tensor:
    """On a 32 x 32 grid: what is joined to the top edge, is not green or red, and is smooth or pale."""
    small = reduced(photos, 32)
    smooth = linear_step(small.amax(1, keepdim=True), 0.4, 0.55) * linear_step(texture(photos, 32), 0.065, 0.03)
    cloudy = linear_step(-F.adaptive_max_pool2d(-photos.amax(1, keepdim=True), 32), 0.35, 0.5)
    skylike = torch.maximum(smooth, cloudy) * linear_step(small[:, 2:] - small[:, 1:2], -0.2, -0.08)
    return skylike.cummin(2).values


def _clear_weight(photos: Tensor) -> Tensor:
    """High for finished photos of any brightness whose ground holds no veil, or whose detail is crisp all over."""
    crisp = linear_step(texture(photos, 8).flatten(1).median(1).values, 0.09, 0.15)
    return (
        0.003 + 1.5 * crisp + linear_step(_veiled_share(photos), 0.2, 0.04).flatten() * artwork.sampling_weight(photos)
    )


def _veiled_share(photos: Tensor) -> Tensor:
    """Of the ground: where the colour is not warm and the dark channel is high."""
    small, ground = reduced(photos, 32), 1 - _natural_sky(photos)
    cool = linear_step(small[:, 2:] - small[:, :1], -0.08, 0)
    return average(ground * cool * linear_step(_dark_channel(photos, 32), 0.12, 0.3)) / (average(ground) + 0.05)


def _clear(photos: Tensor, rng: RandomParams) -> Tensor:
    """Finished work. Some has the slightly lifted blacks of film, which are not haze."""
    photos = rng.for_some(0.35, photos, artwork.finished)
    black = rng.uniform(*RANGES.film_black).relu()
    white = quantile(luma(photos), 0.99).clamp(0.75, 1) ** linear_step(black, 0.05, 0.1)  # haze dims the whites too
    return (black + (1 - black) * with_true_black(photos, level=0.002, most=0.06) / white).clamp(max=1)


TASK = TaskConfig(
    sampling_weight,
    synthesise,
    bend_penalty=0.03,
    patch_penalty=0.04,
    glow_penalty=0.1,
    softness=0.05,
    loss_side=48,
    unchanged=Unchanged(0.21, _clear_weight, _clear, softness=0.012),
)
