"""Colour casts: a camera's wrong white balance, mixed light, and the yellow of generated pictures."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mct_nodes import InputError
from mct_nodes.utils.tensors import linear_step

from . import artwork
from .ops import average, brighten, luma, neutralised, neutrality, power, with_true_black
from .sampler import RandomParams, Range
from .task import TaskConfig, Unchanged

POLYNOMIAL_TERMS = 9  # r, g, b, rr, gg, bb, rg, rb, gb


@dataclass(frozen=True)
class Ranges:
    # Shares of the pictures.
    measured: float = 0.85  # of the camera casts, if measured ones are given
    yellow: float = 0.12
    mixed: float = 0.08
    cut_out: float = 0.05
    in_colour: float = 0.2
    # Shares of the pictures that stay unchanged.
    coloured_subject: float = 0.3
    backdrop: float = 0.4

    temperature: Range = (-0.9, 0.9)  # the log gain of red in linear light; blue moves the other way
    tint_std: float = 0.08  # from green to magenta
    gamma: Range = (1.6, 2.4)
    yellowing: Range = (0.3, 1.5)

    # Of the targets.
    neutralising: float = 0.6
    leaf_richness: Range = (0.0, 0.3)  # the share of their blue that leaves lose
    daylight: Range = (0.015, 0.05)  # the log gain from blue to green in shadows and mid-tones; white stays white
    saturation: Range = (0.9, 1.25)
    exposure_std: float = 0.35  # of the log gain on shadows, so that dim photos are seen too


RANGES = Ranges()


def sampling_weight(photos: Tensor) -> Tensor:
    """High for ungraded colour photos. Grey ones would teach the network to drain a picture of one colour."""
    colourful = linear_step(average(photos.amax(1, keepdim=True) - photos.amin(1, keepdim=True)), 0.03, 0.12)
    return ((0.4 + neutrality(photos)) * (0.06 + colourful)).flatten()


def synthesise(photos: Tensor, rng: RandomParams, casts: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """`casts` are measured polynomial mappings, [mappings, POLYNOMIAL_TERMS, 3]."""
    grounds = (
        (RANGES.cut_out, artwork.cut_out),
        (RANGES.cut_out, artwork.on_paper),
        (RANGES.in_colour, _amid_one_colour),
    )
    target = rng.one_of(_neutral(photos, rng), *grounds)
    source = _camera_cast(target, rng, casts)
    pairs = rng.for_some(RANGES.mixed, torch.cat([source, target], 1), _mixed_light)
    return rng.for_some(RANGES.yellow, pairs, _yellowed)[:, :3], target


def with_casts(task: TaskConfig | None, path: Path) -> TaskConfig:
    """The task, drawing most of its casts from a .npy file of measured ones."""
    if task is not TASK:
        raise InputError("--casts is only for --task whitebalance.")
    try:
        casts = torch.from_numpy(np.load(path).astype(np.float32))
    except (ValueError, EOFError, AttributeError) as error:
        raise InputError(f"{path} is not a .npy file of numbers.") from error
    if casts.shape[1:] != (POLYNOMIAL_TERMS, 3) or not len(casts) or not casts.isfinite().all():
        raise InputError(f"{path} must hold finite values of shape [mappings, 9, 3], not {list(casts.shape)}.")
    return replace(TASK, synthesise=partial(synthesise, casts=casts))


def _neutral(photos: Tensor, rng: RandomParams) -> Tensor:
    """Edited photos often have cool shadows and dull, bluish greens. A model that expects them turns leaves purple."""
    levelled = torch.lerp(photos, with_true_black(photos, level=0.005, most=0.12), rng.uniform(0, 1))
    red, green, blue = neutralised(levelled, strength=RANGES.neutralising).split(1, 1)
    leaves = linear_step(green - torch.maximum(0.9 * red, blue), 0, 0.06) * rng.uniform(*RANGES.leaf_richness)
    natural = torch.cat([red, green, blue * (1 - leaves)], 1)
    natural = torch.lerp(luma(natural), natural, rng.uniform(*RANGES.saturation)).clamp(0, 1)
    daylight = rng.colour(-0.3, 1, -0.9) * rng.uniform(*RANGES.daylight)
    return brighten(natural, (daylight + rng.normal(RANGES.exposure_std)).exp())


def _camera_cast(photos: Tensor, rng: RandomParams, casts: Tensor | None) -> Tensor:
    simulated = _von_kries(photos, _illuminant(rng), rng)
    if casts is None:
        return simulated
    mappings = rng.send(casts[torch.randint(len(casts), (rng.count,), generator=rng.generator)])
    terms = torch.cat([photos, photos.square(), photos[:, :1] * photos[:, 1:], photos[:, 1:2] * photos[:, 2:]], 1)
    measured = (mappings.mT @ terms.flatten(2)).view_as(photos).clamp(0, 1)
    return torch.lerp(simulated, measured, rng.chance(RANGES.measured))


def _illuminant(rng: RandomParams) -> Tensor:
    """Log gains in linear light."""
    temperature = rng.colour(1, 0, -1.3) * rng.uniform(*RANGES.temperature)
    return temperature + rng.colour(-0.5, 1, -0.5) * rng.normal(RANGES.tint_std)


def _von_kries(photos: Tensor, log_gains: Tensor, rng: RandomParams) -> Tensor:
    """A gain on each channel. In some pictures the camera's shoulder keeps white white."""
    gains = (log_gains / rng.uniform(*RANGES.gamma)).exp()
    return torch.lerp((photos * gains).clamp(max=1), brighten(photos, gains.square()), rng.uniform(-0.5, 1).relu())


def _mixed_light(pairs: Tensor, rng: RandomParams) -> Tensor:
    """A lamp on one side and daylight on the other."""
    target = pairs[:, 3:]
    side = linear_step(rng.noise(2, 2) + 0.3 * rng.noise(4, 4), -0.8, 0.8)
    return torch.cat([_von_kries(target, 0.7 * torch.lerp(_illuminant(rng), _illuminant(rng), side), rng), target], 1)


def _yellowed(pairs: Tensor, rng: RandomParams) -> Tensor:
    """Cream whites, ochre mid-tones and weak blues."""
    target, amount = pairs[:, 3:], rng.uniform(*RANGES.yellowing)
    muted = torch.lerp(target, luma(target), amount * rng.uniform(0, 0.15))
    tinted = brighten(muted, power(rng.colour(1.12, 1.0, 0.75), amount * rng.uniform(0.3, 1)))
    white = rng.colour(1, 0.95, 0.8) + rng.colour(0, 0.015, 0) * rng.normal(1)
    return torch.cat([(tinted * power(white, amount)).clamp(0, 1), target], 1)


def _coloured(photos: Tensor, rng: RandomParams) -> Tensor:
    """Neutral photos, and designs whose colour is their own."""
    changes = (RANGES.coloured_subject, artwork.coloured_subject), (RANGES.backdrop, artwork.on_paper)
    return artwork.designed(rng.one_of(_neutral(photos, rng), *changes), rng)


def _amid_one_colour(photos: Tensor, rng: RandomParams) -> Tensor:
    """A subject amid cloth, paint or petals of one strong colour, where the mean colour says nothing of the light."""
    red = 1 - rng.colour(0, 1, 0) * rng.uniform(0.6, 0.95) - rng.colour(0, 0, 1) * rng.uniform(0.5, 0.95)
    dye = torch.lerp(artwork.hue(rng, rng.uniform(0.4, 0.95)), red, rng.chance(0.3))
    shading = luma(photos.roll(1, 0)) * rng.uniform(0.4, 0.9) + rng.uniform(0.1, 0.45)
    sheen = linear_step(shading, 0.6, 1.3) * rng.uniform(0, 0.8)
    return artwork.cut_out(photos, rng, (dye * shading + (1 - dye) * sheen).clamp(0, 1))


TASK = TaskConfig(
    sampling_weight,
    synthesise,
    bend_penalty=0.012,
    patch_penalty=0.1,
    softness=0.015,
    luma_weight=0.3,  # a measured cast also changes brightness, by an amount that the picture does not show
    unchanged=Unchanged(0.1, sampling_weight, _coloured, loss_weight=0.7, softness=0.01),
    free_waves=3,
    refines=True,
)
