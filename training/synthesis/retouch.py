"""What is plainly wrong with a photo: a flat raw rendering, darkness, backlight, a veil or a cast."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from . import artwork, exposure
from .ops import (
    apparent_brightness,
    average,
    brighten,
    enlarged,
    luma,
    neutralised,
    neutrality,
    power,
    quantile,
    reduced,
    with_true_black,
)
from .sampler import RandomParams, Range, on_input
from .task import TaskConfig, Unchanged


@dataclass(frozen=True)
class Ranges:
    # Shares of the pictures.
    raw: float = 0.62
    dark: float = 0.16
    veiled: float = 0.08
    cast: float = 0.14
    backlit: float = 0.1  # besides any other flaw
    # Shares of the finished pictures, which stay unchanged.
    printed: float = 0.3
    cinematic: float = 0.16
    coloured_subject: float = 0.04

    printed_black: Range = (0.0, 0.14)
    cinematic_peak: Range = (0.55, 0.9)
    dark_stops: Range = (-7.0, -2.2)
    lit_level: Range = (0.25, 0.48)  # of a dark picture's brightest twentieth: from a full lift to none
    dark_lift: float = 0.78  # of the way to the target, which leaves room for faces and highlights
    veil: Range = (0.13, 0.3)
    veiled_contrast: Range = (0.45, 0.75)
    cast_strength: Range = (0.1, 0.24)  # the log gain of red; blue moves the other way
    raw_flattening: Range = (0.02, 0.07)  # the amplitude of an inverse S-curve
    raw_saturation: Range = (0.72, 1.0)
    raw_black: Range = (0.05, 0.18)
    raw_log_gain: Range = (-0.5, -0.1)

    middle: float = 0.45  # the mean brightness of a well-exposed photo
    pull: float = 0.45  # how far a dim target is moved towards that
    contrast: float = 0.02  # the amplitude of the target's S-curve
    white: Range = (0.85, 1.05)  # the target's brightest level, up to 1


RANGES = Ranges()


def sampling_weight(photos: Tensor) -> Tensor:
    """High for well-exposed photos in natural colour."""
    median = quantile(luma(photos), 0.5)
    exposed = linear_step(median, 0.08, 0.3) * (0.15 + 0.85 * linear_step(median, 0.8, 0.55))
    colourful = linear_step(average(photos.amax(1, keepdim=True) - photos.amin(1, keepdim=True)), 0.03, 0.16)
    deep = 0.3 + linear_step(quantile(luma(photos), 0.01), 0.2, 0.07)
    return ((0.05 + exposed) * (0.15 + neutrality(photos)) * (0.15 + colourful) * deep).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    # Many scenes hold nothing white. Without them the network would take exposure from the brightest pixel alone.
    ceiling = rng.uniform(*RANGES.white).clamp(max=1)
    target = brighten(_polished(photos), ceiling**-2.3) * ceiling
    pairs = torch.cat([rng.for_some(RANGES.backlit, target, _backlit), target], 1)
    flaws = (RANGES.veiled, _veiled), (RANGES.cast, _tinted), (RANGES.raw, undeveloped)
    pairs = rng.one_of(pairs, (RANGES.dark, _dark), *((share, on_input(flaw)) for share, flaw in flaws))
    source, target = pairs.split(3, 1)
    glints = _glints(target, rng)
    return source + (1 - source) * glints, target + (1 - target) * glints


def undeveloped(photos: Tensor, rng: RandomParams) -> Tensor:
    """A plain raw rendering: without the S-curve, the deep blacks and the saturation of a finished photo."""
    flat = photos + torch.sin(2 * torch.pi * photos) * rng.uniform(*RANGES.raw_flattening)
    flat = flat + linear_step(photos, 0.7, 1).square() * rng.uniform(0, 0.27)
    flat = torch.lerp(luma(flat), flat, rng.uniform(*RANGES.raw_saturation))
    # The tint of the lifted blacks is random, or the network would read the white balance from it.
    flat = torch.lerp(flat, 1 + rng.normal(0.07, 3), rng.uniform(*RANGES.raw_black))
    cast = rng.colour(1, 0, -1.15) * rng.normal(0.015)
    return (flat * (rng.uniform(*RANGES.raw_log_gain) + cast).exp()).clamp_(0, 1)


def _polished(photos: Tensor) -> Tensor:
    """Nearer to one standard of black and brightness, so that the network has one look to aim for."""
    levelled = neutralised(with_true_black(photos, level=0.025, most=0.1), strength=1.6)
    levelled = levelled - RANGES.contrast * torch.sin(2 * torch.pi * levelled)
    # A bright sky must not hide that the rest is too dark.
    mean = average(apparent_brightness(levelled).clamp(max=0.6)).clamp(min=0.24)
    # A scene of little contrast has room to be brighter.
    middle = RANGES.middle + 0.17 * linear_step(luma(levelled).std((1, 2, 3), keepdim=True), 0.24, 0.14)
    return brighten(levelled, (RANGES.pull * (middle.logit() - mean.logit()).relu()).exp())


def _dark(pairs: Tensor, rng: RandomParams) -> Tensor:
    """A dark picture with a lit subject cannot be told from low-key work, so it is lifted less or not at all."""
    source = exposure.exposed_by(pairs[:, :3], rng.uniform(*RANGES.dark_stops), rng)
    lit = linear_step(quantile(source.amax(1, keepdim=True), 0.95), *RANGES.lit_level)
    return torch.cat([source, torch.lerp(source, pairs[:, 3:], RANGES.dark_lift * (1 - lit))], 1)


def _veiled(photos: Tensor, rng: RandomParams) -> Tensor:
    return (photos * rng.uniform(*RANGES.veiled_contrast) + rng.uniform(*RANGES.veil) * (1 - 0.3 * photos)).clamp(0, 1)


def _tinted(photos: Tensor, rng: RandomParams) -> Tensor:
    """An orange or blue cast that reaches the whites."""
    cast = rng.colour(1, 0.1, -1.15) * rng.uniform(*RANGES.cast_strength) * (2 * rng.chance(0.6) - 1)
    cast = cast + rng.colour(-0.5, 1, -0.5) * rng.normal(0.015)
    return photos * (cast - cast.amax(1, keepdim=True)).exp()


def _glints(photos: Tensor, rng: RandomParams) -> Tensor:
    """Lamps and reflections: a few of the brightest pixels, which stay bright however dark the picture is."""
    rank = luma(photos) + 0.08 * rng.noise(24, 24)
    above = rank - torch.lerp(quantile(rank, 0.999), quantile(rank, 0.99), rng.uniform(0, 1).square())
    return linear_step(above, 0, 0.06) * rng.uniform(-0.8, 1.1).clamp(0, 1)


def _backlit(photos: Tensor, rng: RandomParams) -> Tensor:
    """Darkens all but the picture's large bright areas, as when the camera meters for a sky or a window."""
    brightness = reduced(photos.amax(1, keepdim=True), 32)
    # A morphological opening drops small highlights, which belong to the subject, and keeps large ones.
    opened = F.max_pool2d(-F.max_pool2d(-brightness, 5, 1, 2), 5, 1, 2)
    above = enlarged(opened, photos) + 0.15 * (0.5 - rng.y) - quantile(opened, 0.75).clamp(min=0.55)
    lit = linear_step(above, -0.3, 0)
    shade = (1 - lit) * rng.uniform(0.3, 1.2) * linear_step(average(lit), 0.02, 0.12)
    return brighten(photos, (-0.6 * shade).exp()) * (-0.4 * shade).exp()


def _finished(photos: Tensor, rng: RandomParams) -> Tensor:
    photos = rng.for_some(RANGES.cinematic, rng.for_some(RANGES.printed, photos, _printed), _cinematic)
    return artwork.finished(rng.for_some(RANGES.coloured_subject, photos, artwork.coloured_subject), rng)


def _cinematic(photos: Tensor, rng: RandomParams) -> Tensor:
    """A dim film grade: true blacks, no whites, and cool shadows under warm highlights."""
    dim = brighten(with_true_black(photos, level=0.02, most=0.15), rng.uniform(0.3, 0.8))
    dim = power(dim, rng.uniform(0.6, 1.8).clamp(min=1))
    split_tone = rng.colour(1, 0, -0.8) * (luma(dim) - 0.25) * rng.uniform(0, 0.5) + rng.normal(0.04, 3)
    peak = quantile(dim.amax(1, keepdim=True), 0.995).clamp(min=0.4)
    return (dim * split_tone.exp() / peak * rng.uniform(*RANGES.cinematic_peak)).clamp(0, 1)


def _printed(photos: Tensor, rng: RandomParams) -> Tensor:
    """A finished photo may lack pure black or pure white, and be a little warm."""
    black = rng.uniform(*RANGES.printed_black)
    white = torch.lerp(rng.uniform(0.85, 1.1), rng.uniform(0.97, 1.2), linear_step(black, 0.02, 0.07))
    peak = quantile(luma(photos), 0.99).clamp(0.7, 1)
    warmth = (rng.colour(1, 0, -1.3) * rng.uniform(-0.05, 0.1).relu()).exp()
    levelled = brighten(with_true_black(photos, level=0.005, most=0.1), warmth)
    return (black + (white - black) * levelled / peak).clamp(max=1)


TASK = TaskConfig(
    sampling_weight,
    synthesise,
    bend_penalty=0.02,
    patch_penalty=0.12,
    softness=0.06,
    unchanged=Unchanged(0.38, artwork.sampling_weight, _finished, loss_weight=0.9),
)
