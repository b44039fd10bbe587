"""Each format gives its real picture, in its real colours, or is refused."""

import os
import struct
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
import torch
from files import SUFFIXES, chunk, copied, encoded, gradient, levels_apart, png_with
from PIL import Image
from PIL.ExifTags import IFD, Base, Interop

from mct_nodes import InputError
from mct_nodes.io import icc
from mct_nodes.io.formats import heif, jxl
from mct_nodes.io.images import count_pixels, read_photo, write_photo

pillow_heif.register_heif_opener()

RGB = np.array(gradient())
DEEP = np.random.default_rng(0).integers(0, 65536, (32, 48, 3), np.uint16)
P3 = pyvips.Image.new_from_array(RGB, interpretation="srgb").icc_transform("p3").get(icc.PROFILE)
ANIMATED_JXL = bytes.fromhex(  # two frames of 2 x 2
    "ff0a0810410016149704080800000038004b188b15c249411e4004e88ffe00080840000038004b188b15c249411e4084fe80fe00"
)


def levels(path):
    """As sRGB, from 0 to 255."""
    pixels = read_photo(path).pixels[0].numpy()
    return pixels / (np.iinfo(pixels.dtype).max / 255)


def as_srgb(profile):
    return icc.to_srgb(icc.with_profile(pyvips.Image.new_from_array(RGB, interpretation="srgb"), profile), 8).numpy()


@pytest.mark.parametrize("suffix", [".bmp", ".ppm", ".tga", ".qoi", ".gif", ".heic", ".hif", ".mpo"])
def test_ordinary_formats_are_read(tmp_path, suffix):
    gradient(47, 31).save(path := tmp_path / f"in{suffix}", quality=95)
    assert count_pixels(path) == 47 * 31 and levels_apart(levels(path), gradient(47, 31)) < 3
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"in{suffix} cannot be read"):
        read_photo(path)


@pytest.mark.parametrize(("white", "channels"), [(65535, 3), (1023, 3), (65535, 1)])
def test_deep_netpbm_keeps_its_depth(tmp_path, white, channels):
    samples = DEEP[..., :channels] & white
    (tmp_path / "in.pnm").write_bytes(
        b"P%d\n48 32\n%d\n" % (5 + channels // 3, white) + samples.astype(">u2").tobytes()
    )
    assert np.abs(read_photo(tmp_path / "in.pnm").pixels[0].numpy() - samples / white * 65535).max() <= 0.51


def test_a_bmp_with_a_profile_is_read_in_it(tmp_path):
    rows = RGB[::-1, :, ::-1].tobytes()
    header = struct.pack("<IiiHH40x4s52xII4x", 124, 48, 32, 1, 24, b"DEBM", 124 + len(rows), len(P3))
    (tmp_path / "in.bmp").write_bytes(b"BM" + struct.pack("<I4xI", 0, 138) + header + rows + P3)
    assert levels_apart(levels(tmp_path / "in.bmp"), as_srgb(P3)) < 1


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_heif_is_turned_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    gradient().save(tmp_path / f"in{suffix}", exif=exif.tobytes(), quality=95)
    for result in (suffix, ".jpg"):
        assert levels_apart(levels(copied(tmp_path / f"in{suffix}", result)[0]), np.rot90(RGB, -1)) < 3


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_heif_keeps_ten_bits_and_alpha(tmp_path, suffix):
    samples = np.dstack([RGB, np.full((32, 48), 255, np.uint8)]).astype(np.uint16) * 257
    samples[:, :16, 3] = 0
    write_photo(tmp_path / f"in{suffix}", torch.from_numpy(samples)[None])
    out, lost = copied(tmp_path / f"in{suffix}")
    assert read_photo(out).details.bits == 10 and not lost
    assert levels_apart(levels(out), samples / 257) < 2 and levels(out)[..., 3].max() == 255


@pytest.mark.parametrize("result", [".webp", ".heic", ".avif"])
def test_lossless_stays_lossless(tmp_path, result):
    noise = np.random.default_rng(0).integers(0, 256, (32, 48, 4), np.uint8)
    Image.fromarray(noise).save(tmp_path / "in.webp", lossless=True, exact=True)
    first = copied(tmp_path / "in.webp", result)[0]
    assert np.array_equal(levels(copied(first)[0]), noise)


def test_jpeg_xl_gives_its_depth_profile_and_exif(tmp_path):
    pyjpegxl = pytest.importorskip("pyjpegxl")
    exif = Image.Exif()
    exif[Base.Artist] = "Ada"
    data = pyjpegxl.encode_from_numpy(DEEP, lossless=True, icc=P3, exif=bytes(4) + exif.tobytes()[6:])
    (tmp_path / "in.jxl").write_bytes(data)
    saved = pyvips.Image.new_from_file(str(copied(tmp_path / "in.jxl", ".png")[0]))
    assert np.array_equal(saved.numpy(), DEEP) and saved.get(icc.PROFILE) == P3
    assert saved.get("exif-ifd0-Artist").startswith("Ada")
    (tmp_path / "in.jxl").write_bytes(ANIMATED_JXL)
    with pytest.raises(InputError, match="sequence of frames"):
        read_photo(tmp_path / "in.jxl")


def coded(folder, suffix, primaries, transfer):
    """The gradient's values, tagged with these code points and no profile."""
    path = folder / f"in{suffix}"
    if suffix == ".png":
        path.write_bytes(png_with(chunk(b"cICP", bytes([primaries, transfer, 0, 1]))))
    else:
        before, tag, after = encoded(gradient(), "AVIF" if suffix == ".avif" else "HEIF", quality=98).partition(b"nclx")
        path.write_bytes(before + tag + struct.pack(">HH", primaries, transfer) + after[4:])
    return path


@pytest.mark.parametrize("result", SUFFIXES)
@pytest.mark.parametrize("suffix", [".png", ".avif", ".heic"])
def test_display_p3_by_code_points_looks_the_same_in_every_format(tmp_path, suffix, result):
    source = coded(tmp_path, suffix, 12, 13)
    out, lost = copied(source, result)
    assert levels_apart(as_srgb(read_photo(out).details.profile), as_srgb(P3)) < 0.5 and not lost
    assert levels_apart(levels(source), as_srgb(P3)) < 2.5 < levels_apart(RGB, as_srgb(P3))
    assert levels_apart(levels(out), levels(source)) < 2.5


def srgb_curve(linear):
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear.clip(0, 1) ** (1 / 2.4) - 0.055).clip(0)


def test_linear_bt2020_is_converted_by_the_published_matrix(tmp_path):
    to_bt709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])  # BT.2407
    assert levels_apart(levels(coded(tmp_path, ".png", 9, 8)), srgb_curve(RGB / 255 @ to_bt709.T)) < 0.3


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("gamma", [100000, 45455])
def test_a_png_s_gamma_counts_unless_it_stands_for_srgb(tmp_path, mode, gamma):
    picture = gradient().convert(mode)
    (tmp_path / "in.png").write_bytes(png_with(chunk(b"gAMA", struct.pack(">I", gamma)), picture=picture))
    values = np.array(picture.convert("RGB"))
    assert (
        levels_apart(levels(copied(tmp_path / "in.png")[0]), values if gamma == 45455 else srgb_curve(values / 255))
        < 0.6
    )


def test_a_camera_s_adobe_rgb_is_known_without_a_profile(tmp_path):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {Interop.InteropIndex: "R03"}}
    gradient().save(tmp_path / "in.jpg", exif=exif, quality=100, subsampling=0)
    to_srgb = np.array([[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
    assert levels_apart(levels(tmp_path / "in.jpg"), srgb_curve((RGB / 255) ** 2.2 @ to_srgb.T)) < 1


@pytest.mark.parametrize("suffix", [".png", ".avif", ".heic"])
@pytest.mark.parametrize(
    ("codes", "message"), [((9, 16), "HDR.*PQ"), ((9, 18), "HDR.*HLG"), ((10, 13), "primaries 10")]
)
def test_hdr_and_unknown_colours_are_refused(tmp_path, suffix, codes, message):
    with pytest.raises(InputError, match=message):
        read_photo(coded(tmp_path, suffix, *codes))


def scanner_profile():
    """An input profile with only a table from RGB to XYZ: sRGB's colorants, without its curve."""
    colorants = np.array([[0.4361, 0.2225, 0.0139], [0.3851, 0.7169, 0.0971], [0.1431, 0.0606, 0.7141]])
    table = (np.array(list(np.ndindex(2, 2, 2))) @ colorants * 32768).astype(">u2").tobytes()
    ramps, identity = struct.pack(">6H", *[0, 65535] * 3), (np.eye(3) * 65536).astype(">i4").tobytes()
    lut = b"mft2" + bytes([0, 0, 0, 0, 3, 3, 2, 0]) + identity + struct.pack(">HH", 2, 2) + ramps + table + ramps
    header = struct.pack(">I4xI12s12x4s", 144 + len(lut), 0x02100000, b"scnrRGB XYZ ", b"acsp") + icc.SRGB[40:128]
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(lut)) + lut


def test_a_profile_that_works_one_way_gives_srgb_and_says_so(tmp_path):
    gradient().save(tmp_path / "in.tif", icc_profile=scanner_profile())
    out, lost = copied(tmp_path / "in.tif")
    assert "one way only" in lost and levels_apart(Image.open(out), srgb_curve(RGB / 255)) < 1


def test_a_result_of_another_size_is_saved_in_the_profile(tmp_path):
    gradient().save(tmp_path / "in.png", icc_profile=P3)
    photo = read_photo(tmp_path / "in.png")
    write_photo(tmp_path / "out.png", torch.from_numpy(as_srgb(P3))[None, :20], photo)
    assert levels_apart(levels(tmp_path / "out.png"), as_srgb(P3)[:20]) < 1


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("extras", [(0,), (2,), (0, 2), (2, 0), (0, 0, 0)])
def test_only_an_alpha_channel_is_taken_for_alpha(tmp_path, colours, extras):
    samples = np.random.default_rng(0).integers(0, 256, (8, 8, colours + len(extras)), np.uint8)
    kind = "rgb" if colours == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "in.tif", samples, photometric=kind, extrasamples=extras, planarconfig="contig")
    out, lost = copied(tmp_path / "in.tif")
    kept = ([0, 1, 2] if colours == 3 else [0] * 3) + [colours + at for at, kind in enumerate(extras) if kind]
    assert np.array_equal(levels(out), samples[..., kept]) and ("extra channel" in lost) == (0 in extras)


@pytest.mark.parametrize("options", [{"subifds": 1, "subfiletype": 1}, {"subfiletype": 1}, {}])
def test_a_thumbnail_before_the_picture_is_passed_over(tmp_path, options):
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        file.write(RGB[::4, ::4], metadata=None, **options)
        file.write(RGB, metadata=None)
    assert count_pixels(tmp_path / "in.tif") == 48 * 32 and np.array_equal(levels(tmp_path / "in.tif"), RGB)


@pytest.mark.parametrize(("name", "photometric"), [("in.NEF", "minisblack"), ("renamed.tif", "cfa")])
def test_a_camera_raw_is_refused(tmp_path, name, photometric):
    with tifffile.TiffWriter(tmp_path / name) as file:
        file.write(RGB[::4, ::4], subfiletype=1, subifds=1)
        file.write(DEEP[..., 0], photometric=photometric)
    with pytest.raises(InputError, match="camera raw"):
        read_photo(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="asks /proc")
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".bmp", ".ppm", ".gif"])
@pytest.mark.parametrize("profile", [None, P3], ids=["sRGB", "P3"])
def test_a_photo_keeps_its_file_neither_open_nor_mapped(tmp_path, suffix, profile):
    """Windows could not replace it."""
    gradient().save(path := tmp_path / f"in{suffix}", icc_profile=profile)
    photo = read_photo(path)
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert str(photo.path) not in map(os.path.realpath, Path("/proc/self/fd").iterdir())


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_the_common_formats_need_only_pyvips_and_pillow(tmp_path, monkeypatch, suffix):
    for name in ("pillow_heif", "pyjpegxl"):
        monkeypatch.setitem(sys.modules, name, None)
        assert not hasattr(heif, name) and not hasattr(jxl, name)
    write_photo(tmp_path / f"a{suffix}", torch.from_numpy(RGB)[None])
    assert levels_apart(levels(tmp_path / f"a{suffix}"), RGB) < 3
