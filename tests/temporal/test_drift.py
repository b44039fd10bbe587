"""Fix Clip Drift takes out drift and flicker, and nothing else."""

import pytest
import torch
from support import LEVEL, coordinates, psnr, sample
from videos import along, drifted, pan

from mct_nodes import InputError, downsample, slice_curves
from mct_nodes.temporal import colour_change, fix_clip_drift, tracking
from mct_nodes.temporal.drift import FLICKER
from mct_nodes.temporal.ramps import find_ramps

CLIP = downsample(pan(32, step=6, name="wren"), 96)  # its last frame shows next to nothing of its first
T = along(CLIP)
DOWN, ACROSS = coordinates(CLIP)
LAMP = (-((DOWN - 0.4) ** 2 + (ACROSS + T - 0.7) ** 2) / 0.15).exp()  # it stays in its place in the scene
VIGNETTE = 1 - 0.4 * ((DOWN - 0.5) ** 2 + (ACROSS - 0.5) ** 2)


def fixed(clip, **options):
    return slice_curves(clip, fix_clip_drift(clip, **options).curves)


def worst(clip, wanted):
    return min(psnr(frame + 1e-6, other) for frame, other in zip(clip, wanted, strict=True))


def ramp(start, frames):
    return ((torch.arange(len(CLIP)) - start) / frames).clamp(0, 1).view(-1, 1, 1, 1)


def zoom():
    scene = sample("courtyard", 400)
    return torch.cat([downsample(scene[:, 2 * n : 220 - 2 * n, 3 * n : 330 - 3 * n], 96) for n in range(24)])


def entering():
    clip = CLIP[:1].repeat(24, 1, 1, 1)
    for frame in range(1, 24):
        clip[frame, 20:, : 2 * frame] = sample("portrait", 96)[0, 20:, 60 - 2 * frame : 60]
    return clip


@pytest.mark.parametrize(
    "clip",
    [
        lambda: CLIP,
        lambda: torch.cat([sample("pines", 400)[:, 5 * n : 5 * n + 90, :160] for n in range(24)]),
        lambda: CLIP * VIGNETTE,
        zoom,
        entering,
        lambda: torch.cat([CLIP[:9], downsample(pan(9), 96) * 0.6]),
        lambda: CLIP * ramp(0, 8) * (1 - ramp(23, 8)),
        lambda: CLIP * (1 - T),
        lambda: torch.lerp(CLIP, torch.ones(()), ramp(10, 16)),
        lambda: torch.lerp(CLIP, downsample(pan(32), 96), ramp(8, 12)),
        lambda: CLIP * (0.7 + 0.3 * ramp(12, 1)),
        lambda: CLIP * (0.7 + 0.3 * LAMP * ramp(12, 1)),
        lambda: CLIP * (0.6 + 0.4 * LAMP * ramp(12, 6)),
        lambda: CLIP * (0.5 + 0.5 * (ramp(12, 1) - ramp(13, 1))),
    ],
    ids=[
        *(
            "pan",
            "tilt",
            "vignette",
            "zoom",
            "new subject",
            "cut",
            "fade in and out",
            "slow fade",
            "fade to white",
            "dissolve",
        ),
        *("lights on", "lamp", "slow lamp", "flash"),
    ],
)
def test_what_was_meant_stays(clip):
    assert worst(fixed(clip := clip()), clip) > 40


def test_a_clip_without_drift_comes_back_unchanged():
    noisy = ((CLIP[:1] + 0.01 * torch.randn_like(CLIP)).clamp(0, 1) * 255).round().byte()
    assert torch.equal(fixed(noisy), noisy)
    assert fix_clip_drift(noisy).summary == "32 frames, 1 shot. There is nothing to remove."


@pytest.mark.parametrize("amount", [T, ramp(15, 1), 0.4 * (T * 40).sin()], ids=["drift", "jump", "flicker"])
def test_drift_jumps_and_flicker_go(amount):
    clip = drifted(CLIP, amount)
    assert worst(fixed(clip), CLIP) > max(40, worst(clip, CLIP) + 8)


def test_flicker_only_keeps_the_slow_change():
    slow = drifted(CLIP, T)
    assert worst(fixed(drifted(CLIP, T + 0.4 * (T * 60).sin()), remove=FLICKER), slow) > 40


def test_each_shot_is_held_to_its_own_start_and_the_node_says_so(pack):
    clean = torch.cat([CLIP[:12], downsample(pan(12), 96)])
    clip = drifted(clean, along(clean[:12]).repeat(2, 1, 1, 1))
    out = pack.call("MCTFixClipDrift", image=clip)
    assert worst(pack.library.slice_curves(clip, out["result"][0]), clean) > 38
    assert out["ui"]["text"][0].startswith("24 frames, 2 shots, from frames 0, 12. Removed ")


def test_drift_before_a_fade_goes_and_the_black_stays_black():
    clip, wanted = (each * (1 - ramp(22, 8)) for each in (drifted(CLIP, ramp(0, 20)), CLIP))
    result = fixed(clip)
    assert worst(result[:23], wanted[:23]) > 40 and worst(result, wanted) > worst(clip, wanted) + 4
    assert result[-1].max() < LEVEL / 2


def test_the_ends_are_pinned_to_pictures_of_any_size_and_shape():
    clean = pan(12, name="wren")
    clip, warm = drifted(clean, 1 + along(clean) / 2), torch.tensor([1, 0.95, 0.85])
    before = torch.cat([sample("dull")[:, :144, :192], clean[:1]])
    assert worst(fixed(clip, first=before), clean) > 38
    assert worst(fixed(clip, last=clean[-1:]), clean) > 38
    wider = sample("wren", 400)[:, 20:164, 33 - 32 : 33 + 192 + 32] * warm
    between = clean * torch.lerp(torch.ones(3), warm, along(clean))
    assert worst(fixed(clip, first=clean[:1], last=wider), between) > 38


def test_an_unrelated_picture_is_not_used_and_is_named():
    drift = fix_clip_drift(CLIP[:4], first=sample("portrait"))
    assert not drift.removed.any() and "`first` does not show the same scene" in drift.advice[0]


def test_a_shot_is_followed_across_windows(monkeypatch):
    monkeypatch.setattr(tracking, "WINDOW", 5)
    assert worst(fixed(drifted(CLIP, T)), CLIP) > 40


def test_changes_of_colour_add_up_and_invert():
    gain = torch.zeros(1, 3, colour_change.TERMS).index_fill(2, torch.tensor(1), -0.2).flatten(1)
    assert psnr(slice_curves(CLIP, colour_change.as_curves(gain)), CLIP * torch.tensor(-0.2).exp()) > 70
    change, colours = 0.03 * torch.randn(1, colour_change.SIZE), CLIP[:1] * 0.5 + 0.25
    there = slice_curves(colours, colour_change.as_curves(change))
    assert psnr(slice_curves(there, colour_change.as_curves(-change)), colours) > 45


def test_a_ramp_is_found_without_the_drift_around_it():
    frames = torch.arange(100)
    levels = (1 - 0.8 * ((frames - 40) / 10).clamp(0, 1)).log() - 0.002 * frames
    assert list(find_ramps(levels)) == [(40, 50)] and list(find_ramps(levels.flip(0))) == [(49, 59)]


@pytest.mark.parametrize("seed", range(12))
def test_any_batch_gives_finite_curves_for_each_frame(seed):
    generator = torch.Generator().manual_seed(seed)
    height, width = torch.randint(1, 70, (2,), generator=generator).tolist()
    frames = 1 + seed % 6
    clip = torch.rand(frames if seed % 2 else 1, height, width, (1, 3, 4)[seed % 3], generator=generator)
    clip = (clip * (seed % 4) * torch.rand(frames, 1, 1, 1, generator=generator)).half()
    clip[0, 0, 0] = torch.nan
    with torch.autocast("cpu"):
        curves = fix_clip_drift(clip, clip, clip, FLICKER if seed > 5 else "drift and flicker").curves
    assert len(curves) == frames and curves.knots.isfinite().all()


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match="remove must be"):
        fix_clip_drift(CLIP, remove="all")
