"""Bars have no say in the curves and are not changed. A black ground is not a bar."""

import io

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from support import LAYOUTS, LEVEL, as_pillow, read, sample

import mct_nodes
from mct_nodes import Curves, downsample, style_reference
from mct_nodes.ops.letterbox.geometry import Bars
from mct_nodes.ops.letterbox.runs import find_bars
from mct_nodes.ops.resize import resize
from mct_nodes.ops.slicing import reference, slice_curves
from mct_nodes.utils.tensors import from_float

PICTURE = resize(sample("hazy", 512), 240, 480)
GREY = Curves(torch.full((1, 1, 1, 3, 2, 3), 0.1))


def boxed(image, top=0, bottom=0, left=0, right=0, level=0.0):
    return F.pad(image, (0, 0, left, right, top, bottom), value=level)


def bars_of(image):
    (run,) = find_bars(downsample(image))
    return run.bars


def drawn(draw):
    canvas = Image.new("RGB", (400, 300))
    draw(ImageDraw.Draw(canvas))
    return torch.frombuffer(bytearray(canvas.tobytes()), dtype=torch.uint8).view(1, 300, 400, 3) / 255


def graded(task, image, **options):
    model = mct_nodes.load(task)
    return model(image, style=style_reference(sample("dull") * 0.7 + 0.25) if model.takes_style else None, **options)


@given(
    rows=st.sampled_from([0, 5, 33, 140]),
    columns=st.sampled_from([0, 9, 77, 500]),
    level=st.sampled_from([0, 16 * LEVEL, 1]),
    uneven=st.integers(0, 20),
)
def test_bars_are_found_and_kept_to_the_row(rows, columns, level, uneven):
    depths = rows, rows and rows + uneven, columns, columns
    image = boxed(PICTURE * 0.7 + 0.15, *depths, level=level)
    _, height, width, _ = image.shape
    bars = bars_of(image)
    assert bars == pytest.approx(
        [depth / side for depth, side in zip(depths, (height, height, width, width), strict=True)], abs=1 / 256
    )
    result = slice_curves(image, Curves(GREY.knots, bars=torch.tensor([bars])))
    torch.testing.assert_close(result, boxed(torch.full_like(PICTURE, 0.3), *depths, level=level))


@pytest.mark.parametrize("task", ["dehaze", "retouch", "dusk2day", "style"])
@pytest.mark.parametrize("depths", [(41, 41, 0, 0), (0, 0, 75, 75), (30, 30, 50, 50)])
def test_the_picture_is_graded_as_if_it_had_none(task, depths):
    top, _, left, _ = depths
    black, white = (graded(task, boxed(PICTURE, *depths, level=level)) for level in (0, 1))
    inside = black[:, top : top + 240, left : left + 480]
    assert torch.equal(black, boxed(inside, *depths))
    assert (white - boxed(inside, *depths, level=1)).abs().mean() < LEVEL
    assert (inside - graded(task, PICTURE)).abs().mean() < 2.5 * LEVEL


def test_a_references_bars_have_no_say():
    model, look = mct_nodes.load("style"), sample("dull") * 0.7 + 0.25
    plain, barred = (model(PICTURE, style=style_reference(each)) for each in (look, boxed(look, 40, 40)))
    assert (plain - barred).abs().mean() < 2 * LEVEL


def test_compressed_bars_and_their_subtitles_are_kept():
    image = boxed(resize(PICTURE, 400, 960), 70, 70)
    image[:, -45:-25, 250:700:3] = 1
    file = io.BytesIO()
    as_pillow(image).save(file, "JPEG", quality=80)
    image = read(file)
    result = graded("style", image)
    assert torch.equal(result[:, :70], image[:, :70]) and torch.equal(result[:, -70:], image[:, -70:])
    assert (result - image)[0, [70, -71]].abs().mean((1, 2)).min() > 5 * LEVEL


ROWS = torch.linspace(-1, 1, 240).view(1, -1, 1, 1)
NO_BARS = {
    "disc": drawn(lambda pen: pen.ellipse((100, 50, 300, 250), "orange")),
    "oval from side to side": drawn(lambda pen: pen.ellipse((-5, 60, 405, 240), "orange")),
    "word": drawn(lambda pen: pen.text((200, 150), "THEFT", "white", anchor="mm", font_size=110)),
    "outline": drawn(lambda pen: pen.rectangle((60, 60, 340, 240), None, "white", 8)),
    "two rules": drawn(lambda pen: [pen.rectangle((0, y, 400, y + 6), "white") for y in (80, 214)]),
    "bust on a plinth": drawn(
        lambda pen: [pen.rectangle((0, 200, 400, 260), "grey"), pen.ellipse((150, 40, 250, 200), "tan")]
    ),
    "fade to black above and below": PICTURE * (1 - 1.4 * ROWS.abs()).clamp(min=0),
    "black sky": boxed(PICTURE, 80),
    "black": torch.zeros(1, 64, 64, 3),
}


@pytest.mark.parametrize("name", NO_BARS)
def test_a_black_ground_is_no_bar(name):
    assert bars_of(NO_BARS[name]) == Bars()


def test_a_clip_keeps_its_bars_through_a_fade_and_dark_frames():
    small = resize(PICTURE, 96, 192)
    spot = small * (ROWS[:, :96].mul(2.5).add(1.5).abs() < 0.5)
    frames = [small * gain for gain in (0, 0.004, 0.3, 1, 1, 1)] + [spot, spot, small]
    clip = boxed(torch.cat(frames), 20, 20)
    (run,) = find_bars(clip)
    assert run.bars == pytest.approx((20 / 136, 20 / 136, 0, 0), abs=0.004)
    for mode in ("auto", "locked"):
        result = graded("style", clip, frames=mode)
        assert not result[:, :20].any() and not result[:, -20:].any()


def test_one_frame_that_looks_barred_gives_a_clip_none():
    clip = NO_BARS["disc"].repeat(12, 1, 1, 1)
    clip[5] = boxed(resize(PICTURE, 220, 400), 40, 40)
    assert [run.bars for run in find_bars(clip)] == [Bars()]


@pytest.mark.parametrize("frames", ["auto", "separate"])
@pytest.mark.parametrize("task", ["dehaze", "style"])
def test_pictures_in_a_batch_keep_their_own_bars(task, frames):
    pictures = [
        resize(sample(name), 300 - 2 * rows, 400 - 2 * columns)
        for name, rows, columns in (("hazy", 40, 0), ("pines", 0, 0), ("wren", 0, 60))
    ]
    batch = [boxed(pictures[0], 40, 40), NO_BARS["disc"], pictures[1], boxed(pictures[2], 0, 0, 60, 60)]
    alone = torch.cat([graded(task, picture) for picture in batch])
    torch.testing.assert_close(graded(task, torch.cat(batch), frames=frames), alone, atol=LEVEL / 4, rtol=0)


def test_a_picture_without_the_bars_of_its_curves_is_graded_whole():
    curves = mct_nodes.load("dehaze").predict(boxed(PICTURE, 40, 40))
    torch.testing.assert_close(slice_curves(PICTURE, curves), reference.apply(PICTURE, curves), atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16])
def test_bars_are_kept_in_every_layout(layout, dtype):
    image = from_float(LAYOUTS[layout](boxed(PICTURE, 40, 40)), dtype)
    result = slice_curves(image, Curves(GREY.knots, bars=torch.tensor([bars_of(image)]))).float()
    assert torch.equal(result > 0, boxed(torch.ones_like(PICTURE), 40, 40) > 0)
