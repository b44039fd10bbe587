"""Haze by the scattering model, over made-up landscapes: a clear foreground, a fading distance and a sky."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import ramp

from .ops import average, brighten, colour, enlarged, luma, power, quantile, reduced, texture
from .sampler import Dice

UNTOUCHED = 0.04
# Stretching more than this turns a real photo's noise and JPEG blocks into blotches, so dense fog is only thinned.
MAX_GAIN = 5.0


def suitability(photos: Tensor) -> Tensor:
    """High for clear, detailed, daylit photos. One with haze of its own would teach the network to leave haze in."""
    small = reduced(photos, 32)
    ground = 1 - _natural_sky(photos)
    darkest = _dark_channel(photos, 32)
    cool = ramp(small[:, 2:] - small[:, :1], -0.08, 0)
    veiled = average(ground * cool * ramp(darkest, 0.12, 0.3)) / (average(ground) + 0.05)
    detail = ramp(average(texture(photos, 32) * ground) / (average(ground) + 0.05), 0.015, 0.1)
    daylit = ramp(average(luma(small)), 0.12, 0.36)
    outdoors = 1 + 3 * ramp(average(1 - ground), 0.03, 0.2) * ramp(average(ground), 0.25, 0.45)
    return (outdoors * (0.01 + ramp(veiled, 0.3, 0.03)) * (0.05 + detail) * (0.1 + daylit)).flatten()


def synthesise(photos: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    # Glare, as through a window: white, and over near and far alike. All else is haze in the air.
    glare = dice.chance(0.25)
    air = 1 - glare
    even = torch.lerp(dice.uniform(-0.6, 0.8).relu(), dice.uniform(0.3, 0.7), glare)  # the share on the nearest things
    airlight = torch.lerp(_airlight(dice, even), dice.uniform(0.78, 1), glare)

    black = quantile(photos.amin(1, keepdim=True), 0.005).clamp(max=0.2) * (1 - 0.6 * glare)
    clear = (photos - black).div_(1 - black).clamp_(0, 1)
    clear = brighten(clear, (0.45 / average(luma(clear)).clamp(0.2, 0.45)) ** (dice.uniform(0, 0.9) * air))

    horizon = dice.uniform(0.08, 0.5) + dice.skyline()
    has_sky = dice.chance(0.45) * (even < 0.45)
    painted_sky = ramp((horizon - dice.y) * dice.height, -0.5, 0.5) * has_sky * air
    natural_sky = enlarged(_natural_sky(clear), clear)
    depth = _depth(clear, dice, horizon.mean(3, keepdim=True) * has_sky)
    # Fog and smoke lie where they like, and need not thicken with height in the picture.
    drifting = (0.6 + 0.3 * dice.noise(3, 3) + dice.uniform(0, 0.15) * dice.noise(6, 6)).clamp(0, 1.2)
    depth = torch.lerp(depth, drifting, torch.maximum(glare, dice.chance(0.5) * (even > 0.15) * (1 - has_sky)))
    depth = torch.lerp(depth, average(depth) * dice.uniform(0, 1), natural_sky * ramp(even, 0.1, 0.35))

    near = _foreground(dice) * dice.chance(0.45) * (even < 0.3)
    scene = torch.lerp(clear, clear.roll(1, 0), near)
    depth = torch.lerp(depth, depth * dice.uniform(0, 0.2), near)
    density = (0.15 + 2.1 * dice.uniform(0, 1) ** 1.3) * (1 - 0.3 * even) * (1 - 0.35 * glare)
    hazy, wanted = _scatter(scene, airlight, (even + (1 - even) * depth) * density, dice, even, air)

    hazy = torch.lerp(hazy, _sky(dice, airlight, horizon), painted_sky * (1 - near))
    kept_sky = torch.maximum(painted_sky, natural_sky * ramp(even, 0.6, 0.3) * air)
    wanted = torch.lerp(wanted, hazy, kept_sky * (1 - near))
    # A camera that meters on bright haze underexposes what lies behind it.
    hazy = hazy * (1 - dice.uniform(0, 0.45) * dice.chance(0.55) * air * (even > 0.4) * ramp(density, 0.3, 0.7))
    untouched = dice.chance(UNTOUCHED)
    return torch.lerp(hazy, photos, untouched), torch.lerp(wanted, photos, untouched)


def _scatter(
    scene: Tensor, airlight: Tensor, thickness: Tensor, dice: Dice, even: Tensor, air: Tensor
) -> tuple[Tensor, Tensor]:
    """The scene behind haze of that optical thickness, and as much of it as can safely be brought back."""
    # Clear air scatters blue most; fog scatters all colours alike.
    by_colour = thickness * (1 + colour(-0.25, 0, 0.3) * dice.uniform(-0.8, 1).relu() * ramp(even, 0.4, 0) * air)
    # Light adds up linearly, but a camera's tone curve undoes much of the gamma.
    gamma = (dice.uniform(0.6, 1.7) * air).clamp(min=1)
    light, veil = power(scene, gamma), power(airlight, gamma)
    remaining = F.softplus(by_colour - math.log(MAX_GAIN), beta=8)
    hazy, wanted = (power(torch.lerp(veil, light, (-each / gamma).exp()), 1 / gamma) for each in (by_colour, remaining))
    # Real haze does not follow this model, and the network removes less of it than of ours. So ask for a little more.
    wanted = _without_own_veil(wanted, 0.2 + 0.8 * air)
    # Taking a veil away takes light away. Where it covered everything, the mid-tones get some back.
    relit = ramp(thickness, 0.2, 0.9) * ramp(even, 0.1, 0.4) * (0.3 + 0.7 * air)
    wanted = torch.lerp(wanted, torch.ones(()), (wanted * wanted).mul_(relit))
    # Colour seen through thick haze is a guess, and a wrong one is garish. Distant things come back muted and light.
    doubt = ramp(thickness, 0.3, 1.8) * ramp(even, 0.8, 0.1) * air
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


def _airlight(dice: Dice, even: Tensor) -> Tensor:
    blue = (dice.uniform(-0.4, 1) - 0.8 * even).relu()
    smog = dice.uniform(0, 1) * dice.chance(0.15)
    tint = (
        1
        + blue * (colour(-0.4, -0.22, 0) + colour(0.05, 0, 0) * dice.normal(1))
        + smog * colour(0, -0.08, -0.22)
        + dice.normal(0.012, 3) * dice.chance(0.5)
    )
    return (tint / tint.amax(1, keepdim=True) * (1 - 0.45 * dice.uniform(0, 1) ** 1.2)).clamp(0, 1)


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
    reach = torch.lerp(reach, (dice.x - 0.5).abs() - dice.uniform(0.3, 0.5), dice.chance(0.3))
    return ramp(reach + 0.2 * dice.noise(2, 5) + dice.uniform(0, 0.06) * dice.noise(16, 16), 0, 0.02)


def _sky(dice: Dice, airlight: Tensor, horizon: Tensor) -> Tensor:
    """The airlight's colour at the horizon, and above it bluer, whiter or cloudy."""
    low = (airlight * dice.uniform(1, 1.2)).clamp(max=1)
    high = low * (1 + colour(-0.5, -0.28, -0.05) * dice.uniform(-0.7, 1).relu()) * dice.uniform(0.88, 1.12)
    burnt_out = dice.chance(0.2)
    low, high = torch.maximum(low, burnt_out), torch.maximum(high, burnt_out)
    sky = torch.lerp(high, low, (dice.y / horizon.mean(3, keepdim=True).clamp(min=0.1)).clamp(max=1))
    billows = dice.noise(8, 4) + dice.noise(20, 10) * 0.6 + dice.noise(48, 28) * 0.3
    clouds = ramp(billows, -0.3, 1.3) * dice.uniform(-0.5, 1).relu()
    return torch.lerp(sky, low.amax(1, keepdim=True) * dice.uniform(0.65, 1.4), clouds).clamp_(0, 1)


def _natural_sky(photos: Tensor) -> Tensor:
    """On a 32 x 32 grid: what is joined to the top edge, is not green or red, and is smooth or pale."""
    small = reduced(photos, 32)
    smooth = ramp(small.amax(1, keepdim=True), 0.4, 0.55) * ramp(texture(photos, 32), 0.065, 0.03)
    cloudy = ramp(-F.adaptive_max_pool2d(-photos.amax(1, keepdim=True), 32), 0.35, 0.5)
    skylike = torch.maximum(smooth, cloudy) * ramp(small[:, 2:] - small[:, 1:2], -0.2, -0.08)
    return skylike.cummin(2).values
