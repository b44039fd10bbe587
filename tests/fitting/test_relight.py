"""What Fit Curves must recover, and what it must leave out."""

import pytest
import torch
import torch.nn.functional as F
from edits import disc, graded, headline, quarter, relit
from hypothesis import given
from hypothesis import strategies as st
from support import LEVEL, coordinates, psnr, sample, smooth_sky

from mct_nodes import InputError, fit_curves, slice_curves
from mct_nodes.fitting import align_edit, fix_edit_drift, paste_edit
from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import from_float


def lifted(image, *pair, **options):
    return slice_curves(image, fit_curves(*pair, **options).curves)


@pytest.mark.parametrize("name", ["portrait", "hazy", "dull"])
@pytest.mark.parametrize("edit", [graded, relit])
def test_a_small_edit_is_lifted_to_full_size(name, edit):
    image = sample(name, 512)
    fit = fit_curves(quarter(image), edit(quarter(image)))
    assert psnr(slice_curves(image, fit.curves), edit(image)) > 42
    assert not fit.missed.any() and not fit.unrelated


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint16])
def test_a_steep_grade_of_a_large_busy_picture_is_recovered(dtype):
    image = torch.rand(1, 500, 700, 3)
    assert psnr(lifted(image, from_float(image, dtype), from_float(image**3, dtype)), image**3) > 50


def test_a_picture_fitted_to_itself_is_unchanged():
    image = sample("portrait")
    torch.testing.assert_close(lifted(image, image, image), image, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("window", "size"),
    [
        pytest.param((slice(4, None), slice(6, None)), (192, 192), id="shifted"),
        pytest.param((slice(None), slice(18, -18)), (256, 224), id="narrower"),
        pytest.param((slice(20, -16), slice(14, -22)), (400, 400), id="zoomed and larger"),
        pytest.param((slice(28, -28), slice(28, -28)), (256, 256), id="zoomed by 12%"),
        pytest.param((slice(56, None), slice(None, -56)), (228, 228), id="a corner"),
        pytest.param((slice(None), slice(None)), (128, 208), id="squeezed"),
        pytest.param((slice(64, -64), slice(None)), (144, 192), id="cropped to another shape"),
        pytest.param((slice(None), slice(None, 340)), (256, 170), id="one side"),
        pytest.param((slice(30, 350), slice(40, 300)), (320, 260), id="an off-centre crop"),
    ],
)
def test_a_moved_and_grainy_target_is_aligned(window, size):
    image = sample("portrait", 512)
    target = resize(relit(image)[0][window][None], *size)
    fit = fit_curves(resize(image, 256, 256), target + 0.02 * torch.randn_like(target))
    result, wanted = slice_curves(image, fit.curves), relit(image)
    assert psnr(result[0][window], wanted[0][window]) > 35 and psnr(result, wanted) > 35
    assert fit.missed.mean() < 0.02


def test_things_that_moved_a_little_are_followed():
    image = sample("portrait", 512)
    drift = F.interpolate(torch.randn(1, 2, 12, 12), 512, mode="bicubic").movedim(1, -1) * 1.5 / 256
    places = F.affine_grid(torch.eye(2, 3)[None], (1, 3, 512, 512), align_corners=False) + drift
    moved = F.grid_sample(relit(image).movedim(-1, 1), places, "bicubic", "border", align_corners=False)
    assert psnr(lifted(image, image, moved.movedim(1, -1)), relit(image)) > 35


def test_a_soft_picture_on_either_side_does_not_change_the_contrast_of_detail():
    def soft(image):
        return F.interpolate(quarter(image).movedim(-1, 1), image.shape[1:3], mode="bicubic").movedim(1, -1)

    image = sample("portrait", 384)
    assert psnr(lifted(image, image, soft(graded(image))), graded(image)) > 38
    assert psnr(lifted(image, soft(image), graded(image)), graded(image)) > 38


@pytest.mark.parametrize("name", ["portrait", "hazy"])
@pytest.mark.parametrize("paint", ["flat", "textured"])
def test_a_redrawn_region_leaves_no_ghost_and_is_marked(name, paint):
    image = sample(name, 384)
    new = torch.tensor([0.1, 0.2, 0.9]) if paint == "flat" else image.flip(1, 2, 3)
    fit = fit_curves(image, torch.where(disc(image), new, relit(image)))
    assert psnr(slice_curves(image, fit.curves), relit(image)) > 38
    assert fit.missed[0][disc(image)[..., 0]].min() > 0.9
    assert fit.missed[0][~disc(image, 0.3)[..., 0]].mean() < 0.03


@pytest.mark.parametrize(
    "scene",
    [lambda: sample("hazy", 384), lambda: smooth_sky(sun=0), lambda: smooth_sky(sun=0) * 0.15],
    ids=["leaves", "sky", "night"],
)
def test_a_new_hard_shadow_is_followed_without_a_halo(scene):
    image = scene()
    down, across = coordinates(image)
    away = (across + 0.4 * down - 0.85).abs() - 0.12
    target = graded(image) * (1 - 0.5 * (away < 0))
    fit = fit_curves(image, target)
    clear = (away.abs() > 0.03)[..., 0]
    assert (slice_curves(image, fit.curves) - target)[0][clear].abs().max() < 6 * LEVEL
    assert fit.missed[0][(away.abs() > 0.08)[..., 0]].max() < 0.05


def lamp(image):
    down, across = coordinates(image)
    glow = (-((down - 0.4) ** 2 + (across - 0.7) ** 2) / 0.001).exp()
    return (image * (torch.tensor([0.2, 0.25, 0.4]) + glow * torch.tensor([1.2, 0.9, 0.3])) + 0.3 * glow).clamp(0, 1)


def beam(image):
    down, across = coordinates(image)
    return image * (0.25 + 0.75 * torch.sigmoid((0.04 - (across - 0.3 * down - 0.35).abs()) * 200))


def recoloured(image):
    return torch.where(disc(image), image.flip(3), image)


@pytest.mark.parametrize("edit", [lamp, beam, recoloured])
@pytest.mark.parametrize("name", ["portrait", "courtyard"])
def test_local_light_and_colour_are_kept_where_the_texture_survives(name, edit):
    image = sample(name, 512)
    fit = fit_curves(image, resize(edit(image), 256, 256))
    left = quarter(slice_curves(image, fit.curves) - edit(image) + 0.5) - 0.5
    kept = 1 - left.norm() / (quarter(edit(image)) - quarter(image)).norm()
    assert kept > 0.85 and abs(fit.kept - kept) < 0.08 and f"{fit.kept:.0%} of the edit" in fit.summary
    assert fit.missed.mean() < 0.04


def test_a_grey_picture_takes_the_colours_of_its_colourised_copy():
    image = sample("portrait", 512)
    grey = image.mean(3, keepdim=True).expand_as(image)
    assert psnr(lifted(grey, grey, quarter(image)), image) > psnr(grey, image) + 12


def test_a_new_headline_leaves_no_ghost_and_is_pasted_in_place_from_a_cropped_edit():
    image = sample("wren", 640)
    wanted = torch.where(headline(image), 1.0, graded(image))
    edit = wanted[:, 12:-40, 30:-70]
    fit = fit_curves(image, edit)
    result = slice_curves(image, fit.curves)
    assert psnr(result, graded(image)) > 38 and fit.missed[0][headline(image)[..., 0]].min() > 0.9
    assert psnr(paste_edit(result, align_edit(edit, image), fit.missed), wanted) > 38


def test_a_long_clip_follows_its_edit_through_a_cut():
    shots = [
        torch.cat([sample(name, 200)[:, :96, 2 * n : 2 * n + 128] for n in range(7)]) for name in ("wren", "portrait")
    ]
    clip, edit = torch.cat(shots), torch.cat([relit(shots[0]), shots[1] * 0.6])
    fit = fit_curves(clip, edit)
    assert fit.curves.shots == 2 and fit.missed.shape == clip.shape[:3] and not fit.missed.any()
    assert min(map(psnr, slice_curves(clip, fit.curves), edit)) > 35


def test_a_float16_default_and_autocast_change_nothing():
    image = sample("dull", 77)  # a size of its own, so that the filters are first made here
    target = relit(image)[:, 3:]
    torch.set_default_dtype(torch.float16)
    try:
        with torch.autocast("cpu", torch.bfloat16):
            odd = fit_curves(image, target).curves.knots, fix_edit_drift(image * 0.95, image).curves.knots
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(odd[0], fit_curves(image, target).curves.knots)
    assert torch.equal(odd[1], fix_edit_drift(image * 0.95, image).curves.knots)


def test_fitting_around_an_inpaint_removes_the_seam():
    original = sample("portrait", 384)
    painted = disc(original, 0.25)
    wanted = torch.where(painted, original.flip(1, 2), original)
    decoded = wanted ** torch.tensor([0.9, 1, 1.1]) * 0.92 + 0.02 + 0.05 * coordinates(original)[1]
    fixed = lifted(decoded, decoded, original, mask=painted[..., 0].float(), invert_mask=True)
    rim = (painted & ~disc(original, 0.23))[..., 0]
    assert (decoded - wanted)[0][rim].abs().mean() > 5 * LEVEL
    assert (fixed - wanted)[0][rim].abs().mean() < 0.7 * LEVEL
    assert psnr(fixed, wanted) > 45


def test_what_the_mask_leaves_out_has_no_say():
    image = sample("hazy")
    mask = (coordinates(image)[1] < 0.5).expand_as(image)[..., 0].float()
    target = torch.where(mask[..., None] > 0, graded(image), image * 0.5)
    assert psnr(lifted(image, image, target, mask=mask), graded(image)) > 40


def test_transparent_pixels_have_no_say():
    image = sample("hazy")
    alpha = (~disc(image, 0.3)).float()[None]
    assert psnr(lifted(image, image, torch.cat([graded(image) * alpha, alpha], 3)), graded(image)) > 40


def test_locality_goes_from_one_grade_to_local_light():
    image = sample("portrait", 192)
    fits = [fit_curves(image, relit(image), locality).curves for locality in (0, 0.2, 0.5, 1)]
    scores = [psnr(slice_curves(image, curves), relit(image)) for curves in fits]
    assert fits[0].knots.shape[1:3] == (1, 1) and scores == sorted(scores) and scores[-1] > scores[0] + 15


@pytest.mark.parametrize("narrow", [lambda x: x.mean(3, keepdim=True).expand_as(x), lambda x: 0.3 + 0.3 * x])
def test_colours_that_the_source_lacks_get_the_same_change(narrow):
    image = sample("portrait")
    source = narrow(image)
    assert (lifted(image, source, source * 0.7 + 0.1) - (image * 0.7 + 0.1)).abs().max() < 0.06


def test_a_smooth_sky_stays_smooth_under_a_grainy_8_bit_target():
    sky = smooth_sky(sun=1)
    target = ((graded(quarter(sky)) + 0.01 * torch.randn_like(quarter(sky))) * 255).round() / 255
    assert (lifted(sky, quarter(sky), target) - graded(sky)).abs().max() < 3 * LEVEL


@pytest.mark.parametrize("names", [("portrait", "dull"), ("wren", "pines"), ("courtyard", "hazy"), ("dull", "wren")])
def test_unrelated_pictures_change_nothing_and_get_a_notice(pack, names):
    image, other = map(sample, names)
    out = pack.call("MCTFitCurves", source=image, target=other)
    curves, missed = out["result"]
    assert "Style Reference" in out["ui"]["warnings"][0] and missed.min() > 0.99
    torch.testing.assert_close(pack.library.slice_curves(image, curves), image)


def test_curves_on_a_picture_of_another_shape_come_with_a_notice(pack):
    image = sample("hazy", 600)
    (small,) = pack.call("MCTDownsample", image=image, keep_shape=True)
    curves, _ = pack.call("MCTFitCurves", source=small, target=graded(small))["result"]
    assert isinstance(pack.call("MCTCurveSlice", image=image, curves=curves), tuple)
    out = pack.call("MCTCurveSlice", image=image[:, :, :300], curves=curves)
    assert "uncropped frame" in out["ui"]["text"][0] and psnr(out["result"][0], graded(image)[:, :, :300]) > 35


def test_frames_take_their_own_targets_and_the_last_repeats():
    image = sample("hazy", 96)
    targets = torch.cat([graded(image), image * 0.5, resize(sample("portrait"), *image.shape[1:3])])
    alone = torch.cat([lifted(image, image, target[None]) for target in targets])
    torch.testing.assert_close(lifted(image, image, targets), alone)
    clip = image.repeat(3, 1, 1, 1)
    torch.testing.assert_close(lifted(clip, clip, targets[:2]), alone[[0, 1, 1]])
    assert len(fit_curves(clip[:2], targets).curves) == 2
    assert "1 of 3 frames" in fit_curves(clip, targets).advice


def test_locked_fits_one_grade_to_the_colours_of_all_frames():
    clip = torch.cat([sample("portrait", 96) * 0.4, sample("portrait", 96) * 0.4 + 0.6])
    fit = fit_curves(clip, graded(clip), frames="locked")
    assert fit.curves.knots.shape[:3] == (1, 1, 1) and len(fit.missed) == 2
    assert psnr(slice_curves(clip, fit.curves), graded(clip)) > 45


def test_float16_views_and_bad_pixels_change_little():
    image = sample("portrait")
    source, target = image.half().movedim(-1, 1).contiguous().movedim(1, -1), graded(image)
    source[0, 9, 9], target[0, 99, 99] = torch.nan, torch.inf
    before = source.clone()
    assert psnr(lifted(image, source, target), graded(image)) > 45
    torch.testing.assert_close(source, before, equal_nan=True)


@pytest.mark.parametrize("levels", [(0, 0), (0, 1), (1, 0.3), (0.5, 0.7)])
def test_flat_pictures_stay_flat(levels):
    source, target = (torch.full((1, 60, 90, 3), float(level)) for level in levels)
    fit = fit_curves(source, target)
    torch.testing.assert_close(slice_curves(source, fit.curves), target, atol=LEVEL / 2, rtol=0)
    assert not fit.unrelated


sides = st.sampled_from([1, 2, 5, 13, 40, 260])
shapes = st.tuples(sides, sides, st.sampled_from([1, 3, 4]))


@given(shapes, shapes, st.sampled_from([0, 0.3, 0.7]), st.sampled_from(["none", "one pixel", "random"]))
def test_any_shapes_and_masks_give_finite_curves(source_shape, target_shape, locality, masking):
    torch.manual_seed(0)
    source, target = torch.rand(1, *source_shape), torch.rand(1, *target_shape)
    mask = {"none": None, "one pixel": torch.arange(900).view(30, 30) == 77, "random": torch.rand(7, 9)}[masking]
    fit = fit_curves(source, target, locality, mask)
    assert fit.curves.knots.abs().max() < 50 and fit.missed.shape == source.shape[:3]
    assert fit.missed.min() >= 0 and fit.missed.max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": torch.zeros(1, 64, 64)}, "fit mask selects nothing"),
        ({"mask": torch.ones(64, 64), "invert_mask": True}, "fit mask selects nothing"),
        ({"mask": torch.full((4, 4), torch.nan)}, "fit mask selects nothing"),
        ({"locality": 2}, "from 0 to 1"),
        ({"frames": "all"}, "auto, separate, locked"),
    ],
)
def test_errors_say_what_to_do(options, message):
    with pytest.raises(InputError, match=message):
        fit_curves(torch.rand(1, 8, 8, 3), torch.rand(1, 8, 8, 3), **options)
