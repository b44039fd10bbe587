"""`frames` on clips: steady within a shot, and nothing shared across a cut."""

import pytest
import torch
from support import LEVEL, psnr, sample
from videos import along, pan

import mct_nodes
from mct_nodes import Curves, fit_curves, slice_curves, style_reference
from mct_nodes.temporal import smooth_curves


def drifting(clip):
    t = along(clip)
    return clip * (1 + t * torch.tensor([0.05, -0.03, -0.15]) - 0.1 * (t > 0.5)) + 0.04 * t


def jumps(result, clean):
    """The largest step in the mean error from one frame to the next."""
    return (result - clean).mean((1, 2)).diff(dim=0).abs().max()


@pytest.mark.parametrize("task", ["dehaze", "retouch", "style", "retouch-dped"])
def test_something_crossing_a_still_scene_does_not_make_the_rest_flicker(task):
    clip = pan(24, step=0) * 0.6 + 0.15
    for frame in range(0, 24, 3):
        clip[frame, -50:, 5 * frame : 5 * frame + 50] = 1
    model = mct_nodes.load(task)
    style = style_reference(sample("courtyard")) if model.takes_style else None
    steady, separate = (
        model(clip, frames=mode, style=style)[:, :50].diff(dim=0).abs().mean() for mode in ("auto", "separate")
    )
    assert steady < 0.3 * LEVEL and separate > 5 * steady


def test_shots_are_counted_shown_and_independent(pack):
    shots = pan(6), pan(5, name="wren") * 0.5, sample("portrait")[:, :144, :192]
    out = pack.call("MCTBackbone", image=torch.cat(shots), model="retouch-lite.safetensors")
    assert out["ui"]["text"] == ["12 frames, 3 shots."]
    alone = torch.cat([mct_nodes.load("retouch").predict(shot).knots for shot in shots])
    torch.testing.assert_close(out["result"][0].knots, alone, atol=1e-4, rtol=0)


def test_black_bars_do_not_join_unrelated_pictures():
    pictures = torch.cat([sample(name, 400)[:, :144, 100:292] for name in ("pines", "wren", "dull", "courtyard")])
    pictures[:, :20] = pictures[:, -20:] = 0
    assert mct_nodes.load("retouch").predict(pictures).shots == 4


@pytest.mark.parametrize(
    "light",
    [lambda t: 0.9 - 0.5 * t, lambda t: 0.3 + 0.6 * (t > 0.5)],
    ids=["dimming", "switched on"],
)
def test_real_changes_of_light_are_followed(light):
    clip, model = pan(24), mct_nodes.load("retouch")
    clip = clip * light(along(clip))
    steady, separate = model(clip), model(clip, frames="separate")
    assert psnr(steady, separate) > 30 and (steady - separate).mean((1, 2, 3)).abs().max() < 10 * LEVEL


def test_local_curves_move_with_a_pan_and_do_not_smear():
    clip = pan(21, step=6)
    # A spot of light that is fixed in the scene: cells are 6 pixels apart.
    across = torch.arange(33) + torch.arange(21)[:, None]
    spot = 0.3 * (-((across - 26) / 2).square()).exp()
    curves = Curves(Curves.identity().knots + spot[:, None, :, None, None, None].expand(-1, 9, -1, 3, 2, 3) / 3)
    steady = smooth_curves(curves, clip)
    assert steady.shots == 1 and psnr(slice_curves(clip, steady), slice_curves(clip, curves)) > 48


def test_local_curves_leave_no_trail_behind_something_that_moves():
    clip, knots = pan(21, step=0) * 0.5, Curves.identity().knots.repeat(21, 13, 17, 1, 1, 1)
    for frame in range(21):
        clip[frame, 48:96, 6 * frame : 6 * frame + 48] = 1
        knots[frame, 5:8, frame // 2 + 1 : frame // 2 + 4] -= 0.1
    result = slice_curves(clip, smooth_curves(Curves(knots), clip))
    assert (result - clip)[10, :, :44].abs().max() < 5 * LEVEL


@pytest.mark.parametrize("maker", ["style", "fit"])
def test_drift_and_jumps_are_cancelled_against_the_first_frame(maker):
    clean = pan(16, step=5)
    clip = drifting(clean)
    if maker == "style":
        result = mct_nodes.load("style")(clip, style=style_reference(clean[:1]))
    else:
        result = slice_curves(clip, fit_curves(clip, clean[:1]).curves)
    assert psnr(result, clean) > psnr(clip, clean) + 4
    assert jumps(result, clean) < LEVEL < jumps(clip, clean) / 8


def test_a_style_keeps_the_colour_of_each_thing_through_a_pan():
    clip, model, style = pan(28, step=4), mct_nodes.load("style"), style_reference(sample("courtyard"))
    steady, separate = (model(clip, frames=mode, style=style) for mode in ("auto", "separate"))
    steady_change, separate_change = ((each[0, :, 108:] - each[-1, :, :84]).abs().mean() for each in (steady, separate))
    assert steady_change < 3 * LEVEL and steady_change < separate_change / 2


def test_a_change_of_reference_is_a_cut():
    clip, model = pan(8), mct_nodes.load("style")
    looks = [sample(name)[:, :140, :200] for name in ("courtyard", "dull")]
    curves = model.predict(clip, style=style_reference(torch.cat([looks[0]] * 4 + [looks[1]])))
    halves = [
        model.predict(half, style=style_reference(look)).knots for half, look in zip(clip.chunk(2), looks, strict=True)
    ]
    assert curves.shots == 2
    torch.testing.assert_close(curves.knots, torch.cat(halves), atol=1e-4, rtol=0)


def test_different_versions_of_one_photo_are_not_blended():
    photo = pan(1)
    across = torch.linspace(-0.4, 0.4, 192)[:, None]
    edits = torch.cat([photo * (1 + across), photo * (1 - across)])
    auto, separate = (fit_curves(photo.repeat(2, 1, 1, 1), edits, frames=mode).curves for mode in ("auto", "separate"))
    assert auto.shots == 2 and torch.equal(auto.knots, separate.knots)
    versions, model = torch.cat([photo, torch.lerp(photo, photo.mean((1, 2)), 0.6)]), mct_nodes.load("retouch")
    assert psnr(model(versions), model(versions, frames="separate")) > 50


def test_a_flickering_edit_is_lifted_steadily_and_a_real_change_in_both_is_kept():
    clip = pan(12) * (0.55 + 0.35 * (along(pan(12)) > 0.5))
    wanted = clip ** torch.tensor([0.7, 1, 1.3])
    edit = wanted * (1 + 0.04 * (-1) ** torch.arange(12).view(-1, 1, 1, 1))
    result = slice_curves(clip, fit_curves(clip, edit, locality=0).curves)
    assert jumps(result, wanted) < jumps(edit, wanted) / 4 and psnr(result, wanted) > 40


@pytest.mark.parametrize("seed", range(6))
def test_any_batch_stays_finite_and_equal_frames_keep_their_curves(seed):
    generator = torch.Generator().manual_seed(seed)
    height, width, rows, columns = torch.randint(1, 40, (4,), generator=generator).tolist()
    frame = torch.rand(1, height, width, 3, generator=generator) * (seed % 3) * 0.8
    one = Curves(torch.rand(1, rows, columns, 3, 4, 3), torch.rand(1, 3, 4) if seed % 2 else None)
    clip, curves = frame.repeat(5, 1, 1, 1), one[[0] * 5]
    steady = smooth_curves(curves, clip, [frame] * (seed % 2 == 0))
    torch.testing.assert_close(steady.knots, curves.knots, atol=1e-3, rtol=0)
    clip[2, 0, 0] = torch.nan
    assert smooth_curves(curves, clip, target=clip.flip(0)).knots.isfinite().all()
