"""What Fit Curves must recover, and what it must leave out."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import LEVEL, coordinates, psnr, sample, smooth_sky

from mct_nodes import InputError, fit_curves, slice_curves
from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import from_float


def graded(image):
    return image ** torch.tensor([0.7, 0.9, 1.3]) * 0.9 + 0.04


def relit(image):
    down, across = coordinates(image)
    pool = (-((down - 0.3) ** 2 + (across - 0.3) ** 2) / 0.04).exp()
    return graded(image) * (0.6 + 0.4 * pool)


def disc(image, radius=0.17):
    down, across = coordinates(image)
    return (down - 0.6) ** 2 + (across - 0.65) ** 2 < radius**2


def quarter(image):
    return resize(image, image.shape[1] // 4, image.shape[2] // 4)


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
    ],
)
def test_a_moved_and_grainy_target_is_aligned(window, size):
    image = sample("portrait", 512)
    target = resize(relit(image)[0][window][None], *size)
    fit = fit_curves(resize(image, 256, 256), target + 0.02 * torch.randn_like(target))
    assert psnr(slice_curves(image, fit.curves), relit(image)) > 35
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
def test_a_new_hard_shadow_leaves_no_halo_and_is_marked(scene):
    image = scene()
    down, across = coordinates(image)
    shadow = (across + 0.4 * down - 0.85).abs() < 0.12
    fit = fit_curves(image, graded(image) * (1 - 0.5 * shadow))
    assert (slice_curves(image, fit.curves) - graded(image)).abs().max() < 6 * LEVEL
    assert fit.missed[0][shadow[..., 0]].min() > 0.9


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


def test_unrelated_pictures_get_one_gentle_grade_and_a_notice(pack):
    image, other = sample("portrait"), sample("dull")
    out = pack.call("MCTFitCurves", source=image, target=other)
    curves, missed = out["result"]
    assert "Style Reference" in out["ui"]["text"][0] and missed.min() > 0.99
    assert (curves.knots == curves.knots[:, :1, :1]).all() and (curves.knots.sum(3).diff(dim=3) > 0).all()
    (result,) = pack.call("MCTCurveSlice", image=image, curves=curves)
    torch.testing.assert_close(result.mean((1, 2)), other.mean((1, 2)), atol=0.02, rtol=0)


def test_curves_on_a_picture_of_another_shape_come_with_a_notice(pack):
    image = sample("hazy", 600)
    (small,) = pack.call("MCTDownsample", image=image, keep_shape=True)
    curves, _ = pack.call("MCTFitCurves", source=small, target=graded(small))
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
