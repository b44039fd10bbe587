"""A file as people really save it gives the same picture as a clean one."""

from functools import partial

import numpy as np
import pytest
import pyvips
import torch
from PIL import Image, ImageCms, ImageOps
from support import as_pillow, psnr, read, sample

import mct_nodes
from mct_nodes import InputError
from mct_nodes.cli import main
from mct_nodes.io.icc import PROFILE
from mct_nodes.io.images import read_photo

ORIENTATION, ARTIST = 0x0112, 0x013B


@pytest.fixture
def picture():
    return as_pillow(sample("hazy", 160))


@pytest.fixture
def expected():
    return mct_nodes.load("dehaze")(sample("hazy", 160))


def dehazed(path, suffix=None, *options):
    out = path.with_name(f"out{suffix or path.suffix}")
    assert main(["dehaze", str(path), "-o", str(out), *options]) == 0
    return out


def vips(picture):
    return pyvips.Image.new_from_array(np.array(picture), interpretation="srgb")


def as_displayed(path):
    image = pyvips.Image.new_from_file(str(path)).icc_transform("srgb", embedded=True, depth=8)
    return torch.from_numpy(image[:3].numpy())[None] / 255


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_rotation_is_applied_once_and_metadata_kept(tmp_path, picture, expected, suffix):
    exif = Image.Exif()
    exif[ORIENTATION], exif[ARTIST] = 6, "Ada"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = tmp_path / f"in{suffix}"
    picture.rotate(90, expand=True).save(
        path, exif=exif, icc_profile=profile, quality=100, subsampling=0, lossless=True
    )
    out = dehazed(path)
    assert psnr(read(out), expected) > 32
    with Image.open(out) as saved:
        assert saved.getexif().get(ORIENTATION, 1) == 1 and saved.getexif()[ARTIST] == "Ada"
        assert saved.info["icc_profile"] == profile


def test_resolution_is_kept(tmp_path, picture):
    picture.save(tmp_path / "in.jpg", dpi=(300, 300))
    with Image.open(dehazed(tmp_path / "in.jpg")) as saved:
        assert saved.info["dpi"] == pytest.approx((300, 300), abs=0.1)


@pytest.mark.parametrize("depth", [8, 16])
def test_a_wide_gamut_file_looks_the_same_and_keeps_its_profile(tmp_path, picture, expected, depth):
    wide = vips(picture).icc_transform("p3", input_profile="srgb", depth=depth)
    wide.write_to_file(str(tmp_path / "in.png"))
    out = dehazed(tmp_path / "in.png")
    assert psnr(as_displayed(out), expected) > 42
    saved = pyvips.Image.new_from_file(str(out))
    assert saved.get(PROFILE) == wide.get(PROFILE) and saved.format == wide.format


def test_colours_beyond_srgb_are_not_clipped(tmp_path, picture):
    colours = np.array([[[0, 255, 0, 9], [255, 0, 0, 255], [0, 200, 255, 128], [255, 255, 255, 0]]], np.uint8)
    vivid = vips(colours).copy()
    vivid.set_type(pyvips.GValue.blob_type, PROFILE, vips(picture).icc_transform("p3").get(PROFILE))
    vivid.write_to_file(str(tmp_path / "in.png"))
    with Image.open(dehazed(tmp_path / "in.png", None, "--strength", "0")) as saved:
        assert np.array_equal(saved, colours)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize("keep", ["all", "none"])
def test_cmyk_becomes_rgb(tmp_path, picture, expected, suffix, keep):
    path = tmp_path / f"in{suffix}"
    vips(picture).icc_transform("cmyk", input_profile="srgb").write_to_file(str(path), Q=100, keep=keep)
    assert psnr(read(dehazed(path, ".png")), expected) > 24


def test_the_black_of_a_cmyk_file_is_black(tmp_path):
    vips(np.zeros((8, 8, 3), np.uint8)).icc_transform("cmyk", input_profile="srgb").tiffsave(tmp_path / "in.tif")
    assert read_photo(tmp_path / "in.tif").pixels.max() < 8


@pytest.mark.parametrize("mode", ["P", "L", "LA", "1", "RGBA"])
def test_palette_grey_and_alpha(tmp_path, picture, mode):
    stored = picture.convert(mode)
    if "A" in mode:
        stored.putalpha(Image.linear_gradient("L").resize(stored.size))
    stored.save(tmp_path / "in.png")
    out = dehazed(tmp_path / "in.png")
    assert psnr(read(out), mct_nodes.load("dehaze")(read(tmp_path / "in.png"))) > 55
    with Image.open(out) as saved:
        assert np.array_equal(*(image.convert("RGBA").getchannel("A") for image in (saved, stored)))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("bands", "kind"), [(1, "grey16"), (3, "rgb16"), (4, "rgb16")])
def test_sixteen_bits_survive(tmp_path, suffix, bands, kind):
    samples = np.random.default_rng(0).integers(0, 65536, (20, 30, bands), np.uint16)
    path = tmp_path / f"in{suffix}"
    pyvips.Image.new_from_array(samples, interpretation=kind).write_to_file(str(path))
    saved = pyvips.Image.new_from_file(str(dehazed(path, None, "--strength", "0"))).numpy()
    assert np.array_equal(saved[..., :bands], samples)


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif"])
def test_sixteen_bits_are_scaled_for_formats_with_fewer(tmp_path, picture, expected, suffix):
    vips(picture).colourspace("rgb16").write_to_file(str(tmp_path / "in.png"))
    assert psnr(read(dehazed(tmp_path / "in.png", suffix)), expected) > 32


def test_a_format_without_alpha_shows_white_behind_the_picture(tmp_path, picture):
    picture.putalpha(0)
    picture.save(tmp_path / "in.png")
    assert read(dehazed(tmp_path / "in.png", ".jpg")).min() == 1


@pytest.mark.parametrize("name", ["in.gif", "in.png", "in.webp", "in.tif"])
def test_several_pictures_in_a_file_are_refused_not_cut_to_one(tmp_path, picture, name):
    picture.save(tmp_path / name, save_all=True, append_images=[picture.rotate(180)])
    with pytest.raises(InputError, match="2 pages or frames"):
        read_photo(tmp_path / name)


def saved_with_a_thumbnail(picture, path, **options):
    picture.save(path, save_all=True, append_images=[picture.reduce(4)], **options)


def saved_with_a_clip_after_it(picture, path):
    picture.save(path, quality=100, subsampling=0)
    path.write_bytes(path.read_bytes() + b"ftypmp42" * 999)


AS_SAVED = {
    "thumbnail.tif": saved_with_a_thumbnail,
    "pyramid.tif": lambda picture, path: vips(picture).tiffsave(path, pyramid=True, tile_width=32, tile_height=32),
    "phone.jpg": partial(saved_with_a_thumbnail, format="MPO", quality=100, subsampling=0),
    "motion.jpg": saved_with_a_clip_after_it,
    "progressive.jpe": lambda picture, path: picture.save(path, progressive=True, quality=100, subsampling=0),
    "really-a-png.jpg": lambda picture, path: picture.save(path, "PNG"),
    "interlaced.png": lambda picture, path: vips(picture).pngsave(path, interlace=True),
    "damaged-profile.png": lambda picture, path: picture.save(path, icc_profile=b"damaged" * 30),
    "damaged-exif.png": lambda picture, path: picture.save(path, exif=b"Exif\0\0MM\0*\xff\xff\xff\xff"),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_what_cameras_scanners_and_editors_add_changes_nothing(tmp_path, picture, expected, name):
    AS_SAVED[name](picture, tmp_path / name)
    assert main(["dehaze", str(tmp_path), "-o", str(tmp_path / "out")]) == 0
    (result,) = (tmp_path / "out").iterdir()
    assert psnr(read(result), expected) > 36


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_each_orientation_is_read_as_pillow_shows_it(tmp_path, picture, orientation, suffix):
    exif = picture.getexif()
    exif[ORIENTATION] = orientation
    picture.save(path := tmp_path / f"in{suffix}", exif=exif)
    assert np.array_equal(read_photo(path).pixels[0], ImageOps.exif_transpose(picture))


def test_float_samples_are_refused_not_guessed_at(tmp_path, picture):
    picture.convert("F").save(tmp_path / "in.tif")
    with pytest.raises(InputError, match="float samples"):
        read_photo(tmp_path / "in.tif")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95])
def test_a_file_cut_short_is_named_and_never_half_read(tmp_path, picture, suffix, orientation, share):
    exif = picture.getexif()
    exif[ORIENTATION] = orientation
    picture.save(path := tmp_path / f"cut{suffix}", exif=exif)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix} cannot be read"):
        read_photo(path)
