"""Haze by the scattering model, over made-up landscapes: a clear foreground, a fading distance and a sky."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dice import Dice
from .tones import average, brighten, colour, enlarged, luma, power, quantile, ramp, reduced, texture

UNTOUCHED = 0.07
# Stretching more than this turns a real photo's noise and JPEG blocks into blotches, so dense fog is only thinned.
MAX_GAIN = 5.0


def suitability(photos: Tensor) -> Tensor:
    """High for clear, detailed, daylit photos. One with haze of its own would teach the network to leave haze in."""
    small = reduced(photos, 32)
    ground = 1 - _natural_sky(photos)
    darkest = -F.max_pool2d(F.adaptive_max_pool2d(-photos.amin(1, keepdim=True), 32), 3, 1, 1)
    cool = ramp(small[:, 2:] - small[:, :1], -0.08, 0)
    veiled = average(ground * cool * ramp(darkest, 0.12, 0.3)) / (average(ground) + 0.05)
    detail = ramp(average(texture(photos, 32) * ground) / (average(ground) + 0.05), 0.015, 0.1)
    daylit = ramp(average(luma(small)), 0.12, 0.36)
    outdoors = 1 + 3 * ramp(average(1 - ground), 0.03, 0.2) * ramp(average(ground), 0.25, 0.45)
    return (outdoors * (0.01 + ramp(veiled, 0.3, 0.03)) * (0.05 + detail) * (0.1 + daylit)).flatten()


def synthesise(photos: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    black = quantile(photos.amin(1, keepdim=True), 0.008).clamp(max=0.2)
    clear = ((photos - black) / (1 - black)).clamp_(0, 1)
    clear = brighten(clear, (0.45 / average(luma(clear)).clamp(0.2, 0.45)) ** dice.uniform(-0.5, 0.8))
    even = dice.uniform(-0.6, 1).clamp(0, 0.8)  # how much of the haze lies on the nearest things too
    airlight = _airlight(dice, even)

    horizon = dice.uniform(0.08, 0.5) + dice.skyline()
    has_sky = dice.chance(0.5) * (even < 0.3)
    painted_sky = ramp((horizon - dice.y) * dice.height, -0.5, 0.5) * has_sky
    depth = _depth(clear, dice, horizon.mean(3, keepdim=True) * has_sky)
    natural_sky = enlarged(_natural_sky(clear), clear)
    kept_sky = torch.maximum(painted_sky, natural_sky * ramp(even, 0.35, 0.1))
    # Fog and smoke lie where they like, and need not thicken with height in the picture.
    drifting = (0.6 + 0.25 * dice.noise(3, 3) + dice.uniform(0, 0.1) * dice.noise(6, 6)).clamp(0, 1.2)
    depth = torch.lerp(depth, drifting, (even > 0.25) * dice.chance(0.6) * (1 - has_sky))
    depth = torch.lerp(depth, average(depth) * dice.uniform(0.3, 1), natural_sky * ramp(even, 0.1, 0.35))

    near = _foreground(dice) * dice.chance(0.4) * (even < 0.3)
    scene = torch.lerp(clear, clear.roll(1, 0), near)
    depth = torch.lerp(depth, depth * dice.uniform(0, 0.2), near)
    thickness = torch.lerp(depth, torch.ones(()), even) * (0.15 + 2.1 * dice.uniform(0, 1) ** 1.3) * (1 - 0.3 * even)

    # Clear air scatters blue most; fog scatters all colours alike.
    thickness = thickness * (1 + colour(-0.25, 0, 0.3) * dice.uniform(-0.8, 1).relu() * ramp(even, 0.4, 0))
    # Light adds up linearly, but a camera's tone curve undoes much of the gamma.
    gamma = (dice.uniform(0.4, 1.7) - 0.5 * even).clamp(min=1)
    light, air = power(scene, gamma), power(airlight, gamma)
    thickness = thickness / gamma
    hazy = power(torch.lerp(air, light, (-thickness).exp()), 1 / gamma)
    remaining = F.softplus(thickness * gamma - torch.tensor(MAX_GAIN).log(), beta=8) / gamma
    wanted = power(torch.lerp(air, light, (-remaining).exp()), 1 / gamma)

    # A camera that meters on bright haze underexposes what lies behind it.
    hazy = hazy * (
        1 - dice.uniform(0, 0.45) * dice.chance(0.25) * ramp(even, 0.3, 0.6) * ramp(average(thickness), 0.2, 0.6)
    )
    hazy = torch.lerp(hazy, _sky(dice, airlight, horizon), painted_sky * (1 - near))
    wanted = torch.lerp(wanted, hazy, kept_sky * (1 - near))
    untouched = dice.chance(UNTOUCHED)
    return torch.lerp(hazy, photos, untouched), torch.lerp(wanted, photos, untouched)


def _airlight(dice: Dice, even: Tensor) -> Tensor:
    blue = (dice.uniform(-0.5, 1) - 1.5 * even).relu()
    smog = dice.uniform(0, 1) * dice.chance(0.1)
    tint = (
        1 + blue * colour(-0.36, -0.19, 0) + smog * colour(0, -0.08, -0.22) + dice.normal(0.012, 3) * dice.chance(0.5)
    )
    return (tint / tint.amax(1, keepdim=True) * (1 - 0.45 * dice.uniform(0, 1) ** 1.6)).clamp(0, 1)


def _depth(photos: Tensor, dice: Dice, horizon: Tensor) -> Tensor:
    """From 0 (near) to 1: ground that rises to the horizon, with ridges, and steps along the photo's own edges."""
    rise = (1 - dice.y) / (1 - horizon) + dice.normal(0.25) * (dice.x - 0.5) + dice.noise(3, 3) * dice.uniform(0, 0.2)
    ground = power(rise.clamp(0, 1), dice.log_uniform(0.5, 2))
    ridge = ramp(dice.uniform(0.3, 0.85) + 2 * dice.skyline() - dice.y, -0.01, 0.01)
    depth = torch.lerp(ground, ridge, dice.uniform(-0.6, 0.6).relu())

    shade = (F.avg_pool2d(reduced(photos, 32), 3, 1, 1, count_include_pad=False) * dice.normal(1, 3)).sum(1, True)
    shade = (shade - average(shade)) / (shade.std((1, 2, 3), keepdim=True) + 0.02)
    things = ramp(enlarged(shade, photos) + 0.6 * dice.noise(3, 3) + 2 * dice.y - 1, 0.2, 0.7)
    return depth * (1 - things * dice.uniform(-0.8, 0.8).relu())


def _foreground(dice: Dice) -> Tensor:
    """The outline of something near that reaches in from below or from a side."""
    reach = dice.y - dice.uniform(0.65, 1) + dice.normal(0.6) * (dice.x - 0.5)
    return ramp(reach + 0.2 * dice.noise(2, 5) + dice.uniform(0, 0.06) * dice.noise(16, 16), 0, 0.02)


def _sky(dice: Dice, airlight: Tensor, horizon: Tensor) -> Tensor:
    """The airlight's colour at the horizon, and above it bluer, whiter or cloudy."""
    low = (airlight * dice.uniform(1, 1.2)).clamp(max=1)
    high = low * (1 + colour(-0.5, -0.28, -0.05) * dice.uniform(-0.7, 1).relu()) * dice.uniform(0.88, 1.12)
    sky = torch.lerp(high, low, (dice.y / horizon.mean(3, keepdim=True).clamp(min=0.1)).clamp(max=1))
    billows = dice.noise(8, 4) + dice.noise(20, 10) * 0.6 + dice.noise(48, 28) * 0.3
    clouds = ramp(billows, -0.3, 1.3) * dice.uniform(-0.5, 1).relu()
    return torch.lerp(sky, low.amax(1, keepdim=True) * dice.uniform(0.7, 1.35), clouds).clamp_(0, 1)


def _natural_sky(photos: Tensor) -> Tensor:
    """On a 32 x 32 grid: what is bright, smooth, not green, and joined to the top edge."""
    small = reduced(photos, 32)
    skylike = ramp(small.amax(1, keepdim=True), 0.4, 0.55) * ramp(texture(photos, 32), 0.065, 0.03)
    skylike = skylike * ramp(small[:, 2:] - small[:, 1:2], -0.15, -0.05)
    return skylike.cummin(2).values
