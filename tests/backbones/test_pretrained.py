"""What the shipped models must do to a picture, and what they must not."""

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


def landscape():
    """Blue sky over green trees."""
    return torch.cat([smooth_sky(sun=0)[:, :260, :300], sample("pines", 800)[:, 150:, :300]], 1)


def test_dusk_has_a_warm_horizon_under_a_cooler_sky_and_dim_ground():
    day = landscape()
    dusk = mct_nodes.load("day2dusk")(day)[0]
    warmth = (dusk[..., 0] - dusk[..., 2]).mean(1)
    assert warmth[230] > 0.2 and warmth[230] > warmth[0] + 0.15
    assert dusk[300:].mean() < 0.6 * day[0, 300:].mean()
    assert dusk[:220].diff(dim=0).abs().max() < 3 * LEVEL


def test_day_turns_an_evening_sky_blue_and_lifts_the_ground():
    dusk = mct_nodes.load("day2dusk")(landscape())
    day = mct_nodes.load("dusk2day")(dusk)
    assert (day[0, :240, :, 2] - day[0, :240, :, 0]).min() > 0 and day[0, 300:].mean() > 1.5 * dusk[0, 300:].mean()


def test_autumn_turns_leaves_in_several_shades_and_summer_turns_them_back():
    summer = landscape()
    autumn = mct_nodes.load("summer2autumn")(summer)
    red, green, blue = autumn[0, 300:].unbind(-1)
    hues = torch.atan2(3**0.5 * (green - blue), 2 * red - green - blue).rad2deg()[red - blue > 0.15]
    assert hues.median() < 50 and hues.quantile(0.9) - hues.quantile(0.1) > 15
    assert (autumn - summer)[0, :220].abs().mean() < 3 * LEVEL
    assert psnr(mct_nodes.load("autumn2summer")(autumn), summer) > psnr(autumn, summer) + 6


@pytest.mark.parametrize("task", ["summer2autumn", "autumn2summer"])
def test_a_season_leaves_a_face_among_leaves_alone(task):
    leaves = sample("pines", 800)[:, :, :450]
    photo = mct_nodes.load("summer2autumn")(leaves) if task == "autumn2summer" else leaves.clone()
    photo[:, 130:, 100:340] = sample("portrait", 512)[:, 20:340, 110:350]
    assert (mct_nodes.load(task)(photo) - photo)[:, 200:280, 180:250].abs().mean() < 5 * LEVEL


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
        "two flat colours": torch.where(inside, torch.tensor([1.0, 0.95, 0.9]), torch.tensor([0.85, 0.45, 0.3]))[None],
    }


@pytest.mark.parametrize("kind", finished_work())
def test_retouch_leaves_finished_work_alone(kind):
    picture = finished_work()[kind]
    assert (mct_nodes.load("retouch")(picture) - picture).abs().mean() < 3 * LEVEL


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


@pytest.mark.parametrize("kind", ["blue subject on a dark ground", "red subject on black"])
def test_white_balance_does_not_grey_a_coloured_subject(kind):
    picture = finished_work()[kind]
    before, after = (each.amax(3) - each.amin(3) for each in (picture, mct_nodes.load("whitebalance")(picture)))
    assert after.mean() > 0.85 * before.mean()
