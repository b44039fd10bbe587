"""The shipped models keep skin of every tone believable, and a pale or smooth reference washes nothing out."""

import pytest
import torch
from kornia.color import rgb_to_lab
from support import coordinates, sample, smooth_sky

import mct_nodes
from mct_nodes import style_reference
from mct_nodes.utils.colour import luma

CHEEKS = slice(115, 135), slice(195, 255)  # of the portrait at 512 px
each_tone = pytest.mark.parametrize("melanin", [0, 0.5, 1])


def portrait(melanin=0):
    """With the face and neck darkened."""
    image = sample("portrait", 512)
    down, across = coordinates(image)
    face = (3 - 2 * (((down - 0.24) / 0.17) ** 2 + ((across - 0.44) / 0.12) ** 2)).clamp(0, 1)
    warm = ((image[..., :1] - image[..., 2:]) / 0.08).clamp(0, 1)
    return image * (-melanin * face * warm * torch.tensor([0.75, 0.95, 1.1])).exp()


def assert_believable(before, after):
    """By the cheeks' CIELAB lightness, chroma and hue."""
    old, new = (rgb_to_lab(each[0][CHEEKS].mean((0, 1))[:, None, None]).flatten() for each in (before, after))
    chroma = torch.complex(new[1], new[2]) / torch.complex(old[1], old[2])
    assert 0.65 < new[0] / old[0] < 1.4 and 0.5 < chroma.abs() < 1.7 and chroma.angle().rad2deg().abs() < 18


@each_tone
@pytest.mark.parametrize("look", ["pines", "wren", "courtyard", "dull"])
def test_style_keeps_skin(melanin, look):
    image = portrait(melanin)
    assert_believable(image, mct_nodes.load("style")(image, style=style_reference(sample(look))))


@each_tone
@pytest.mark.parametrize("task", ["day2dusk", "summer2autumn"])
def test_dusk_and_autumn_keep_skin(task, melanin):
    assert_believable(portrait(melanin), mct_nodes.load(task)(portrait(melanin)))


def pale_references():
    sky_over_trees = torch.cat([smooth_sky(sun=0)[:, 200:, :300], sample("pines", 800)[:, 150:, :300]], 1)
    return {
        "pale": style_reference(0.75 + 0.25 * sample("courtyard")),
        "smooth": style_reference(smooth_sky(sun=1)),
        "white": style_reference(torch.full((1, 64, 64, 3), 0.97)),
        "masked sky": style_reference(sky_over_trees, (coordinates(sky_over_trees)[0][..., 0] < 0.3).float()),
    }


@pytest.mark.parametrize("name", ["portrait", "wren", "pines"])
@pytest.mark.parametrize("look", ["pale", "smooth", "white", "masked sky"])
def test_a_pale_or_smooth_reference_leaves_blacks_contrast_and_colour(name, look):
    image = sample(name)
    result = mct_nodes.load("style")(image, style=pale_references()[look])
    before, after = luma(image), luma(result)
    assert after.quantile(0.02) < before.quantile(0.02) + 0.1 and after.mean() < before.mean() + 0.15
    assert after.std() > 0.7 * before.std() and (result - after).abs().mean() > 0.35 * (image - before).abs().mean()


def test_dusks_differ_from_photo_to_photo():
    ground = sample("pines", 800)[:, 150:, :300]
    clear = smooth_sky(sun=0)[:, :260, :300]
    skies = clear, luma(clear).expand_as(clear) * 0.4 + 0.6
    one, other = (mct_nodes.load("day2dusk")(torch.cat([sky, ground], 1))[0, :240].mean(1) for sky in skies)
    assert ((one - luma(one)) - (other - luma(other))).abs().mean() > 0.03
