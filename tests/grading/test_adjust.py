"""Adjust Curves."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import LEVEL, psnr, sample

import mct_nodes
from mct_nodes import Curves, InputError, slice_curves
from mct_nodes.grading.additive import additive
from mct_nodes.grading.adjust import adjust_curves
from mct_nodes.ops.slicing.portable import transform
from mct_nodes.ops.thumbnail import with_thumbnail
from mct_nodes.utils.colour import luma, to_ycc

KINDS = ("brightness", "contrast", "tint", "saturation")
GREYS = torch.linspace(0, 1, 64)[:, None].expand(1, 8, -1, 3)


def only(kind):
    return {other: float(other == kind) for other in KINDS}


def faded_and_warm(image):
    """Lifts black, lowers white, warms greys and strengthens colours."""
    mix = 0.6 * (1.5 * torch.eye(3) - 0.5 / 3)
    knots = mix[:, None] * torch.linspace(0, 1, 2)[:, None] + torch.tensor([0.32, 0.27, 0.2]) / 3
    return with_thumbnail(Curves(knots[None, None, None]), image)


@given(st.integers(0, 999), st.sampled_from([0, 0.4, 2]))
def test_the_four_kinds_add_up_to_the_whole_change(seed, share):
    torch.manual_seed(seed)
    image = torch.rand(2, 9, 9, 3)
    curves = with_thumbnail(Curves(torch.rand(2, 3, 2, 3, 5, 3) / 3), image)
    whole = transform(image, curves) - image
    parts = sum(transform(image, adjust_curves(curves, **only(kind))) - image for kind in KINDS)
    torch.testing.assert_close(parts, whole, atol=1e-5, rtol=0)
    scaled = transform(image, adjust_curves(curves, *[share] * 4)) - image
    torch.testing.assert_close(scaled, share * whole, atol=1e-5, rtol=0)


def test_each_control_keeps_its_own_kind_of_change():
    image = sample("pines")
    curves = faded_and_warm(image)
    whole = slice_curves(image, curves)
    alone = {kind: slice_curves(image, adjust_curves(curves, **only(kind))) for kind in KINDS}
    for kind, result in alone.items():
        assert abs(luma(result).mean() - luma(whole if kind == "brightness" else image).mean()) < LEVEL, kind
        assert abs(luma(result).std() - luma(whole if kind == "contrast" else image).std()) < LEVEL, kind
        tint = to_ycc(transform(GREYS, adjust_curves(curves, **only(kind))))[..., 1:]
        wanted = to_ycc(transform(GREYS, curves))[..., 1:] * (kind == "tint")
        torch.testing.assert_close(tint, wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize("end", [0, -1])
def test_a_hold_keeps_its_end_and_reverses_no_tones(end):
    curves = faded_and_warm(sample("pines"))
    result = slice_curves(GREYS, adjust_curves(curves, hold_black=end == 0, hold_white=end == -1))
    torch.testing.assert_close(result[:, :, end], GREYS[:, :, end], atol=1e-5, rtol=0)
    torch.testing.assert_close(result[:, :, -1 - end], slice_curves(GREYS, curves)[:, :, -1 - end], atol=1e-5, rtol=0)
    assert result.diff(dim=2).min() > 0


def test_curves_with_a_guide_or_tanh_are_exact_on_greys_and_near_on_a_photo():
    knots = (Curves.identity(8).knots * 3 - 0.5).repeat(1, 2, 3, 1, 1, 1) + torch.rand(1, 2, 3, 3, 1, 3) / 10
    curves = Curves(knots, guide=torch.eye(3, 4)[None] * 0.8 + 0.04, tanh=True)
    for image, least in ((GREYS, 55), (sample("pines"), 40)):
        assert psnr(slice_curves(image, additive(curves)), slice_curves(image, curves)) > least


def test_the_node_equals_the_function_and_costs_nothing_at_its_defaults(pack):
    curves = mct_nodes.load("dehaze").predict(sample("hazy"))
    assert pack.call("MCTAdjustCurves", curves=curves)[0] is curves
    (adjusted,) = pack.call("MCTAdjustCurves", curves=curves, tint=0.2, hold_white=True)
    assert torch.equal(adjusted.knots, adjust_curves(curves, tint=0.2, hold_white=True).knots)
    assert adjusted.knots.shape == curves.knots.shape


@pytest.mark.parametrize("share", [-0.1, 2.1, torch.nan])
def test_a_share_out_of_range_is_named(share):
    with pytest.raises(InputError, match="share of tint"):
        adjust_curves(Curves.identity(), tint=share)
