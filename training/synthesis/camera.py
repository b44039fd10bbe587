"""What goes wrong in a camera: exposure, white balance, flat rendering, darkness and backlight."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .ops import average, brighten, colour, enlarged, luma, power, quantile, reduced
from .sampler import RandomParams

# Shares of the pictures that are not raw renderings.
UNTOUCHED, ONLY_POLISHED = 0.3, 0.04
LOW_KEY = 0.08
HIGHLIGHT_ROOM = 0.13
CONTRAST = 0.02
MIDDLE = 0.45  # the mean brightness of a well-exposed photo


def sampling_weight(photos: Tensor) -> Tensor:
    """High for well-exposed photos in natural colour. Moody ones would teach the network that any look is meant."""
    grey = luma(photos)
    exposed = linear_step(quantile(grey, 0.5), 0.08, 0.3) * (0.3 + 0.7 * linear_step(quantile(grey, 0.5), 0.8, 0.55))
    edges = photos.diff(dim=3).abs().mean((2, 3), keepdim=True).add(1e-4).log()
    neutral = linear_step(edges.amax(1, keepdim=True) - edges.amin(1, keepdim=True), 0.3, 0.08)
    colourful = linear_step(average(photos.amax(1, keepdim=True) - photos.amin(1, keepdim=True)), 0.03, 0.16)
    return ((0.08 + exposed) * (0.15 + neutral) * (0.15 + colourful)).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    dark = rng.chance(0.18)
    raw = rng.chance(0.45) * (1 - dark)
    rendered = 1 - raw
    # A raw file is usually well metered, so its result keeps most of the scene's own key.
    polished = _polished(photos, 0.55 - 0.15 * raw)
    # Many scenes hold nothing white. Without them the network would take exposure from the brightest pixel alone.
    wanted = _capped(polished, 1 - rng.uniform(-0.05, 0.15).relu() * raw)

    flawed = rng.for_some(rng.chance(0.08 + 0.14 * rendered), _tinted(wanted, rng, dark, raw), _backlit)
    flawed = rng.for_some(raw, flawed, undeveloped)
    # Overexposure runs into the camera's shoulder, so white stays white and is never to be made grey.
    flawed = brighten(flawed, (rng.normal(0.45) * rng.chance(0.5) * rendered).exp())

    exposure = torch.lerp(rng.uniform(-0.7, 0) * rng.chance(0.4) * rendered, rng.uniform(-2.8, -0.7), dark)
    # Highlights that the finished photo rolled off were brighter in the scene, and show again when it is darkened.
    headroom = (-exposure).clamp(0, 1) * rng.uniform(-0.3, 1).relu()
    flawed = flawed + headroom * linear_step(flawed, 0.8, 1).square() * 0.6
    flawed = power(flawed, 1 + dark * rng.uniform(-0.05, 0.35)) * exposure.exp()
    veil = rng.uniform(0, 0.25) * rng.chance(0.25) * (1 - 0.9 * dark) * rendered
    flawed = torch.lerp(flawed, rng.uniform(0.5, 1), veil).clamp_(0, 1)

    # A dim picture's brightest thing is often a face or a sky, not white: its highlights get some room.
    ceiling = 1 - HIGHLIGHT_ROOM * (1 - 0.3 * dark) * linear_step(
        quantile(flawed.amax(1, keepdim=True), 0.98), 0.95, 0.65
    )
    wanted = _capped(wanted, ceiling)

    glints = _glints(polished, rng)
    flawed, wanted = torch.lerp(flawed, torch.ones(()), glints), torch.lerp(wanted, torch.ones(()), glints)

    flawed = torch.lerp(flawed, photos, rng.chance(ONLY_POLISHED) * rendered * (1 - dark))
    if (untouched := (rng.chance(UNTOUCHED) * rendered).flatten() > 0).any():
        flawed[untouched] = wanted[untouched] = _printed(polished[untouched], rng.of(untouched))
    if (low_key := rng.chance(LOW_KEY).flatten() > 0).any():
        flawed[low_key], wanted[low_key] = _low_key(photos[low_key], rng.of(low_key))
    return flawed, wanted


def _low_key(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    """A lit subject in dark surroundings, which wants a gentle lift that neither burns it out nor takes its colour."""
    brightest = photos.amax(1, keepdim=True)
    relative = (brightest / quantile(brightest, 0.99).clamp(min=0.3)).clamp(max=1)
    shaded = photos * power(relative, rng.uniform(0.4, 2))
    tinted = shaded * (colour(1, 0.2, -1) * rng.normal(0.08)).exp()
    moody = (tinted / quantile(tinted.amax(1, keepdim=True), 0.99).clamp(min=0.3) * rng.uniform(0.55, 0.95)).clamp(0, 1)
    return moody, brighten(moody, 1 + linear_step(average(luma(moody)), 0.35, 0.1))


def _polished(photos: Tensor, pull: Tensor) -> Tensor:
    """Nearer to one standard of black and brightness, so that the network has one look to aim for."""
    black = (quantile(luma(photos), 0.025) * 0.9).clamp(0, 0.1)
    levelled = ((photos - black) / (1 - black)).clamp_(0, 1)
    levelled = _balanced(levelled)
    levelled = levelled - CONTRAST * torch.sin(2 * torch.pi * levelled)
    grey = luma(levelled)
    # Strong colour looks brighter than its luma says, and a bright sky must not hide that the rest is too dark.
    mean = average(((grey + levelled.amax(1, keepdim=True)) / 2).clamp(max=0.6)).clamp(min=0.24)
    # A scene of little contrast has room to be brighter.
    middle = MIDDLE + 0.12 * linear_step(grey.std((1, 2, 3), keepdim=True), 0.24, 0.14)
    gap = (middle.logit() - mean.logit()).relu()
    return brighten(levelled, (pull * gap).exp())


def _balanced(photos: Tensor) -> Tensor:
    """With most of a mild colour grade taken out, judged by the things that are nearly grey."""
    logs = (photos[..., ::3, ::3] + 0.02).log()
    tints = logs - logs.mean(1, keepdim=True)
    grey = luma(photos[..., ::3, ::3])
    weights = (
        (-tints.square().sum(1, keepdim=True) / 0.015).exp() * linear_step(grey, 0.15, 0.6) * linear_step(grey, 1, 0.92)
    )
    cast = (tints * weights).mean((2, 3), keepdim=True) / (average(weights) + 0.01)
    return brighten(photos, (-1.6 * cast).exp())


def _capped(photos: Tensor, ceiling: Tensor) -> Tensor:
    """With white brought down to `ceiling`, and the mid-tones about where they were."""
    return brighten(photos, ceiling**-2.3) * ceiling


def _printed(photos: Tensor, rng: RandomParams) -> Tensor:
    """A finished photo need not reach pure black or pure white, and may be a little warm."""
    black, white = rng.uniform(-0.03, 0.08).relu(), rng.uniform(0.85, 1.1).clamp(max=1)
    return black + (white - black) * brighten(photos, (colour(1, 0, -1.3) * rng.uniform(-0.05, 0.1).relu()).exp())


def _tinted(photos: Tensor, rng: RandomParams, dark: Tensor, raw: Tensor) -> Tensor:
    """A wrong white balance, mostly from orange to blue. In the dark it is often green or magenta too."""
    cast = colour(1, 0, -1.15) * rng.normal(0.13) + colour(-0.5, 1, -0.5) * rng.normal(0.02 + 0.025 * dark)
    cast = cast * rng.chance(0.75 - 0.5 * raw - 0.2 * dark)
    white_kept = rng.chance(0.3) * (1 - dark)
    return (
        brighten(photos, (2 * cast * white_kept).exp()) * ((cast - cast.amax(1, keepdim=True)) * (1 - white_kept)).exp()
    )


def undeveloped(photos: Tensor, rng: RandomParams) -> Tensor:
    """A plain raw rendering: without the S-curve, the deep blacks and the saturation of a finished photo."""
    flat = photos + torch.sin(2 * torch.pi * photos) * rng.uniform(0.02, 0.07)
    flat = flat + linear_step(photos, 0.7, 1).square() * rng.uniform(0, 0.25)
    flat = torch.lerp(luma(flat), flat, rng.uniform(0.68, 0.95))
    # The tint of the lifted blacks is random, or the network would read the white balance from it.
    flat = torch.lerp(flat, 1 + rng.normal(0.07, 3), rng.uniform(0.06, 0.19))
    return (flat * (rng.normal(0.08) - 0.29).exp()).clamp_(0, 1)


def _glints(photos: Tensor, rng: RandomParams) -> Tensor:
    """Lamps and reflections: a few of the brightest pixels, which stay bright however dark the picture is."""
    rank = luma(photos) + 0.08 * rng.noise(24, 24)
    above = rank - torch.lerp(quantile(rank, 0.999), quantile(rank, 0.985), rng.uniform(0, 1).square())
    return linear_step(above, 0, 0.06) * rng.uniform(-0.6, 1.1).clamp(0, 1)


def _backlit(photos: Tensor, rng: RandomParams) -> Tensor:
    """Darkens all but the picture's large bright areas, as when the camera meters for a sky or a window."""
    brightness = reduced(photos.amax(1, keepdim=True), 32)
    # An opening drops small highlights, which belong to the subject, and keeps the outline of large ones.
    opened = F.max_pool2d(-F.max_pool2d(-brightness, 5, 1, 2), 5, 1, 2)
    lit = linear_step(enlarged(opened, photos) + 0.15 * (0.5 - rng.y) - quantile(opened, 0.75).clamp(min=0.55), -0.3, 0)
    shade = (1 - lit) * rng.uniform(0.3, 1.2) * linear_step(average(lit), 0.02, 0.12)
    return brighten(photos, (-0.6 * shade).exp()) * (-0.4 * shade).exp()
