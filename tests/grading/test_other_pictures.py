"""Saved curves, looks and LUTs on pictures that they were not made for."""

import pytest
import torch
from support import LEVEL, coordinates, psnr, sample

import mct_nodes
from mct_nodes import Curves, fit_lut, global_look, load_curves, save_curves
from mct_nodes.grading.transfer import ANOTHER_PICTURE, for_picture, slice_curves
from mct_nodes.io.container import save_tensors
from mct_nodes.ops.thumbnail import with_thumbnail
from mct_nodes.utils.colour import luma, to_ycc

SKIN = torch.tensor([(0.36, 0.23, 0.17), (0.55, 0.37, 0.27), (0.76, 0.56, 0.44), (0.9, 0.72, 0.62)])[None, None]
FLAT_RAMP = torch.linspace(0.2, 0.8, 120)[:, None, None].expand(1, -1, 160, 3)


def spotlight(image):
    """Local curves that turn the middle of the picture cyan."""
    knots = Curves.identity(8).knots.repeat(1, 9, 9, 1, 1, 1)
    knots[:, 3:6, 3:6, 0] *= 0.3
    return with_thumbnail(Curves(knots), mct_nodes.downsample(image))


def test_saved_local_curves_do_not_stain_another_picture(tmp_path):
    save_curves(path := tmp_path / "a.curves.safetensors", spotlight(sample("courtyard")))
    result = slice_curves(FLAT_RAMP, load_curves(path))
    assert (result.amax(2) - result.amin(2)).max() < 0.01 * LEVEL


def test_they_know_their_own_picture_at_any_size_and_after_any_grade():
    image = sample("courtyard", 900)
    curves = spotlight(image)
    hidden = torch.cat([image, (coordinates(image)[1] > 0.4).float()[None]], 3)
    hidden[..., :3] = torch.lerp(torch.rand_like(image), image, hidden[..., 3:])
    for same in (image, sample("courtyard", 100), image**0.4, image[:, 8:-8, 8:-8], image.half(), hidden):
        assert for_picture(curves, same) is curves
    for other in (image.flip(1), sample("pines"), sample("wren"), sample("dull"), sample("portrait")):
        assert not for_picture(curves, other).is_local


def test_in_a_batch_each_picture_gets_what_it_would_alone():
    own, other = (mct_nodes.downsample(sample(name)) for name in ("courtyard", "wren"))
    curves = spotlight(own)
    alone = torch.cat([slice_curves(each, curves) for each in (own, other)])
    assert psnr(slice_curves(torch.cat([own, other]), curves), alone) > 45


def test_the_node_says_when_it_applies_only_the_look(pack):
    image = sample("hazy")
    out = pack.call("MCTCurveSlice", image=sample("portrait"), curves=pack.predict(image))
    assert out["ui"]["text"] == [ANOTHER_PICTURE]


def test_a_file_of_release_0_4_opens_and_is_applied_as_it_is(tmp_path):
    knots = spotlight(sample("wren")).knots
    save_tensors(path := tmp_path / "old.safetensors", "curves", {"knots": knots}, {"tanh": False, "fitted_to": None})
    curves = load_curves(path)
    assert torch.equal(curves.knots, knots) and for_picture(curves, FLAT_RAMP) is curves


EDITS = {
    "green to orange": lambda image: image + (image[..., 1:2] - image[..., 2:]) * torch.tensor([2.0, -0.3, 0]),
    "deep dehaze": lambda image: (image - 0.3) / 0.7,
}


@pytest.mark.parametrize("edit", EDITS)
def test_skin_keeps_its_hue_and_strength_under_the_look_of_a_picture_without_any(edit):
    green = (sample("pines")[..., 1:2] * torch.tensor([0.75, 1, 0.7]) + 0.03 * torch.rand(1, 1, 256, 3)) * 0.6 + 0.3
    curves = mct_nodes.fit_curves(green, EDITS[edit](green).clamp(0, 1)).curves
    for result in (slice_curves(SKIN, global_look(curves, green)), fit_lut(curves, green)(SKIN)):
        before, after = (torch.view_as_complex(to_ycc(each)[..., 1:].contiguous()) for each in (SKIN, result))
        near_black = result.amax(3) < 20 * LEVEL  # where a hue cannot be seen
        assert (after / before)[~near_black].angle().abs().max().rad2deg() < 20
        strength = after.abs() / (luma(result)[..., 0] + 0.05) / (before.abs() / (luma(SKIN)[..., 0] + 0.05))
        assert strength.max() < 2


def test_what_lies_under_transparent_pixels_has_no_say_in_a_look():
    image = sample("pines")
    alpha = (coordinates(image)[1] > 0.5).float()[None]
    looks = [
        global_look(spotlight(image), torch.cat([torch.lerp(under, image, alpha), alpha], 3))
        for under in (image, 1 - image)
    ]
    assert torch.equal(looks[0].knots, looks[1].knots)
