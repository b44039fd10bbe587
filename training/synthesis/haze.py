"""Haze by the scattering model, over made-up landscapes: a clear foreground, a fading distance and a sky."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .ops import average, brighten, colour, enlarged, luma, power, quantile, reduced, texture
from .sampler import RandomParams

UNTOUCHED = 0.04
# Stretching more than this turns a real photo's noise and JPEG blocks into blotches, so dense fog is only thinned.
MAX_GAIN = 5.0


def sampling_weight(photos: Tensor) -> Tensor:
    """High for clear, detailed, daylit photos. One with haze of its own would teach the network to leave haze in."""
    small = reduced(photos, 32)
    ground = 1 - _natural_sky(photos)
    darkest = _dark_channel(photos, 32)
    cool = linear_step(small[:, 2:] - small[:, :1], -0.08, 0)
    veiled = average(ground * cool * linear_step(darkest, 0.12, 0.3)) / (average(ground) + 0.05)
    detail = linear_step(average(texture(photos, 32) * ground) / (average(ground) + 0.05), 0.015, 0.1)
    daylit = linear_step(average(luma(small)), 0.12, 0.36)
    outdoors = 1 + 3 * linear_step(average(1 - ground), 0.03, 0.2) * linear_step(average(ground), 0.25, 0.45)
    return (outdoors * (0.01 + linear_step(veiled, 0.3, 0.03)) * (0.05 + detail) * (0.1 + daylit)).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    # Glare, as through a window: white, and over near and far alike. All else is haze in the air.
    glare = rng.chance(0.25)
    air = 1 - glare
    even = torch.lerp(rng.uniform(-0.6, 0.8).relu(), rng.uniform(0.3, 0.7), glare)  # the share on the nearest things
    airlight = torch.lerp(_airlight(rng, even), rng.uniform(0.78, 1), glare)

    black = quantile(photos.amin(1, keepdim=True), 0.005).clamp(max=0.2) * (1 - 0.6 * glare)
    clear = (photos - black).div_(1 - black).clamp_(0, 1)
    clear = brighten(clear, (0.45 / average(luma(clear)).clamp(0.2, 0.45)) ** (rng.uniform(0, 0.9) * air))

    horizon = rng.uniform(0.08, 0.5) + rng.skyline()
    has_sky = rng.chance(0.45) * (even < 0.45)
    painted_sky = linear_step((horizon - rng.y) * rng.height, -0.5, 0.5) * has_sky * air
    natural_sky = enlarged(_natural_sky(clear), clear)
    depth = _depth(clear, rng, horizon.mean(3, keepdim=True) * has_sky)
    # Fog and smoke lie where they like, and need not thicken with height in the picture.
    drifting = (0.6 + 0.3 * rng.noise(3, 3) + rng.uniform(0, 0.15) * rng.noise(6, 6)).clamp(0, 1.2)
    depth = torch.lerp(depth, drifting, torch.maximum(glare, rng.chance(0.5) * (even > 0.15) * (1 - has_sky)))
    depth = torch.lerp(depth, average(depth) * rng.uniform(0, 1), natural_sky * linear_step(even, 0.1, 0.35))

    near = _foreground(rng) * rng.chance(0.45) * (even < 0.3)
    scene = torch.lerp(clear, clear.roll(1, 0), near)
    depth = torch.lerp(depth, depth * rng.uniform(0, 0.2), near)
    density = (0.15 + 2.1 * rng.uniform(0, 1) ** 1.3) * (1 - 0.3 * even) * (1 - 0.35 * glare)
    hazy, wanted = _scatter(scene, airlight, (even + (1 - even) * depth) * density, rng, even, air)

    hazy = torch.lerp(hazy, _sky(rng, airlight, horizon), painted_sky * (1 - near))
    kept_sky = torch.maximum(painted_sky, natural_sky * linear_step(even, 0.6, 0.3) * air)
    wanted = torch.lerp(wanted, hazy, kept_sky * (1 - near))
    # A camera that meters on bright haze underexposes what lies behind it.
    hazy = hazy * (1 - rng.uniform(0, 0.45) * rng.chance(0.55) * air * (even > 0.4) * linear_step(density, 0.3, 0.7))
    untouched = rng.chance(UNTOUCHED)
    return torch.lerp(hazy, photos, untouched), torch.lerp(wanted, photos, untouched)


def _scatter(
    scene: Tensor, airlight: Tensor, thickness: Tensor, rng: RandomParams, even: Tensor, air: Tensor
) -> tuple[Tensor, Tensor]:
    """The scene behind haze of that optical thickness, and as much of it as can safely be brought back."""
    # Clear air scatters blue most; fog scatters all colours alike.
    by_colour = thickness * (1 + colour(-0.25, 0, 0.3) * rng.uniform(-0.8, 1).relu() * linear_step(even, 0.4, 0) * air)
    # Light adds up linearly, but a camera's tone curve undoes much of the gamma.
    gamma = (rng.uniform(0.6, 1.7) * air).clamp(min=1)
    light, veil = power(scene, gamma), power(airlight, gamma)
    remaining = F.softplus(by_colour - math.log(MAX_GAIN), beta=8)
    hazy, wanted = (power(torch.lerp(veil, light, (-each / gamma).exp()), 1 / gamma) for each in (by_colour, remaining))
    # Real haze does not follow this model, and the network removes less of it than of ours. So ask for a little more.
    wanted = _without_own_veil(wanted, 0.2 + 0.8 * air)
    # Taking a veil away takes light away. Where it covered everything, the mid-tones get some back.
    relit = linear_step(thickness, 0.2, 0.9) * linear_step(even, 0.1, 0.4) * (0.3 + 0.7 * air)
    wanted = torch.lerp(wanted, torch.ones(()), (wanted * wanted).mul_(relit))
    # Colour seen through thick haze is a guess, and a wrong one is garish. Distant things come back muted and light.
    doubt = linear_step(thickness, 0.3, 1.8) * linear_step(even, 0.8, 0.1) * air
    return hazy, brighten(torch.lerp(wanted, luma(wanted), 0.4 * doubt), 1 + 0.15 * doubt)


def _without_own_veil(photos: Tensor, amount: Tensor) -> Tensor:
    """With the shadows of each region brought nearer to black."""
    darkest = _dark_channel(photos, 16)
    veil = F.avg_pool2d(darkest.clamp(max=0.2), 3, 1, 1, count_include_pad=False) * amount
    veil = enlarged(veil, photos)
    return (photos - veil).div_(1 - veil).clamp_(0, 1)


def _dark_channel(photos: Tensor, cells: int) -> Tensor:
    """On a grid: the darkest value of any channel in each cell and its neighbours."""
    return -F.max_pool2d(F.adaptive_max_pool2d(-photos.amin(1, keepdim=True), cells), 3, 1, 1)


def _airlight(rng: RandomParams, even: Tensor) -> Tensor:
    blue = (rng.uniform(-0.4, 1) - 0.8 * even).relu()
    smog = rng.uniform(0, 1) * rng.chance(0.15)
    tint = (
        1
        + blue * (colour(-0.4, -0.22, 0) + colour(0.05, 0, 0) * rng.normal(1))
        + smog * colour(0, -0.08, -0.22)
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
    high = low * (1 + colour(-0.5, -0.28, -0.05) * rng.uniform(-0.7, 1).relu()) * rng.uniform(0.88, 1.12)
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
