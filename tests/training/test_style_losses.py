"""Known values of the Gram, skin and style losses, and of the regularisers."""

import math

import pytest
import torch
from support import sample

from mct_nodes import Curves
from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.ops.resize import resize
from mct_nodes.utils.colour import to_rgb, to_ycc
from training.losses import gram, regularizers, skin, style
from training.teacher.colour_priors import ColourPriors
from training.teacher.labels import REGIONS, SKIN
from training.teacher.style_targets import pseudo_targets

PALE_SKIN, DARK_SKIN = (0.8, 0.62, 0.53), (0.3, 0.19, 0.13)
ONE = torch.ones(1)


def flat(colour, side=8):
    return torch.tensor(colour).expand(1, side, side, 3)


def photo(name="portrait"):
    return resize(sample(name), 64, 64)


def test_a_gram_matrix_is_the_mean_product_of_channels():
    features = torch.tensor([[[[1.0, 3.0]], [[2.0, 0.0]]]])
    assert gram.gram_matrix(features).tolist() == [[5, 1, 1, 2]]


def test_gram_distance_is_relative_and_averaged_over_layers():
    theirs = [torch.tensor([[3.0, 4.0]]), torch.tensor([[1.0, 0.0]])]
    ours = [torch.tensor([[3.0, 5.0]]), torch.tensor([[2.0, 0.0]])]
    assert gram.gram_distance(ours, theirs).item() == pytest.approx((1 / 5 + 1) / 2)


def test_gram_matrices_do_not_overflow_float16():
    with torch.autocast("cpu", torch.float16):
        found = gram.gram_matrix(torch.full((1, 2, 64, 64), 300, dtype=torch.float16))
    assert found.tolist() == [[90000] * 4]


def test_lost_structure_ignores_gain_and_is_2_for_a_negative():
    noise = torch.rand(1, 32, 32, 3) * 10
    assert regularizers.lost_structure(noise, 0.5 * noise + 0.1).item() == pytest.approx(0, abs=1e-3)
    assert regularizers.lost_structure(noise, -noise).item() == pytest.approx(2, abs=1e-3)


def test_blotches_is_the_charbonnier_step_across_two_cells():
    knots = Curves.identity(5).knots.repeat(1, 4, 4, 1, 1, 1)
    assert regularizers.blotches(photo(), Curves(knots)).item() == pytest.approx(0, abs=1e-7)
    knots[..., 0, :, :] += 0.05 * torch.arange(4.0)[:, None, None]
    expected = 1.25 * (math.hypot(0.1, regularizers.BLOTCH_SOFTNESS) - regularizers.BLOTCH_SOFTNESS)
    assert regularizers.blotches(flat(PALE_SKIN), Curves(knots)).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("slope", "expected"), [(1, 0), (1.5, 0), (3.5, 4)])
def test_amplified_noise_is_the_squared_excess_slope(slope, expected):
    curves = Curves(slope * Curves.identity(5).knots.repeat(1, 3, 3, 1, 1, 1))
    assert regularizers.amplified_noise(torch.rand(1, 4, 16, 3), curves).item() == pytest.approx(expected, abs=1e-4)


def test_sliced_wasserstein_is_the_shift_and_ignores_order_and_unweighted_values():
    values, weights = torch.rand(1, 64, 2), torch.ones(1, 64)
    moved = torch.cat([values.flip(1) + torch.tensor([0.3, 0]), torch.full((1, 9, 2), 7.0)], 1)
    found = style.sliced_wasserstein(values, weights, moved, torch.cat([weights, torch.zeros(1, 9)], 1))
    assert found[0].tolist() == pytest.approx([math.hypot(0.3, style.SOFTNESS), style.SOFTNESS], abs=1e-4)


def test_embedding_distance_ignores_a_rotation():
    theirs, weights = torch.nn.functional.normalize(torch.randn(2000, 8), dim=1), torch.ones(2000)
    ours = theirs @ torch.linalg.qr(torch.randn(8, 8)).Q
    ours[0] *= -1
    found = style.embedding_distance(ours, theirs, 3 * weights)
    assert found[0].item() == pytest.approx(6, abs=1e-3) and found[1:].abs().max() < 1e-3


def test_wash_out_allows_darkening_and_charges_for_a_veil():
    source, white = photo(), torch.ones(1, 64, 64, 3)
    assert style.wash_out(source, source, white, ONE) == 0 == style.wash_out(source, 0.4 * source, white, ONE)
    # A lift of 0.2 passes the black level's allowance by 0.15, and the mean's by 0.08.
    assert style.wash_out(source, source + 0.2, white, ONE).item() == pytest.approx(0.15 + 0.08, abs=1e-4)
    assert style.wash_out(source, source + 0.2, white, 0 * ONE).item() == pytest.approx(0.06, abs=1e-4)


def drift(before, after, area=1.0, in_colour=1.0):
    return skin.skin_drift(flat(before), after, torch.full((1, 8, 8), area), ONE, in_colour * ONE).item()


@pytest.mark.parametrize("tone", [PALE_SKIN, DARK_SKIN])
def test_skin_drift_allows_a_small_change_and_charges_for_a_turn_of_hue(tone):
    assert drift(tone, 0.9 * flat(tone)) == 0
    luma, blue, red = to_ycc(flat(tone)).unbind(3)
    turned = to_rgb(torch.stack([luma, -red, blue], 3))  # by a right angle
    kept = skin.CHROMA_FLOOR**2 / (blue.square() + red.square() + skin.CHROMA_FLOOR**2).mean().item()
    expected = skin.CHROMA_HINGE * (skin.CHROMA_RATIO[0] - kept) + skin.HUE_HINGE * (1 - kept - skin.HUE_SHIFT * kept)
    assert drift(tone, turned) == pytest.approx(expected / (1 + skin.SMALL_AREA), rel=1e-4)
    assert drift(tone, turned, in_colour=0) == 0


def test_a_small_face_counts_half_as_much_as_a_picture_of_skin():
    darkened = 0.3 * flat(PALE_SKIN)
    assert drift(PALE_SKIN, darkened, skin.SMALL_AREA) == pytest.approx(drift(PALE_SKIN, darkened) / 2, rel=0.01)


def test_skin_error_counts_skin_alone_and_dark_skin_more():
    def error(tone, probability):
        regions = torch.zeros(1, 8, 8, len(REGIONS)).index_fill(3, torch.tensor(SKIN), probability)
        return skin.skin_error(flat(tone) + 0.05, flat(tone), regions).item()

    assert error(PALE_SKIN, 0) == 0 == error((0.2, 0.5, 0.8), 1)
    ratio = (to_ycc(flat(PALE_SKIN))[..., 0] + 0.2) / (to_ycc(flat(DARK_SKIN))[..., 0] + 0.2)
    assert error(DARK_SKIN, 1) / error(PALE_SKIN, 1) == pytest.approx(ratio.mean().item(), rel=1e-4)


def targets_for(source, reference, skin_probability=0.0):
    embeddings = torch.nn.functional.normalize(torch.randn(256, 32), dim=1)
    priors = ColourPriors.fit(embeddings, torch.rand(256, 3))
    skins, weights = torch.full((1, 256), skin_probability), torch.ones(1, 64, 64)
    return pseudo_targets(priors, (source, reference, source), weights, embeddings.expand(1, 2, -1, -1), skins)


def test_a_picture_is_its_own_pseudo_target():
    image = photo()
    targets = targets_for(image, image)
    assert targets.confidence.min() > 0.9 and (targets.same_kind, targets.washing, targets.in_colour) == (1, 0, 1)
    encoder, weights = MobileNet(), torch.ones(1, 64, 64)
    right, wrong = (
        style.region_losses(result, targets) | style.global_losses(result, image, weights, targets, encoder)
        for result in (image, image.flip(3) * 0.6)
    )
    assert right["gram"] == 0 and all(wrong[name] > 3 * right[name] for name in right)


def test_pseudo_targets_hold_skin_and_know_pale_and_grey_references():
    image = photo()
    assert targets_for(image, image, skin_probability=1.0).confidence.max() < 0.31
    assert targets_for(image, 0.8 + 0.2 * image).washing == 1
    assert targets_for(image, image.mean(3, keepdim=True).expand_as(image)).in_colour == 0
    assert targets_for(image, torch.ones_like(image)).in_colour == 1


def test_colour_priors_know_the_colours_of_each_cluster():
    embeddings, colours = torch.eye(2).repeat(500, 1), torch.tensor([[0.3, 0.5, 0.9], [0.2, 0.5, 0.1]])
    priors = ColourPriors.fit(embeddings, colours.repeat(500, 1))
    found = priors.plausibility(priors.membership(torch.eye(2))[None], to_ycc(colours)[None])[0]
    assert found.diagonal().min() > 0.9 and found.flip(0).diagonal().max() < 0.2
