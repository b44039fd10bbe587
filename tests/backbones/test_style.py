"""Style Reference, and what the shipped style model must do with one."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import LEVEL, coordinates, psnr, sample, smooth_sky

import mct_nodes
from mct_nodes import InputError, slice_curves, style_reference
from mct_nodes.backbones import STYLE_BACKBONES
from mct_nodes.ops import colour_stats
from mct_nodes.ops.resize import resize


@pytest.fixture(scope="module")
def model():
    return mct_nodes.load("style")


def square(name):
    return resize(sample(name, 400), 160, 160)


def warm(image):
    return image ** torch.tensor([0.7, 0.95, 1.3]) * 0.9 + 0.05


def meadow():
    """The foliage of the hazy sample, cleared and made lush."""
    leaves = sample("hazy", 800)[:, 330:, :400]
    return (((leaves - leaves.mean((1, 2))) * 2.2) + torch.tensor([0.27, 0.45, 0.14])).clamp(0, 1)


def same(first, second, atol=1e-3):
    torch.testing.assert_close(first, second, atol=atol, rtol=0)


@pytest.mark.parametrize("name", ["portrait", "hazy", "dull"])
def test_a_picture_given_itself_comes_back_unchanged(model, name):
    image = sample(name, 500)
    same(model(image, style=style_reference(image)), image, atol=LEVEL / 4)


def test_that_holds_whatever_the_weights():
    network, image = STYLE_BACKBONES["lite"](size=64).requires_grad_(False), torch.rand(2, 64, 64, 4)
    for parameter in network.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    same(slice_curves(image, network(image, image)), image)


# The portrait's two sides hold very different things, so much of its reference reads as another scene.
@pytest.mark.parametrize(
    ("name", "gain"), [("portrait", 1), *((name, 6) for name in ("hazy", "dull", "pines", "wren", "courtyard"))]
)
def test_a_grade_is_copied_from_another_part_of_the_scene(model, name, gain):
    image = sample(name, 400)
    part, rest = image[:, :, : image.shape[2] * 2 // 3], image[:, :, image.shape[2] // 3 :]
    assert psnr(model(part, style=style_reference(warm(rest))), warm(part)) > psnr(part, warm(part)) + gain


def test_a_meadow_does_not_turn_the_sky_green(model):
    ground = resize(sample("hazy", 800)[:, 330:], 200, 600)
    result = model(torch.cat([smooth_sky(sun=0), ground], 1), style=style_reference(meadow()))
    (red, green, blue), (_, ground_green, ground_blue) = result[0, :300].mean((0, 1)), result[0, 450:].mean((0, 1))
    assert blue > green > red and ground_green > ground_blue + 0.12


def test_a_face_stays_believable_under_a_meadow(model):
    result = model(sample("portrait", 512), style=style_reference(meadow()))
    red, green, blue = result[0, 90:150, 200:250].mean((0, 1))
    assert red > green > blue


def test_a_black_and_white_reference_leaves_no_colour(model):
    result = model(sample("portrait"), style=style_reference(sample("dull").mean(3, keepdim=True)))
    assert (result.amax(3) - result.amin(3)).max() < LEVEL


@pytest.mark.parametrize("name", ["portrait", "hazy", "dull"])
@pytest.mark.parametrize("sun", [0, 1])
def test_a_smooth_sky_gets_no_blotches(model, name, sun):
    result = model(smooth_sky(sun), style=style_reference(sample(name)))[0]
    towards_the_sun = result[160, :360].mean(1)
    assert (towards_the_sun.cummax(0).values - towards_the_sun).max() < 6 * LEVEL
    assert result[::25, :200:25].diff(n=2, dim=1).abs().max() < 2 * LEVEL


@pytest.mark.parametrize("colour", [(0, 0, 0), (0.5, 0.5, 0.5), (1, 1, 1), (0.2, 0.5, 0.8)])
def test_flat_frames_and_references_are_safe(model, colour):
    flat, image = torch.tensor(colour).float().expand(1, 90, 160, 3), sample("portrait")
    same(model(flat, style=style_reference(image)), flat)
    result = model(image, style=style_reference(flat))
    assert result.isfinite().all() and (result - flat[0, 0, 0]).abs().mean() < (image - flat[0, 0, 0]).abs().mean()


def test_only_what_the_mask_selects_counts(model):
    image, look = sample("hazy"), sample("portrait")
    down, across = coordinates(look)
    mask = (down + across < 0.9).float().movedim(2, 0)
    expected = model(image, style=style_reference(look, mask))
    spoiled = torch.where(mask[..., None] > 0, look, torch.rand_like(look))
    same(model(image, style=style_reference(spoiled, 1 - mask[0], invert_mask=True)), expected)
    assert psnr(model(image, style=style_reference(look)), expected) < 40


def test_transparent_pixels_count_in_neither_picture(model):
    def cut_out(name, backing):
        shown = (coordinates(square(name))[1] < 0.6)[None]
        return torch.cat([torch.where(shown, square(name), backing), shown], 3)

    on_black, on_white = (
        model(cut_out("hazy", backing), style=style_reference(cut_out("portrait", backing)))[:, :, :90]
        for backing in (0.0, 1.0)
    )
    assert psnr(on_black, on_white) > 40
    same(model(cut_out("dull", 0.0), style=style_reference(cut_out("dull", 0.0))), cut_out("dull", 0.0))


def test_partial_alpha_changes_no_colour(model):
    image, look = (torch.cat([square(name), torch.rand(1, 160, 160, 1) + 0.01], 3) for name in ("hazy", "dull"))
    result = model(image, style=style_reference(look))
    same(result[..., :3], model(image[..., :3], style=style_reference(look[..., :3])))
    assert torch.equal(result[..., 3], image[..., 3])


def test_an_empty_mask_inverted_means_everywhere(model):
    image, look = sample("hazy"), sample("portrait")
    everywhere = style_reference(look, torch.zeros(1, 64, 64), invert_mask=True)
    same(model(image, style=everywhere), model(image, style=style_reference(look)))


def test_styles_mix_by_weight(pack):
    def knots(style):
        return pack.predict(sample("hazy"), "style", style=style).knots

    (first,), (second,) = (pack.call("MCTStyleReference", image=sample(name)) for name in ("dull", "portrait"))
    for weight in (0, 0.25, 1):
        (mixed,) = pack.call("MCTStyleReference", image=sample("dull"), weight=weight, style=second)
        same(knots(mixed), torch.lerp(knots(second), knots(first), weight))


def test_frame_i_takes_reference_i_and_the_last_repeats(model):
    image, looks = square("hazy"), torch.cat([square("dull"), square("portrait")])
    alone = torch.cat([model(image, style=style_reference(look[None])) for look in looks])
    same(model(image, style=style_reference(looks)), alone)
    same(model(image.repeat(3, 1, 1, 1), style=style_reference(looks)), alone[[0, 1, 1]])
    same(model(image.repeat(2, 1, 1, 1), style=style_reference(looks.repeat(2, 1, 1, 1))), alone)


def test_a_batch_of_unrelated_pictures_equals_the_single_runs(model):
    pictures, style = [square("hazy"), square("portrait")], style_reference(sample("dull"))
    same(model(torch.cat(pictures), style=style), torch.cat([model(picture, style=style) for picture in pictures]))


sides = st.sampled_from([1, 3, 40, 300])
shapes = st.tuples(sides, sides, st.sampled_from([1, 3, 4]))


@given(shapes, shapes, st.booleans(), st.booleans(), st.sampled_from([torch.float16, torch.float32]))
def test_any_picture_and_reference_give_finite_curves(model, shape, look_shape, one_pixel, keep_size, dtype):
    torch.manual_seed(0)
    image, look = (torch.rand(1, *each, dtype=dtype) * 1.3 + 0.01 for each in (shape, look_shape))
    look[0, 0, 0, 0] = torch.nan
    mask = torch.arange(900).view(30, 30) == 77 if one_pixel else None
    assert model.predict(image, keep_size=keep_size, style=style_reference(look, mask)).knots.abs().max() < 50


def test_errors_say_what_to_do(model):
    image = sample("hazy", 64)
    with pytest.raises(InputError, match="style-lite needs a reference: connect Style Reference"):
        model(image)
    with pytest.raises(InputError, match="style_reference"):
        model(image, style=image)
    with pytest.raises(InputError, match="reference mask selects nothing in frame 2"):
        style_reference(image, torch.stack([torch.ones(8, 8), torch.zeros(8, 8)]))
    with pytest.raises(InputError, match="transparent"):
        style_reference(torch.zeros(1, 8, 8, 4))
    with pytest.raises(InputError, match="from 0 to 1"):
        style_reference(image, weight=1.5)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=30))
def test_weighted_quantiles_equal_those_of_repeated_values(counts):
    counts, values = torch.tensor(counts), torch.rand(len(counts), generator=torch.Generator().manual_seed(0))
    expected = values.repeat_interleave(4 * counts).sort().values.view(4, -1).mean(1)
    same(colour_stats.quantiles(values[None], counts[None].float(), 4)[0], expected, atol=1e-5)
