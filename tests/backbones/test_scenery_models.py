"""What the shipped models for the time of day and the seasons must do to a picture, and what they must not."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from support import LEVEL, psnr, sample, smooth_sky

import mct_nodes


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


@pytest.mark.parametrize("task", ["day2dusk", "dusk2day", "summer2autumn", "autumn2summer"])
@pytest.mark.parametrize(("ink", "ground"), [("black", "white"), ("orange", "black"), ("white", "green")])
def test_a_logo_has_no_time_of_day_or_season(task, ink, ground):
    canvas = Image.new("RGB", (400, 400), ground)
    ImageDraw.Draw(canvas).text((200, 200), "MCT", ink, anchor="mm", font_size=130, stroke_width=4)
    logo = torch.from_numpy(np.array(canvas))[None] / 255
    assert (mct_nodes.load(task)(logo) - logo).abs().mean() < 5 * LEVEL
