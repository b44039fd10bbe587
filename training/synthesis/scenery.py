"""What the syntheses of day, dusk and the seasons share. Their photos have the teacher's regions as more channels."""

from typing import NamedTuple

from torch import Tensor

from mct_nodes.utils.tensors import device_constant, linear_step

from . import artwork
from .ops import average, luma, mean_over
from .sampler import RandomParams
from .skin import darken_skin, random_melanin, skin_mask
from .task import Unchanged


class Scene(NamedTuple):
    """[pictures, 3, height, width], then a map from 0 to 1 for each region."""

    rgb: Tensor
    sky: Tensor
    water: Tensor
    plants: Tensor
    skin: Tensor
    person: Tensor


def as_scene(photos: Tensor) -> Scene:
    return Scene(photos[:, :3], *photos[:, 3:].split(1, 1))


def with_varied_skin(scene: Scene, rng: RandomParams) -> Scene:
    """Its skin is narrowed to `skin_mask`, and darkened in some pictures."""
    mask = skin_mask(scene.rgb, scene.skin)
    return scene._replace(rgb=darken_skin(scene.rgb, mask, random_melanin(rng), rng), skin=mask)


def palette(colours: tuple[int, ...], like: Tensor) -> Tensor:
    """Colours written as 0xRRGGBB, as [1, colours, 3] from 0 to 1."""
    return device_constant(tuple(tuple(byte / 255 for byte in each.to_bytes(3, "big")) for each in colours), like)[None]


def outdoors(scene: Scene) -> Tensor:
    """From 0 to 1 for each picture, as are the next three."""
    return linear_step(average(scene.sky), 0.04, 0.2)


def by_day(scene: Scene) -> Tensor:
    """A bright, cool sky over lit ground."""
    rgb, sky = scene.rgb, scene.sky
    warm = mean_over((rgb[:, :1] - rgb[:, 2:]).relu(), sky, 0)
    bright = linear_step(mean_over(rgb.amax(1, keepdim=True), sky, 0.6), 0.45, 0.65)
    return linear_step(warm, 0.035, 0.01) * bright * linear_step(mean_over(luma(rgb), 1 - sky, 0.4), 0.17, 0.32)


def blue_sky(scene: Scene) -> Tensor:
    blueness = mean_over(scene.rgb[:, 2:] - scene.rgb[:, :1], scene.sky, 0)
    return outdoors(scene) * (0.15 + 0.85 * linear_step(blueness, 0.03, 0.2))


def portrait(scene: Scene) -> Tensor:
    """Enough skin for a person to be the subject."""
    return linear_step(average(skin_mask(scene.rgb, scene.skin)), 0.003, 0.03)


def horizon_of(sky: Tensor) -> Tensor:
    """How far down the sky reaches, as a share of the height."""
    return linear_step(sky.mean(3, keepdim=True), 0.05, 0.45).mean(2, keepdim=True)


def _design_weight(photos: Tensor) -> Tensor:
    return artwork.sampling_weight(photos[:, :3])


def _studio_work(photos: Tensor, rng: RandomParams) -> Tensor:
    return rng.one_of(photos, (0.5, artwork.graphic), (0.5, artwork.cut_out))


# A logo has no time of day or season, and a plain backdrop is no evening sky.
GRAPHICS = Unchanged(0.12, _design_weight, artwork.graphic)
STUDIO_WORK = Unchanged(0.16, _design_weight, _studio_work)
