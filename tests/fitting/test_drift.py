"""What Fix Edit Drift must take out, and what it must leave."""

import pytest
import torch
import torch.nn.functional as F
from edits import disc, drifted, headline, relit
from hypothesis import given
from hypothesis import strategies as st
from support import LEVEL, coordinates, psnr, sample, smooth_sky

from mct_nodes import slice_curves
from mct_nodes.fitting import align_edit, fix_edit_drift, paste_edit
from mct_nodes.ops.resize import resize

# Each gives where the picture changes, and to what.
EDITS = {
    "object": lambda image: (disc(image), image.flip(1, 2, 3)),
    "black hair": lambda image: (disc(image, 0.3), 0.05 * image.flip(1)),
    "headline": lambda image: (headline(image), torch.tensor([1.0, 1, 0.2])),
    "recoloured": lambda image: (
        disc(image, 0.3),
        image * torch.tensor([0.3, 0.6, 1]) + torch.tensor([0, 0, 0.2]) * (1 - image),
    ),
    "plain background": lambda image: (~disc(image, 0.3), torch.tensor([0.1, 0.6, 0.9])),
    "busy background": lambda image: (~disc(image, 0.3), resize(sample("pines"), *image.shape[1:3])),
}


def fixed(image, *others):
    return slice_curves(image, fix_edit_drift(image, *others).curves)


def restored(edit, original, mask=None):
    fix = fix_edit_drift(edit, original, mask)
    return paste_edit(original, align_edit(slice_curves(edit, fix.curves), original), fix.changed)


@pytest.mark.parametrize("kind", EDITS)
@pytest.mark.parametrize("name", ["portrait", "courtyard"])
def test_drift_goes_and_the_edit_stays_and_is_marked(name, kind):
    original = sample(name, 384)
    where, new = EDITS[kind](original)
    wanted = torch.where(where, new, original)
    fix = fix_edit_drift(drifted(wanted), original)
    error = (slice_curves(drifted(wanted), fix.curves) - wanted)[0].abs()
    where = where[..., 0]
    assert error[~where].mean() < 1.2 * LEVEL and error[where].mean() < 6 * LEVEL and not fix.notices
    assert fix.changed[0][where & ((wanted - original)[0].abs().amax(2) > 0.15)].quantile(0.005) > 0.95
    far = F.max_pool2d(where[None].float(), (49, 1), 1, (24, 0))
    assert not fix.changed[F.max_pool2d(far, (1, 49), 1, (0, 24)) == 0].any()


def test_a_picture_that_did_not_drift_is_unchanged():
    image = sample("portrait")
    fix = fix_edit_drift(image, image)
    torch.testing.assert_close(slice_curves(image, fix.curves), image, atol=1e-4, rtol=0)
    assert not fix.changed.any() and "0.0 levels" in fix.summary


def test_a_smooth_sky_stays_smooth():
    sky = smooth_sky(sun=1)
    assert (fixed(drifted(sky), sky) - sky).abs().max() < 2 * LEVEL


def test_a_small_cropped_edit_restores_the_untouched_pixels_bit_for_bit():
    original = sample("wren", 800)
    wanted = torch.where(disc(original), resize(sample("dull"), 450, 800), original)
    result = restored(resize(drifted(wanted)[:, 10:-4, 30:-10], 288, 512), original)
    far = ~disc(original, 0.27)[..., 0]
    assert torch.equal(result[0][far], original[0][far]) and psnr(result, wanted) > 35


def test_a_new_background_also_fills_the_strip_that_the_editor_cropped_off():
    original = sample("portrait", 384)
    where, new = EDITS["plain background"](original)
    wanted = torch.where(where, new, original)
    assert psnr(restored(drifted(wanted)[:, 8:-8], original), wanted) > 35


@pytest.mark.parametrize(
    ("edit", "words"),
    [(lambda image: sample("wren"), "not the same picture"), (lambda image: relit(image) * 0.5, "taken as meant")],
)
def test_another_picture_or_a_relight_is_left_alone_with_a_notice(pack, edit, words):
    original = sample("portrait")
    out = pack.call("MCTFixEditDrift", image=edit(original), original=original)
    curves, changed = out["result"]
    assert words in out["ui"]["warnings"][0] and changed.min() == 1
    torch.testing.assert_close(pack.library.slice_curves(edit(original), curves), edit(original))


def inpainted(name="portrait", side=384):
    """The original, a mask, and the wanted result: a new thing within a margin that continues its surroundings."""
    original = sample(name, side)
    return (
        original,
        disc(original, 0.25)[None, ..., 0].float(),
        torch.where(disc(original), original.flip(1, 2), original),
    )


def rim_error(result, wanted):
    return (result - wanted)[0][(disc(wanted, 0.27) & ~disc(wanted, 0.23))[..., 0]].abs().mean()


@pytest.mark.parametrize("name", ["portrait", "wren"])
def test_a_decoded_inpaint_loses_its_seam(name):
    original, mask, wanted = inpainted(name)
    decoded = drifted(wanted) + 0.02 * coordinates(wanted)[1]
    assert rim_error(decoded, wanted) > 4 * LEVEL
    assert rim_error(fixed(decoded, original, mask), wanted) < LEVEL
    assert psnr(restored(decoded, original, mask), wanted) > 48


@pytest.mark.parametrize("feather", [1, 9])
@pytest.mark.parametrize("name", ["portrait", "wren"])
def test_an_inpaint_that_is_already_pasted_loses_its_seam(name, feather):
    original, mask, wanted = inpainted(name)
    mask = F.avg_pool2d(mask, feather, 1, feather // 2)
    pasted = torch.lerp(original, drifted(wanted), mask[..., None])
    result = fixed(pasted, original, mask)
    assert (
        rim_error(result, wanted) < rim_error(pasted, wanted) / 4 and psnr(result, wanted) > psnr(pasted, wanted) + 10
    )
    torch.testing.assert_close(result[mask == 0], original[mask == 0], atol=1e-4, rtol=0)


def test_a_step_inside_a_decoded_inpaint_is_closed_too():
    original, mask, wanted = inpainted()
    decoded = drifted(wanted * (1 - 0.08 * mask[..., None]))
    assert psnr(restored(decoded, original, mask), wanted) > 45


def test_a_pasted_outpaint_is_matched_to_what_lies_beside_it():
    wanted = sample("hazy", 384)
    mask = (coordinates(wanted)[1] > 0.75)[None, ..., 0].float()
    padded, pasted = (torch.lerp(wanted, new, mask[..., None]) for new in (torch.tensor(0.5), wanted * 0.92))
    assert psnr(fixed(pasted, padded, mask), wanted) > psnr(pasted, wanted) + 8


def test_a_pasted_thing_that_fills_its_mask_keeps_its_colours():
    original, mask, _ = inpainted()
    pasted = torch.lerp(original, resize(sample("pines"), 384, 384), mask[..., None])
    torch.testing.assert_close(fixed(pasted, original, mask), pasted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("side", [381, 386, 391])
def test_a_vae_crop_to_a_multiple_of_8_makes_no_line_jump(side):
    original, mask, wanted = inpainted("courtyard", side)
    height, width = original.shape[1:3]
    decoded = drifted(wanted)[:, height % 8 // 2 :, width % 8 // 2 :][:, : height // 8 * 8, : width // 8 * 8]
    assert rim_error(restored(decoded, original, mask), wanted) < LEVEL


def test_an_empty_mask_gets_a_notice_and_the_edit_is_still_found(pack):
    original, _, wanted = inpainted()
    out = pack.call("MCTFixEditDrift", image=drifted(wanted), original=original, mask=torch.zeros(1, 64, 64))
    assert "mask is empty" in out["ui"]["warnings"][0]
    assert psnr(restored(drifted(wanted), original, torch.zeros(1, 64, 64)), wanted) > 42


def test_a_full_mask_gets_a_notice_and_changes_nothing():
    image = sample("dull")
    fix = fix_edit_drift(drifted(image), image, torch.ones(8, 8))
    assert "nothing to compare" in fix.notices[0] and fix.changed.min() == 1
    torch.testing.assert_close(slice_curves(image, fix.curves), image)


def test_a_batch_equals_its_single_runs():
    original, mask, wanted = inpainted(side=128)
    edits = torch.cat([drifted(wanted), resize(sample("wren"), 128, 128), wanted * 0.95])
    for selection in (None, mask):
        alone = torch.cat([fixed(edit[None], original, selection) for edit in edits])
        torch.testing.assert_close(fixed(edits, original, selection), alone, atol=LEVEL, rtol=0)
    assert "1 of 3 frames" in fix_edit_drift(edits, original).notices[0]


def test_transparent_and_broken_pixels_have_no_say():
    original = sample("portrait")
    alpha = (~disc(original, 0.3)).float()[None]
    edit = torch.cat([drifted(original) * alpha, alpha], 3).half()
    edit[0, 9, 9, 0] = torch.nan
    assert psnr(slice_curves(drifted(original), fix_edit_drift(edit, original).curves.averaged()), original) > 42


def test_an_edit_of_the_same_framing_is_not_copied_and_a_crop_is_padded_back():
    image = sample("portrait")
    edit = drifted(image)
    assert align_edit(edit, image).data_ptr() == edit.data_ptr()
    assert torch.equal(align_edit(edit[:, 20:, :-31], image)[:, 20:, :-31], edit[:, 20:, :-31])
    assert torch.equal(align_edit(edit, image[:, 20:, :-31]), edit[:, 20:, :-31])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float32])
def test_pasting_keeps_the_dtype_and_alpha_and_stretches_the_edit(dtype):
    white = {torch.uint8: 255, torch.uint16: 65535}.get(dtype, 1)
    image, edit, mask = (torch.rand(1, 20, 30, 4) * white).to(dtype), torch.rand(1, 10, 12, 3), torch.rand(1, 20, 30)
    large = F.interpolate(edit.movedim(-1, 1), (20, 30), mode="bilinear").movedim(1, -1)
    result = paste_edit(image, edit, mask)
    assert result.dtype == dtype and torch.equal(result[..., 3].float(), image[..., 3].float())
    wanted = torch.lerp(image[..., :3].float() / white, large, mask[..., None])
    torch.testing.assert_close(result[..., :3].float() / white, wanted, atol=0.51 * LEVEL, rtol=0)


sides = st.sampled_from([1, 2, 5, 13, 40, 260])
shapes = st.tuples(sides, sides, st.sampled_from([1, 3, 4]))


@given(shapes, shapes | st.none(), st.sampled_from(["none", "one pixel", "random"]))
def test_any_shapes_and_masks_give_small_finite_curves(shape, edit_shape, masking):
    torch.manual_seed(0)
    original = torch.rand(1, *shape)
    edit = original * 0.95 if edit_shape is None else torch.rand(1, *edit_shape)
    mask = {"none": None, "one pixel": torch.arange(900).view(30, 30) == 77, "random": torch.rand(7, 9) > 0.8}[masking]
    fix = fix_edit_drift(edit, original, mask)
    assert fix.curves.knots.abs().max() < 3 and fix.changed.shape == original.shape[:3]
    assert fix.changed.min() >= 0 and fix.changed.max() <= 1
    assert restored(edit, original, mask).isfinite().all()
