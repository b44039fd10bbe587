"""Each kind of awkward picture, on every node and every shipped model that it can reach."""

from pathlib import Path

import pytest
import torch
from support import LAYOUTS, LEVEL, sample, smooth_sky

import mct_nodes
from mct_nodes.io.weights import shipped
from mct_nodes.utils.tensors import from_float, to_float

each_model = pytest.mark.parametrize("name", shipped())


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def graded(name, image, reference=None):
    model = mct_nodes.load(name)
    look = sample("dull") if reference is None else reference
    return model(image, style=mct_nodes.style_reference(look) if model.takes_style else None)


def through_every_node(pack, image, target, mask):
    """What each node makes of them, as float32 RGB where that is a picture. None may change them."""

    def first(node, **given):
        out = pack.call(node, **given)
        return (out["result"] if isinstance(out, dict) else out)[0]

    before = [each.clone() for each in (image, target, mask)]
    curves, style = first("MCTBackbone", image=image), first("MCTStyleReference", image=target, mask=mask)
    made = {
        "Backbone": curves,
        "locked": first("MCTBackbone", image=image, frames="locked"),
        "Style Reference": first("MCTBackbone", image=image, model="style-lite.safetensors", style=style),
        "Fit Curves": first("MCTFitCurves", source=image, target=target, mask=mask, locality=0.3),
        "Fix Edit Drift": first("MCTFixEditDrift", image=image, original=target),
        "Adjust Curves": first("MCTAdjustCurves", curves=curves, brightness=0.5, tint=0, hold_black=True),
    }
    pack.call("MCTSaveCurves", curves=curves, image=image, global_look=True)
    saved = max(Path("output/curves").iterdir()).name
    made["Save and Load Curves"] = first("MCTLoadCurves", file=f"curves/{saved} [output]")
    found = {name: first("MCTCurveSlice", image=image, curves=each, mask=mask) for name, each in made.items()}
    assert all(each.dtype == image.dtype and each.shape[:3] == image.shape[:3] for each in found.values())
    found["Downsample"] = first("MCTDownsample", image=image)
    found["Preview Curves"] = first("MCTPreviewCurves", curves=curves, image=image)
    found["Save LUT"] = first("MCTSaveLUT", curves=curves, image=image, size=9)
    torch.testing.assert_close([image, target, mask], before, atol=0, rtol=0, equal_nan=True)
    return {name: to_float(each[..., :3]).cpu() for name, each in found.items()}


FORMS = LAYOUTS | {
    "float16": torch.Tensor.half,
    "uint16": lambda image: from_float(image, torch.uint16),
    "opaque alpha": lambda image: torch.cat([image, torch.ones_like(image[..., :1])], 3),
    "one channel": lambda image: image[..., :1],
    "on the GPU": torch.Tensor.cuda,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_values_in_another_form_give_the_same_result(pack, form):
    if form == "on the GPU" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    image = sample("hazy", 96).half().float()
    image = image[..., :1].repeat(1, 1, 1, 3) if form == "one channel" else image
    target, mask = (image**1.3).half().float(), torch.linspace(0, 1, 65).expand(1, 40, 65).contiguous()
    other_mask = mask if "alpha" in form else FORMS[form](mask[..., None])[..., 0]
    expected = through_every_node(pack, image, target, mask)
    found = through_every_node(pack, FORMS[form](image), FORMS[form](target), other_mask)
    for node, result in found.items():
        assert (result - expected[node]).abs().mean() < 0.1 * LEVEL, node


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (301, 1), (25, 500), (37, 53)])
def test_any_size_gives_a_picture(pack, size):
    for node, result in through_every_node(pack, *torch.rand(2, 2, *size, 3), torch.ones(3, 5)).items():
        assert result.min() >= 0 and result.max() <= 1, node


def test_bad_and_hdr_pixels_spoil_no_other_pixel_or_frame(pack):
    clip = sample("hazy", 200).repeat(3, 1, 1, 1)
    target, mask = clip**1.3, torch.ones(1, 9, 9)
    expected = through_every_node(pack, clip, target, mask)
    clip[1, 60, 60] = target[0, 20, 90] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    clip[2, 60, 60] = torch.tensor([-7, 900, 1])
    for node, result in through_every_node(pack, clip, target, mask).items():
        if result.shape == clip.shape:
            result = result.clone()
            result[1:, 60, 60] = expected[node][1:, 60, 60]
        assert (result - expected[node]).abs().mean() < 1.5 * LEVEL, node


@each_model
@pytest.mark.parametrize("colour", [(0, 0, 0), (0.1, 0.1, 0.1), (0.5, 0.5, 0.5), (1, 1, 1), (0.2, 0.5, 0.8)])
def test_a_flat_frame_is_left_alone(name, colour):
    frame = torch.tensor(colour).float().expand(1, 90, 160, 3)
    torch.testing.assert_close(graded(name, frame), frame, atol=1e-4, rtol=0)


@each_model
@pytest.mark.parametrize("sun", [0, 1])
def test_a_smooth_sky_gets_no_steps(name, sun):
    sky = smooth_sky(sun)
    for axis in (1, 2):
        assert graded(name, sky).diff(n=2, dim=axis).abs().max() < 2 * LEVEL


@each_model
def test_a_smooth_sky_gets_no_reversals_or_pattern(name):
    result = graded(name, smooth_sky(sun=0))[0]
    brightness = result.mean(-1)
    assert (brightness.cummax(0).values - brightness).max() < 0.5 * LEVEL
    assert (result.amax(1) - result.amin(1)).max() < 2 * LEVEL


@each_model
def test_a_sun_gets_no_dark_halo(name):
    result = graded(name, smooth_sky(sun=1))[0].mean(-1)
    towards_the_sun = result[160, :360]
    assert (towards_the_sun.cummax(0).values - towards_the_sun).max() < 3 * LEVEL


@each_model
def test_a_batch_of_unrelated_pictures_equals_the_single_runs(name):
    pictures = [sample(scene)[:, :120, :200] for scene in ("hazy", "dull", "portrait")]
    alone = torch.cat([graded(name, picture) for picture in pictures])
    torch.testing.assert_close(graded(name, torch.cat(pictures)), alone, atol=1e-4, rtol=0)
