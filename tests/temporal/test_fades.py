"""A graded clip fades as the clip does, whatever the model makes of dark frames."""

import functools

import pytest
import torch
from support import LEVEL, psnr
from videos import along, pan

import mct_nodes
from mct_nodes import Curves, downsample, slice_curves
from mct_nodes.temporal import fades, following_fades, smooth_curves, steady, tracking
from mct_nodes.temporal.fades import Fades, find_fades
from mct_nodes.temporal.flow import thumbnails

CLIP = downsample(pan(30, step=2, name="wren"), 96) * 0.7
T = along(CLIP)
OPACITIES = {
    "out": 1 - T,
    "in and out": (4 * torch.minimum(T, 1 - T)).clamp(max=1),
    "eased, with black held": (1 + (2 * T - 0.5).clamp(0, 1).mul(torch.pi).cos()) / 2,
    "dip": (4 * (T - 0.5).abs()).clamp(max=1),
}


def auto_exposure(frames):
    """Lifts any frame to a mean of 0.35, however dark it is."""
    gains = 0.35 / frames.mean((1, 2, 3)).clamp(min=0.002)
    return Curves(Curves.identity(9).knots * gains.view(-1, 1, 1, 1, 1, 1))


def steadily(frames, references=()):
    return smooth_curves(auto_exposure(frames), frames, references)


@pytest.mark.parametrize("colour", [0.0, 1.0], ids=["black", "white"])
@pytest.mark.parametrize("opacity", OPACITIES.values(), ids=OPACITIES)
def test_the_fade_is_applied_to_the_graded_clip(opacity, colour):
    clip = (torch.lerp(torch.tensor(colour), CLIP, opacity) * 255).round() / 255
    curves = following_fades(steadily, clip)
    wanted = torch.lerp(torch.tensor(colour), slice_curves(CLIP, auto_exposure(CLIP)), opacity)
    assert (slice_curves(clip, curves) - wanted).mean((1, 2, 3)).abs().max() < 6 * LEVEL


@pytest.mark.parametrize("task", ["retouch", "dehaze", "day2dusk"])
def test_a_model_makes_no_larger_step_than_the_fade(task):
    model = mct_nodes.load(task)
    result, lift = model(CLIP * (1 - T)).mean((1, 2, 3)), model(CLIP[:1]).mean() / CLIP[:1].mean()
    assert result.diff().abs().max() < 1.5 * lift * CLIP.mean() / 29 and result[-1] < LEVEL


def test_a_long_fade_is_followed_through_its_dimmest_frames():
    opacity = torch.linspace(1, 0, 90)
    clip = (downsample(pan(1), 64) * opacity.view(-1, 1, 1, 1) * 255).round() / 255
    assert (find_fades(tracking.track([thumbnails(clip)])).opacity - opacity).abs().max() < 0.02


def test_a_fade_through_black_to_another_scene_is_two_shots():
    clip = torch.cat([CLIP[:15], downsample(pan(15), 96)]) * (4 * (T - 0.5).abs() - 0.2).clamp(0, 1)
    assert following_fades(steadily, clip).shots == 2


@pytest.mark.parametrize("light", [1 - 0.55 * T, 0.15 + 0.85 * (T > 0.5)], ids=["dimming", "lights on"])
def test_a_change_of_light_is_no_fade(light):
    assert (find_fades(tracking.track([thumbnails(CLIP * light)])).opacity == 1).all()


@pytest.mark.parametrize("tanh", [False, True])
def test_curves_with_a_guide_or_a_tanh_fade_too(tanh):
    knots = Curves.identity(9).knots
    curves = Curves(3 * knots - 0.5 if tanh else knots.sqrt(), torch.eye(3, 4)[None] * 0.9 + 0.02, tanh)
    fade = Fades(torch.tensor([0.3]), torch.zeros(1, 3))
    assert psnr(slice_curves(CLIP * 0.3, fade.added_to(curves)), slice_curves(CLIP, curves) * 0.3) > (
        38 if tanh else 60
    )


@pytest.mark.parametrize("styled", [False, True])
def test_windows_give_the_curves_of_the_whole_clip(monkeypatch, styled):
    monkeypatch.setattr(steady, "WINDOW_FRAMES", 6)
    monkeypatch.setattr(steady, "KERNELS", (steady.Kernel(2.0, 5),))
    monkeypatch.setattr(steady, "STYLE_KERNELS", (steady.Kernel(1.0, 3), steady.Kernel(3.0, 6, 2)))
    clip = torch.cat([CLIP[:20], downsample(pan(10), 96)])
    predict = functools.partial(steadily, references=[clip[-1:]] * styled)
    runs = list(steady.in_windows(predict, clip.split(4), styled))
    assert len(runs) > 2
    torch.testing.assert_close(Curves.join(runs).knots, predict(clip).knots, atol=LEVEL / 10, rtol=0)


def test_a_stream_finds_the_fades_of_the_whole_clip(monkeypatch):
    monkeypatch.setattr(tracking, "WINDOW", 4)
    monkeypatch.setattr(fades, "LOOKAHEAD", 8)
    clip = torch.cat(
        [downsample(pan(7), 96), CLIP * OPACITIES["in and out"].clamp(min=0.1), CLIP[-1:].repeat(15, 1, 1, 1) / 10]
    )
    whole = find_fades(tracking.track([thumbnails(clip)]))
    pictures, found = zip(*fades.without_fades(clip.split(3)), strict=True)
    assert whole.opacity[-1] < 0.12 and torch.equal(torch.cat(pictures), whole.removed_from(clip))
    assert torch.equal(torch.cat([each.opacity for each in found]), whole.opacity)
