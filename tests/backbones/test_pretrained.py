"""What the shipped models must do to a picture, and what they must not."""

import copy

import pytest
import torch
from support import LEVEL, TASKS, coordinates, psnr, sample, smooth_sky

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


def finished_work():
    """Kinds of picture that are dark, pale, flat or strongly coloured on purpose."""
    photo = sample("portrait")
    down, across = coordinates(photo)
    inside, detail = (down - 0.5) ** 2 + (across - 0.5) ** 2 < 0.1, photo.mean(3, keepdim=True)
    return {
        "blue subject on a dark ground": torch.where(
            inside, (0.3 + 0.7 * detail) * torch.tensor([0.15, 0.4, 0.95]), 0.04 * detail
        ),
        "red subject on black": inside * detail * torch.tensor([0.8, 0.08, 0.05]),
        "cut-out on white": torch.where(inside, photo, 1.0),
        "white logo on black": (inside & ((across * 9).sin() > 0)).float().expand_as(photo),
        "cut-out on pastel paper": torch.where(inside, photo, torch.tensor([0.8, 0.9, 0.72])),
        "two flat colours": torch.where(inside, torch.tensor([1.0, 0.95, 0.9]), torch.tensor([0.85, 0.45, 0.3]))[None],
    }


@pytest.mark.parametrize("kind", finished_work())
def test_retouch_leaves_finished_work_alone(kind):
    picture = finished_work()[kind]
    assert (mct_nodes.load("retouch")(picture) - picture).abs().mean() < 3 * LEVEL


@pytest.mark.parametrize("kind", finished_work())
def test_exposure_leaves_a_designed_ground_alone(kind):
    picture = finished_work()[kind]
    assert (mct_nodes.load("exposure")(picture) - picture)[0, :, :10].abs().mean() < 5 * LEVEL


def test_the_lifted_blacks_of_a_print_are_no_haze():
    printed = 0.06 + 0.94 * sample("portrait")
    assert psnr(mct_nodes.load("dehaze")(printed), printed) > 32


@pytest.mark.parametrize("stops", [-6, -3, 2])
def test_exposure_repairs_without_tinting_or_burning_out_a_face(stops):
    good = sample("portrait")
    wrong = (good * 2 ** (stops / 2.2)).clamp(max=1)
    model = mct_nodes.load("exposure")
    result = model(wrong)
    assert psnr(result, good) > psnr(wrong, good) + 4
    assert (result[0, 45:80, 95:130].amin(-1) > 0.98).float().mean() < 0.02
    grey = model(wrong.mean(3, keepdim=True))
    assert (grey.amax(-1) - grey.amin(-1)).mean() < 4 * LEVEL


@pytest.mark.parametrize("cast", [(0.7, 0.85, 1), (1, 0.85, 0.6), (1, 0.94, 0.76)], ids=["blue", "orange", "yellow"])
def test_white_balance_takes_out_most_of_a_cast(cast):
    def chroma(image):
        return image - image.mean(3, keepdim=True)

    model = mct_nodes.load("whitebalance")
    good = sample("portrait")
    tinted = good * torch.tensor(cast)
    assert chroma(model(tinted) - good).abs().mean() < 0.5 * chroma(tinted - good).abs().mean()


@pytest.mark.parametrize("kind", ["blue subject on a dark ground", "red subject on black", "cut-out on pastel paper"])
def test_white_balance_does_not_grey_a_coloured_subject_or_backdrop(kind):
    picture = finished_work()[kind]
    before, after = (each.amax(3) - each.amin(3) for each in (picture, mct_nodes.load("whitebalance")(picture)))
    assert after.mean() > 0.85 * before.mean()


def test_refined_curves_give_what_two_passes_give():
    refining, image = mct_nodes.load("whitebalance"), sample("portrait") * torch.tensor([1, 0.75, 0.45])
    single = copy.deepcopy(refining)
    single.network.settings["refines"] = False
    once, twice = single(image), single(single(image))
    assert psnr(refining(image), twice) > psnr(once, twice) + 6
