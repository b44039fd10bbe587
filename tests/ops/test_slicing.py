"""The one call in front of the kernels."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import LAYOUTS

from mct_nodes import Curves, InputError, slice_curves
from mct_nodes.ops.slicing import portable, reference
from mct_nodes.utils import batching


def constant(*levels):
    """Curves that turn frame i flat grey at levels[i]."""
    return Curves(torch.tensor(levels).view(-1, 1, 1, 1, 1, 1).expand(-1, 1, 1, 3, 2, 3) / 3)


def levels(result):
    return pytest.approx(result[:, 0, 0, 0].tolist(), abs=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8, torch.uint16])
def test_numba_does_the_work_on_the_cpu(monkeypatch, dtype):
    image = torch.zeros(1, 4, 4, 3, dtype=dtype)
    slice_curves(image, constant(1.0))
    monkeypatch.delattr(portable, "run")
    assert slice_curves(image, constant(1.0)).float().min() >= 1


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_floats_go_to_the_portable_kernel(dtype):
    result = slice_curves(torch.rand(1, 4, 4, 3).to(dtype), constant(0.5))
    assert result.dtype == dtype and levels(result) == [0.5]


def test_gradients_match_the_equations():
    image, knots = torch.rand(2, 9, 8, 3, requires_grad=True), (torch.rand(2, 3, 4, 3, 5, 3) / 3).requires_grad_()
    ours, expected = (
        torch.autograd.grad(apply(image, Curves(knots)).square().sum(), (image, knots))
        for apply in (slice_curves, reference.apply)
    )
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("chunk_values", [1, 150, 1 << 24])
def test_frame_i_takes_item_i_and_the_last_repeats(monkeypatch, chunk_values):
    monkeypatch.setattr(batching, "CHUNK_VALUES", chunk_values)
    black, masks = torch.zeros(4, 4, 4, 3), torch.tensor([1, 0.5, 0.25]).view(3, 1, 1)
    assert levels(slice_curves(black, constant(0.2, 0.4))) == [0.2, 0.4, 0.4, 0.4]
    assert levels(slice_curves(black[:2], constant(0.2, 0.4, 0.6))) == [0.2, 0.4]
    assert levels(slice_curves(black[:1], constant(0.2, 0.4, 0.6))) == [0.2, 0.4, 0.6]
    assert levels(slice_curves(black, constant(0.8), mask=masks)) == [0.8, 0.4, 0.2, 0.2]
    assert levels(slice_curves(black[:1], constant(0.8, 0.4), mask=masks)) == [0.8, 0.2, 0.1]


@pytest.mark.parametrize("size", [(2, 2), (7, 31), (40, 40), (333, 250)])
@pytest.mark.parametrize("invert", [False, True])
def test_a_mask_of_any_size_is_resized(size, invert):
    image, mask = torch.rand(1, 40, 40, 3), torch.zeros(size)
    mask[:, size[1] // 2 :] = 1
    result = slice_curves(image, constant(1.0), mask=mask, invert_mask=invert)
    kept, changed = (-1, 0) if invert else (0, -1)
    assert torch.equal(result[:, :, kept], image[:, :, kept])
    assert result[:, :, changed].min() > 0.9999


@given(size=st.tuples(st.integers(1, 20), st.integers(1, 30)), invert=st.booleans(), learned=st.booleans())
def test_a_small_mask_is_enlarged_bilinearly(size, invert, learned):
    mask = torch.rand(2, *size, requires_grad=learned)
    found = slice_curves(torch.zeros(2, 20, 30, 3), constant(1.0), mask=mask, invert_mask=invert)[..., 0]
    expected = F.interpolate(mask[:, None], (20, 30), mode="bilinear")[:, 0]
    torch.testing.assert_close(found, 1 - expected if invert else expected)
    assert found.requires_grad == learned


@given(layout=st.sampled_from(list(LAYOUTS)), width=st.sampled_from([1, 3, 130, 700]), channels=st.integers(3, 4))
def test_every_layout_agrees_with_the_equations(layout, width, channels):
    image, mask = torch.rand(2, 9, width, channels), torch.rand(2, 9, width)
    curves = Curves(torch.rand(2, 3, 2, 3, 4, 3) / 3)
    for weights in (None, mask):
        found = slice_curves(LAYOUTS[layout](image), curves, mask=weights)
        torch.testing.assert_close(found[..., :3], reference.apply(image[..., :3], curves, 1.0, weights))
        assert torch.equal(found[..., 3:], image[..., 3:])


@pytest.mark.parametrize("size", [(5, 6), (3, 4), (1, 1)])
def test_a_mask_may_have_a_channel_first_or_last(size):
    image, masks = torch.rand(2, *size, 3), torch.rand(2, *size)
    expected = slice_curves(image, constant(1.0), mask=masks)
    for shaped in (masks[:, None], masks[..., None]):
        assert torch.equal(slice_curves(image, constant(1.0), mask=shaped), expected)


def test_grey_comes_back_as_rgb():
    grey, curves = torch.rand(2, 5, 6, 1), Curves(torch.rand(2, 2, 2, 3, 4, 3) / 3)
    assert torch.equal(slice_curves(grey, curves), slice_curves(grey.repeat(1, 1, 1, 3), curves))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": torch.rand(4, 4, 3)}, "frames, height, width"),
        ({"image": torch.rand(1, 3, 8, 8)}, r"not \[1, 3, 8, 8\]"),
        ({"image": torch.rand(0, 4, 4, 3)}, "frames, height, width"),
        ({"image": torch.ones(1, 4, 4, 3).long()}, "int64"),
        ({"mask": torch.rand(1, 4, 4, 3)}, "A mask must be"),
        ({"strength": math.nan}, "Strength"),
        ({"strength": 2.5}, "from 0 to 2"),
        ({"curves": constant(math.nan)}, "NaN"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(InputError, match=message):
        slice_curves(**{"image": torch.rand(1, 4, 4, 3), "curves": constant(0.5), **change})


@pytest.mark.parametrize("shape", [(1, 2, 2, 3, 1, 3), (2, 2, 3, 4, 3), (1, 0, 2, 3, 4, 3), (1, 2, 2, 3, 4, 4)])
def test_misshapen_knots_are_refused(shape):
    with pytest.raises(InputError, match="Knots must be"):
        Curves(torch.zeros(shape))


@pytest.mark.parametrize("exotic", [{}, {"tanh": True}, {"guide": torch.full((1, 3, 4), 0.2)}], ids=str)
def test_brightness_and_colour_are_the_two_parts_of_a_change(exotic):
    image, mask = torch.rand(2, 70, 9, 4) * 0.2 + 0.4, torch.rand(70, 9).round()
    curves = Curves(0.2 * torch.rand(1, 2, 2, 3, 4, 3) + (-0.1 if "tanh" in exotic else 0.07), **exotic)
    whole, brightness, colour = (
        slice_curves(image, curves, 0.8, mask, part=part) - image for part in ("all", "brightness", "colour")
    )
    torch.testing.assert_close(brightness + colour, whole)
    torch.testing.assert_close(brightness[..., :3], brightness[..., :1].expand(-1, -1, -1, 3))
    assert (colour[..., :3] @ torch.tensor([0.299, 0.587, 0.114])).abs().max() < 1e-6 < colour.abs().mean()
    assert not brightness[:, mask == 0].any() and not colour[..., 3].any()
