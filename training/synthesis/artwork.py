"""Turns photos into kinds of finished work that a photo collection lacks, and that no model should repair."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .ops import average, brighten, luma, power, quantile
from .sampler import RandomParams, Range


@dataclass(frozen=True)
class Ranges:
    # Shares of the pictures. They overlap.
    low_key: float = 0.16
    pastel: float = 0.07
    coloured_light: float = 0.1
    duotone: float = 0.06
    vivid: float = 0.2
    cut_out: float = 0.14
    collage: float = 0.07
    graphic: float = 0.1

    low_key_falloff: Range = (0.3, 2.5)  # the exponent on relative brightness
    low_key_peak: Range = (0.5, 1.05)
    pastel_gain: Range = (1.5, 5.0)
    light_tint: Range = (0.3, 1.0)  # how far the light is from white
    saturation: Range = (1.1, 1.8)
    subject_radius: Range = (0.15, 0.55)  # of the picture's side
    black_ground: float = 0.4
    white_ground: float = 0.22
    dark_ground: float = 0.12  # the other grounds are coloured


RANGES = Ranges()


def sampling_weight(photos: Tensor) -> Tensor:
    """Low for dim or faded photos. Leaving those unchanged would teach a model that any flaw is meant."""
    brightest, darkest = photos.amax(1, keepdim=True), photos.amin(1, keepdim=True)
    lit = linear_step(quantile(brightest, 0.995), 0.5, 0.85)
    deep = linear_step(quantile(darkest, 0.01), 0.14, 0.04)
    high_key = linear_step(average(luma(photos)), 0.55, 0.7)
    colourful = linear_step(average(brightest - darkest), 0.15, 0.28)
    return (0.02 + (0.1 + lit) * (deep + 0.6 * high_key + colourful).clamp(0.08, 1)).flatten()


def finished(photos: Tensor, rng: RandomParams) -> Tensor:
    """About half of the photos stay as they are."""
    for share, change in (
        (RANGES.vivid, _vivid),
        (RANGES.duotone, _duotone),
        (RANGES.low_key, low_key),
        (RANGES.coloured_light, _coloured_light),
        (RANGES.pastel, pastel),
    ):
        photos = rng.for_some(share, photos, change)
    return designed(photos, rng)


def designed(photos: Tensor, rng: RandomParams) -> Tensor:
    """Some become cut-outs, collages or flat graphics."""
    for share, change in ((RANGES.cut_out, cut_out), (RANGES.collage, collage), (RANGES.graphic, graphic)):
        photos = rng.for_some(share, photos, change)
    return photos


def low_key(photos: Tensor, rng: RandomParams) -> Tensor:
    """A lit subject in dark surroundings."""
    brightest = photos.amax(1, keepdim=True)
    relative = (brightest / quantile(brightest, 0.99).clamp(min=0.3)).clamp(max=1)
    spotlight = 1 - (1 - _blob(rng, softness=rng.uniform(0.1, 0.5))) * rng.uniform(0.3, 1.4).clamp(max=1)
    shaded = photos * power(relative, rng.uniform(*RANGES.low_key_falloff)) * spotlight
    shaded = shaded * (rng.colour(1, 0.2, -1) * rng.normal(0.15) + rng.normal(0.05, 3)).exp()
    peak = quantile(shaded.amax(1, keepdim=True), 0.995).clamp(min=0.1)
    floor = rng.uniform(-0.1, 0.07).relu() * (1 + rng.normal(0.2, 3))
    return (floor + (1 - floor) * shaded / peak * rng.uniform(*RANGES.low_key_peak)).clamp(0, 1)


def cut_out(photos: Tensor, rng: RandomParams, ground: Tensor | None = None) -> Tensor:
    """A subject on a plain or softly shaded ground."""
    outline = _blob(rng, softness=rng.log_uniform(0.005, 0.06), detail=luma(photos) * rng.normal(0.25))
    return torch.lerp(_ground(rng) if ground is None else ground, photos, outline)


def on_paper(photos: Tensor, rng: RandomParams) -> Tensor:
    """A subject in white light before cream or pastel paper, which fills most of the picture."""
    cream = power(rng.colour(1, 0.94, 0.8), rng.uniform(0.4, 2))
    paper = torch.lerp(hue(rng, rng.uniform(0.08, 0.45)), cream, rng.chance(0.4)) * rng.uniform(0.65, 1.05).clamp(max=1)
    return cut_out(photos, rng, (paper * (1 + rng.noise(3, 3) * rng.uniform(0, 0.08))).clamp(0, 1))


def coloured_subject(photos: Tensor, rng: RandomParams) -> Tensor:
    """One strong colour on a dark or white ground."""
    subject = (rng.uniform(0, 0.4) + 0.8 * luma(photos)).clamp(max=1) * hue(rng, rng.uniform(0.6, 1))
    dark = luma(photos) * rng.uniform(-0.1, 0.2).relu() + hue(rng, rng.uniform(0, 0.8)) * rng.uniform(-0.1, 0.15).relu()
    ground = torch.maximum(dark, rng.chance(0.25) * rng.uniform(0.85, 1))
    ragged = (luma(photos) - average(photos)) * rng.uniform(-0.5, 0.8).relu()
    return torch.lerp(ground, subject, _blob(rng, softness=rng.log_uniform(0.005, 0.1), detail=-ragged))


def graphic(photos: Tensor, rng: RandomParams) -> Tensor:
    """Flat shapes and strokes in a few colours, as in a logo, a title card or a poster."""
    picture = _ground(rng).expand_as(photos)
    grey = luma(photos)
    shapes = rng.noise(5, 5), (grey - average(grey)) * 6, 1.2 - 4 * rng.noise(8, 20).abs()
    extent = torch.maximum(_blob(rng, softness=0.005), rng.chance(0.3))
    for index, shape in enumerate(shapes):
        ink = torch.lerp(hue(rng, rng.uniform(0.2, 1)) * rng.uniform(0.3, 1), rng.chance(0.7), rng.chance(0.45))
        covered = linear_step(shape - rng.uniform(-0.3, 0.8), 0, 0.15) * extent * rng.chance(1 if index == 2 else 0.6)
        picture = torch.lerp(picture, ink, covered)
    return picture


def _vivid(photos: Tensor, rng: RandomParams) -> Tensor:
    grey = luma(photos)
    saturated = grey + (photos - grey) * rng.uniform(*RANGES.saturation)
    return brighten(saturated.clamp(0, 1), (rng.colour(1, 0, -1.3) * rng.uniform(-0.15, 0.35)).exp())


def _coloured_light(photos: Tensor, rng: RandomParams) -> Tensor:
    """Stage or neon light in one or two colours, or golden light that leaves the highlights bright."""
    first, second = (hue(rng, rng.uniform(*RANGES.light_tint)) for _ in range(2))
    light = torch.lerp(first, second, linear_step(rng.noise(2, 3), -0.7, 0.7) * rng.chance(0.6))
    light = torch.lerp(light, power(rng.colour(1, 0.72, 0.42), rng.uniform(0.5, 1.5)), rng.chance(0.35))
    return torch.lerp(photos * light, brighten(photos, light.square() + 0.02), rng.uniform(0, 1))


def _duotone(photos: Tensor, rng: RandomParams) -> Tensor:
    shadow = hue(rng, rng.uniform(0.5, 1)) * rng.uniform(-0.3, 0.3).relu()
    return torch.lerp(shadow, hue(rng, rng.uniform(0.5, 1)), (luma(photos) * rng.uniform(1, 1.6)).clamp(max=1))


def pastel(photos: Tensor, rng: RandomParams) -> Tensor:
    """High key with a tint. Its blacks stay black, which sets it apart from haze."""
    return brighten(photos, rng.uniform(*RANGES.pastel_gain)) * hue(rng, rng.uniform(0.05, 0.35))


def collage(photos: Tensor, rng: RandomParams) -> Tensor:
    tiles = F.avg_pool2d(torch.cat([torch.cat([photos, photos.roll(1, 0)], 2)] * 2, 3), 2)
    tiles = torch.lerp(photos, tiles, rng.chance(0.6))
    inside = torch.ones_like(photos[:, :1])
    for axis in (rng.y, rng.x):
        away = (axis - 0.5).abs()
        inside = inside * (away < rng.uniform(0.15, 0.52)) * (away > rng.uniform(-0.03, 0.04))
    return torch.lerp(_ground(rng), tiles, inside)


def hue(rng: RandomParams, saturation: Tensor) -> Tensor:
    """A random hue at full value (HSV)."""
    sextant = (rng.uniform(0, 6) + rng.colour(0, 4, 2)) % 6
    return 1 - saturation * (2 - (sextant - 3).abs()).clamp(0, 1)


def _ground(rng: RandomParams) -> Tensor:
    kind, coloured = rng.uniform(0, 1), hue(rng, rng.uniform(0.1, 1)) * rng.uniform(0.25, 1.2).clamp(max=1)
    dark = hue(rng, rng.uniform(-0.6, 0.7).relu()) * rng.uniform(0.03, 0.2)
    black, white = rng.uniform(-0.03, 0.015).relu(), rng.uniform(0.85, 1.15).clamp(max=1)
    ground = torch.where(kind < RANGES.black_ground + RANGES.white_ground + RANGES.dark_ground, dark, coloured)
    ground = torch.where(kind < RANGES.black_ground + RANGES.white_ground, white, ground)
    ground = torch.where(kind < RANGES.black_ground, black, ground)
    return (ground * (1 + rng.noise(2, 2) * rng.uniform(-0.15, 0.15).relu())).clamp(0, 1)


def _blob(rng: RandomParams, softness: Tensor | float, detail: Tensor | float = 0.0) -> Tensor:
    """1 inside an irregular ellipse near the middle."""
    stretch = rng.log_uniform(0.6, 1.6)
    down, across = (rng.y - 0.55 - rng.normal(0.1)) * stretch, (rng.x - 0.5 - rng.normal(0.1)) / stretch
    distance = (down.square() + across.square()).sqrt() + 0.05 * rng.noise(5, 5) + detail
    return ((rng.uniform(*RANGES.subject_radius) - distance) / softness + 0.5).clamp(0, 1)
