"""What the shipped models must do to a picture, and what they must not."""

import pytest
import torch
from support import LEVEL, TASKS, psnr, sample, smooth_sky

import mct_nodes

each_task = pytest.mark.parametrize("task", TASKS)


@pytest.mark.parametrize("airlight", [(0.85, 0.85, 0.85), (0.65, 0.75, 0.9)])
def test_dehaze_removes_a_veil(airlight):
    clear = sample("portrait")
    hazy = torch.lerp(clear, torch.tensor(airlight), 0.4)
    assert psnr(mct_nodes.load("dehaze")(hazy), clear) > psnr(hazy, clear) + 7


def test_dehaze_clears_the_ground_and_leaves_the_sky():
    clear = sample("portrait", 600)[:, :400].repeat(1, 1, 2, 1)[:, :, :600]
    sky = smooth_sky(sun=0)[:, 200:]
    distance = torch.linspace(0.6, 0.05, 400).view(1, -1, 1, 1)
    photo = torch.cat([sky, torch.lerp(clear, sky[0, -1, 0], distance)], 1)
    result = mct_nodes.load("dehaze")(photo)
    assert psnr(result[:, 200:], clear) > psnr(photo[:, 200:], clear) + 5
    assert (result - photo)[:, :190].abs().mean() < 5 * LEVEL


@pytest.mark.parametrize(
    ("flaw", "gain"),
    [
        pytest.param(lambda photo: photo * 0.2, 10, id="dark"),
        pytest.param(lambda photo: photo * 0.55 + 0.15, 5, id="flat"),
        pytest.param(lambda photo: photo * torch.tensor([0.75, 0.88, 1]), 2, id="blue"),
        pytest.param(lambda photo: photo * torch.tensor([1, 0.88, 0.7]), 2, id="orange"),
    ],
)
def test_retouch_repairs(flaw, gain):
    good = sample("portrait")
    assert psnr(mct_nodes.load("retouch")(flaw(good)), good) > psnr(flaw(good), good) + gain


def test_retouch_does_not_burn_out_a_lit_subject_in_dark_surroundings():
    low_key = sample("portrait") ** 2.5 * 0.75
    assert (mct_nodes.load("retouch")(low_key).amax(-1) > 0.98).float().mean() < 0.01


@each_task
def test_a_good_portrait_is_left_nearly_alone(task):
    assert psnr(mct_nodes.load(task)(sample("portrait")), sample("portrait")) > 27


@each_task
@pytest.mark.parametrize("colour", [(0, 0, 0), (0.1, 0.1, 0.1), (0.5, 0.5, 0.5), (1, 1, 1), (0.2, 0.5, 0.8)])
def test_a_flat_frame_is_left_alone(task, colour):
    frame = torch.tensor(colour).float().expand(1, 90, 160, 3)
    torch.testing.assert_close(mct_nodes.load(task)(frame), frame, atol=1e-4, rtol=0)


@each_task
def test_a_smooth_sky_gets_no_reversals_or_pattern(task):
    result = mct_nodes.load(task)(smooth_sky(sun=0))[0]
    brightness = result.mean(-1)
    assert (brightness.cummax(0).values - brightness).max() < 0.5 * LEVEL
    assert (result.amax(1) - result.amin(1)).max() < 2 * LEVEL


@each_task
def test_a_sun_gets_no_dark_halo(task):
    result = mct_nodes.load(task)(smooth_sky(sun=1))[0].mean(-1)
    towards_the_sun = result[160, :360]
    assert (towards_the_sun.cummax(0).values - towards_the_sun).max() < 3 * LEVEL
