"""What lies under transparent pixels has no say, and stays as it is."""

import math

import pytest
import torch
from support import LEVEL, coordinates, sample

import mct_nodes
from mct_nodes import downsample, style_reference
from mct_nodes.backbones import BACKBONES
from mct_nodes.ops.transparency import mirror_filled

PICTURE = sample("hazy", 400)
DOWN, ACROSS = coordinates(PICTURE)
SHAPES = {
    "oval": (DOWN - 0.5) ** 2 + (ACROSS - 0.5) ** 2 < 0.16,
    "band": ((DOWN - 0.5).abs() < 0.3),
    "specks": torch.rand(DOWN.shape, generator=torch.Generator().manual_seed(0)) < 0.5,
    "nothing": DOWN < 0,
}


def cut_out(shape, hidden):
    return torch.cat([torch.where(SHAPES[shape], PICTURE, hidden), SHAPES[shape][None] * 0.8], 3)


def model_for(name):
    return mct_nodes.Model(name, BACKBONES[name](size=64).eval(), {}) if name in BACKBONES else mct_nodes.load(name)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["retouch", "style", "gcanet"])
@torch.no_grad()
def test_hidden_colours_change_no_curve(name, shape):
    model = model_for(name)
    style = style_reference(sample("dull")) if model.takes_style else None
    for prepare in (downsample, torch.clone):
        first, *others = (
            model.predict(prepare(cut_out(shape, hidden)), style=style).knots
            for hidden in (0, math.nan, torch.rand_like(PICTURE))
        )
        assert first.isfinite().all() and all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("task", ["dehaze", "retouch"])
def test_a_cut_out_is_graded_much_as_its_photo_and_only_where_visible(task):
    model, image = mct_nodes.load(task), cut_out("oval", 0.5)
    result, visible = model(image), SHAPES["oval"][None, ..., 0]
    assert torch.equal(result[~visible], image[~visible])
    assert (result[..., :3] - model(PICTURE))[visible].abs().mean() < 12 * LEVEL


def test_hidden_pixels_mirror_the_visible_ones():
    small = torch.zeros(1, 2, 8, 4)
    small[0, 1, 2:5] = torch.tensor([0.1, 0.2, 0.3])[:, None]
    expected = torch.tensor([0.3, 0.2, 0.1, 0.2, 0.3, 0.2, 0.1, 0.1]).view(1, 1, 8, 1).expand(1, 2, 8, 3)
    assert torch.equal(mirror_filled(small), expected)
