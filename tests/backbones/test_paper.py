import pytest
import torch
from support import sample

from mct_nodes import InputError, slice_curves, style_reference
from mct_nodes.backbones import BACKBONES, STYLE_BACKBONES
from mct_nodes.backbones.paper import wct2
from mct_nodes.model import Model
from mct_nodes.ops.resize import resize
from mct_nodes.ops.slicing.portable import transform

PUBLISHED_SIZES = {
    "cyclegan": 11_378_179,
    "unit": 11_140_483,
    "adain": 3_505_740 + 3_505_219,
    "wct2": 3_505_740 + 6_601_795,
    "gcanet": 702_818,
    "msbdn": 31_353_061,
    "dped": 401_475,
    "dpe": 3_335_395,
}
KINDS = {name: (BACKBONES | STYLE_BACKBONES)[name] for name in PUBLISHED_SIZES}
each_backbone = pytest.mark.parametrize("name", KINDS)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def built(name, **settings):
    return KINDS[name](size=32, **settings).eval().requires_grad_(False)


def reference_for(name):
    return [torch.rand(1, 32, 32, 4)] if name in STYLE_BACKBONES else []


@each_backbone
def test_base_models_have_their_published_size(name):
    assert count(KINDS[name](form="base")) == PUBLISHED_SIZES[name]


def test_both_cyclegan_decoders_and_the_head_have_their_published_size():
    assert count(KINDS["cyclegan"](form="base", transposed=True)) == 11_378_179
    assert count(KINDS["cyclegan"]()) == 11_493_579


@each_backbone
def test_an_untrained_head_gives_the_base_output(name):
    network, image, reference = built(name), torch.rand(2, 32, 32, 3), reference_for(name)
    expected = network.base_model(image, *reference).clamp(0, 1)
    torch.testing.assert_close(slice_curves(image, network(image, *reference)), expected, atol=1e-3, rtol=0)


@each_backbone
def test_any_picture_runs_as_the_base_model_and_at_its_own_size(name):
    model = Model(name, built(name), {})
    style = style_reference(sample("dull")) if model.takes_style else None
    for image in (torch.rand(1, 1, 1, 3), torch.rand(2, 37, 50, 3), torch.zeros(1, 9, 70, 3)):
        result = model.network.base_model(image, *reference_for(name))
        assert result.shape == image.shape and result.isfinite().all()
        assert slice_curves(image, model.predict(image, keep_size=True, style=style)).isfinite().all()


@each_backbone
def test_frames_of_a_batch_do_not_affect_each_other(name):
    network, image, reference = (
        built(name),
        torch.rand(2, 32, 32, 3) ** torch.tensor([1, 4]).view(2, 1, 1, 1),
        reference_for(name),
    )
    together, alone = (network(frames, *reference).knots[0] for frames in (image, image[:1]))
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)


def test_without_the_bias_there_is_no_base_model():
    with pytest.raises(InputError, match="without the base output"):
        built("dped", form="no-bias").base_model(torch.rand(1, 32, 32, 3))


def test_haar_pooling_loses_nothing():
    features = torch.rand(2, 5, 8, 6)
    torch.testing.assert_close(sum(wct2.unpooled(wct2.bands(features))), features)


def test_haar_bands_have_the_published_signs_and_order():
    block = torch.tensor([[1.0, 2.0], [4.0, 8.0]])[None, None]
    assert [band.item() for band in wct2.bands(block)] == [7.5, 2.5, 4.5, 1.5]


def test_wct2_looks_up_greys_at_the_brightness_of_the_reference():
    image = resize(sample("portrait"), 32, 32)
    reference = 0.7 * image.flip(2) + 0.2
    guide = built("wct2")(image, reference).guide[0]
    seen = image @ guide[:, :3].T + guide[:, 3]
    expected = (0.7 * image + 0.2) @ torch.tensor([0.299, 0.587, 0.114])
    torch.testing.assert_close(seen, expected[..., None].expand_as(seen), atol=2e-3, rtol=0)


@pytest.mark.parametrize("form", ["no-bias", "mct"])
def test_matched_adain_carries_the_pictures_detail_once(form):
    network, image = built("adain", form=form, matched=True), 0.2 + 0.6 * torch.rand(1, 32, 32, 3)
    reference = 0.7 * image.flip(2) + torch.tensor([0.2, 0.1, 0.0])
    result = transform(image, network(image, reference))
    error = result - reference.flip(2)
    assert error.diff(dim=2).abs().max() < 0.01
    assert form == "mct" or error.abs().max() < 1e-3


def test_matched_adain_leaves_a_flat_frame_alone():
    black = torch.zeros(1, 32, 32, 3)
    assert slice_curves(black, built("adain", matched=True)(black, torch.rand(1, 32, 32, 4))).max() < 1e-6
