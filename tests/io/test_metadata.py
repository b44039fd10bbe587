"""Metadata reaches the output, describes the new pixels, or is named."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from files import SUFFIXES, chunk, copied, encoded, gradient, levels_apart, png_with, segment, xmp_packet
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, IptcImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from mct_nodes import InputError
from mct_nodes.io.images import read_photo, write_photo
from mct_nodes.io.metadata import ifd
from mct_nodes.io.metadata.exif import patched_exif

pillow_heif.register_heif_opener()

WORKFLOW = '{"text": "café (masterpiece:1.2) 猫"}'.encode()
PRIVATE_TAG = 0xC7FF
VIDEO = b"\0\0\0\x18ftypmp42" + bytes(range(256))


def camera_exif(endian=">"):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({Base.Make: "Canon", Base.Artist: "Zoë".encode(), PRIVATE_TAG: "kept"})
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2020:01:02 03:04:05", Base.ExposureTime: 0.008}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48.0, 51.0, 29.5)}
    return exif


def tags_of(path):
    with Image.open(path) as picture:
        exif = picture.getexif()
        first = [exif.get(tag) for tag in (Base.Make, Base.Artist, PRIVATE_TAG)]
        return first, dict(exif.get_ifd(IFD.Exif)), dict(exif.get_ifd(IFD.GPSInfo))


def resource(number, content):
    return b"8BIM" + struct.pack(">HHI", number, 0, len(content)) + content + bytes(len(content) % 2)


@pytest.mark.parametrize("result", SUFFIXES)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exif_and_xmp_pass_between_all_formats(tmp_path, suffix, result):
    xmp, source = xmp_packet(elements="<dc:source>Été</dc:source>"), tmp_path / f"in{suffix}"
    exif = camera_exif("<" if suffix == ".jpg" else ">")
    if suffix == ".tif":
        exif[Base.XMLPacket] = xmp
    if suffix == ".png":
        source.write_bytes(
            png_with(chunk(b"eXIf", exif.tobytes()[6:]), chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp))
        )
    else:
        gradient().save(source, exif=exif.tobytes(), xmp=xmp, quality=None if suffix == ".tif" else 95)
    out, lost = copied(source, result)
    assert tags_of(out) == tags_of(source) and tags_of(out)[0][2] == "kept" and tags_of(out)[2]
    assert xmp in out.read_bytes() and not lost
    assert levels_apart(read_photo(out).pixels[0], gradient()) < 3


def test_exif_is_read_from_a_big_tiff(tmp_path):
    tifffile.imwrite(
        tmp_path / "in.tif", np.array(gradient()), bigtiff=True, byteorder=">", extratags=[(Base.Make, "s", 0, "Canon")]
    )
    assert tags_of(copied(tmp_path / "in.tif", ".jpg")[0])[0][0] == "Canon"


@pytest.mark.parametrize("result", SUFFIXES)
def test_a_maker_note_keeps_its_offset(tmp_path, result):
    exif = camera_exif("<")
    exif[IFD.Exif] = {Base.MakerNote: b"offsets from the TIFF header"}
    block = exif.tobytes()[6:]
    gradient().save(tmp_path / "in.jpg", exif=b"Exif\0\0" + block)
    out, lost = copied(tmp_path / "in.jpg", result)
    data = out.read_bytes()
    assert data.startswith(b"II*\0", data.index(b"offsets from") - block.index(b"offsets from")) and not lost


@pytest.mark.parametrize("result", SUFFIXES)
def test_resolution_is_kept_and_turned_with_the_picture(tmp_path, result):
    gradient().save(tmp_path / "in.png", dpi=(300, 150), exif=oriented(6))
    assert read_photo(copied(tmp_path / "in.png", result)[0]).details.dpi == pytest.approx((150, 300), abs=0.1)


def oriented(orientation):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    return exif


PNG_TEXT = [
    chunk(b"tEXt", b"workflow\0" + WORKFLOW * 5000),
    chunk(b"tEXt", "Légende\0plage à l'été".encode("latin-1")),
    chunk(b"iTXt", b"parameters\0\0\0fr\0\0" + WORKFLOW),
    chunk(b"zTXt", b"Description\0\0" + zlib.compress(b"long")),
    chunk(b"miNe", b"a private chunk"),
    *(chunk(b"tEXt", b"repeated\0%d" % number) for number in range(60)),
]


@pytest.mark.parametrize("after_the_pixels", [False, True])
def test_png_text_is_copied_byte_for_byte(tmp_path, after_the_pixels):
    text = b"".join(PNG_TEXT)
    (tmp_path / "in.png").write_bytes(png_with(last=text) if after_the_pixels else png_with(text))
    out, lost = copied(tmp_path / "in.png")
    assert text in out.read_bytes().partition(b"IDAT")[0] and not lost
    assert all(name in copied(tmp_path / "in.png", ".jpg")[1] for name in ('"workflow"', '"Légende"', "miNe"))


def test_comfyui_s_own_chunk_stays_after_the_pixels_where_libpng_bears_it(tmp_path):
    (tmp_path / "in.png").write_bytes(png_with(last=chunk(b"comf", b"prompt\0{}")))
    out, _ = copied(tmp_path / "in.png")
    assert chunk(b"comf", b"prompt\0{}") in out.read_bytes() and np.array_equal(read_photo(out).pixels[0], gradient())


def test_a_long_workflow_in_a_webp_is_kept_or_named(tmp_path):
    exif = camera_exif()
    exif[Base.Model] = b"workflow:" + WORKFLOW * 5000
    gradient().save(tmp_path / "in.webp", exif=exif)
    for suffix in (".webp", ".avif", ".png", ".tif"):
        assert exif[Base.Model] in copied(tmp_path / "in.webp", suffix)[0].read_bytes()
    out, lost = copied(tmp_path / "in.webp", ".jpg")
    assert lost == "the EXIF tag Model, which is too long" and tags_of(out) == tags_of(tmp_path / "in.webp")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("xmp", [xmp_packet('t:Orientation="6"'), xmp_packet("", "<t:Orientation>6</t:Orientation>")])
@pytest.mark.parametrize(("in_exif", "applied"), [(None, 6), (6, 6), (3, 3), (1, 1)])
def test_an_orientation_in_xmp_counts_once_and_only_without_one_in_exif(tmp_path, suffix, xmp, in_exif, applied):
    exif, source = oriented(in_exif) if in_exif else camera_exif(), tmp_path / f"in{suffix}"
    if suffix == ".tif":
        exif[Base.XMLPacket] = xmp
    if suffix == ".png":
        text = chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(xmp))
        source.write_bytes(png_with(last=chunk(b"eXIf", exif.tobytes()[6:]) + text))
    else:
        gradient().save(source, exif=exif.tobytes(), xmp=xmp)
    upright = gradient()
    upright.getexif()[Base.Orientation] = applied
    result = read_photo(copied(source)[0])
    assert levels_apart(result.pixels[0], ImageOps.exif_transpose(upright)) < 3 and result.details.orientation == 1
    assert b'Orientation="1"' in result.details.xmp or b"Orientation>1<" in result.details.xmp


def test_exif_as_hexadecimal_png_text_is_applied_and_not_copied(tmp_path):
    block = oriented(6).tobytes()
    text = f"Raw profile type exif\0\nexif\n{len(block):8}\n{block.hex()}\n".encode()
    (tmp_path / "in.png").write_bytes(png_with(chunk(b"tEXt", text)))
    with Image.open(copied(tmp_path / "in.png")[0]) as saved:
        assert saved.size == (32, 48) and saved.getexif()[Base.Orientation] == 1 and not saved.text


@pytest.mark.parametrize("result", [".jpg", ".tif"])
def test_no_thumbnail_survives_and_iptc_and_paths_do(tmp_path, result):
    thumbnail, caption = encoded(gradient(8, 8), "JPEG"), b"\x1c\2\x78\0\5Dunes"
    # One directory with Orientation, then the thumbnail's with its offset and length.
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, Base.Orientation, 3, 1, 1, 26)
    exif += struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 56, 514, 4, 1, len(thumbnail), 0) + thumbnail
    resources = resource(1036, bytes(28) + thumbnail) + resource(1028, caption) + resource(2000, b"clipping path")
    extra = segment(0xED, b"Photoshop 3.0\0" + resources) + segment(0xE0, b"JFXX\0\x10" + thumbnail)
    xmp = xmp_packet(elements="<xmp:Thumbnails>old</xmp:Thumbnails><dc:source>kept</dc:source>")
    gradient().save(tmp_path / "in.jpg", exif=exif, xmp=xmp, extra=extra)
    out, lost = copied(tmp_path / "in.jpg", result)
    data = out.read_bytes()
    assert thumbnail[-60:] not in data and b"Thumbnails" not in data and not lost
    assert b"<dc:source>kept" in data and resource(2000, b"clipping path") in data
    with Image.open(out) as saved:
        assert IptcImagePlugin.getiptcinfo(saved)[2, 120] == b"Dunes" and not saved.getexif().get_ifd(IFD.IFD1)
    assert read_photo(out).details.iptc == caption
    assert copied(tmp_path / "in.jpg", ".webp")[1] == "Photoshop's paths; the IPTC records"


def test_sizes_and_coordinates_follow_a_turn(tmp_path):
    exif = oriented(6)
    exif[IFD.Exif] = {Base.ExifImageWidth: 48, Base.ExifImageHeight: 32, Base.SubjectLocation: (40, 2), Base.Flash: 1}
    gradient().save(tmp_path / "in.jpg", exif=exif, xmp=xmp_packet('t:ImageWidth="48"', "<mwg-rs:Regions/>"))
    out, lost = copied(tmp_path / "in.jpg")
    assert tags_of(out)[1] == {Base.ExifImageWidth: 32, Base.ExifImageHeight: 48, Base.Flash: 1}
    assert b't:ImageWidth="32"' in out.read_bytes() and b"Regions" not in out.read_bytes() and "regions" in lost


@pytest.mark.parametrize("suffix", [".jpg", ".heic"])
@pytest.mark.parametrize("claim", ['Camera:MicroVideo="1"', 'Camera:MotionPhoto="1"', ""])
def test_a_motion_photo_says_that_its_video_is_left_out_and_is_never_replaced(tmp_path, suffix, claim):
    gradient().save(source := tmp_path / f"in{suffix}", xmp=xmp_packet(claim, "<Container:Directory/>"))
    tail = VIDEO if suffix == ".jpg" else struct.pack(">I4s", 8 + len(VIDEO), b"mpvd") + VIDEO
    source.write_bytes(whole := source.read_bytes() + tail)
    out, lost = copied(source)
    assert lost == "the motion photo's video"
    assert b"Camera:M" not in out.read_bytes() and b"Directory" not in out.read_bytes()
    photo = read_photo(source)
    with pytest.raises(InputError, match="video would be lost"):
        write_photo(source, photo.pixels, photo)
    assert source.read_bytes() == whole


def with_second_picture(**options):
    second = gradient(24, 16)
    second.encoderinfo = options
    return encoded(gradient(), "MPO", save_all=True, append_images=[second])


NAMED = {
    "1 further picture": with_second_picture,
    "the HDR gain map": lambda: with_second_picture(xmp=b"http://ns.adobe.com/hdr-gain-map/1.0/"),
    "4 bytes after the picture": lambda: encoded(gradient(), "JPEG", progressive=True) + b"SEFT",
    "the content credentials": lambda: png_with(chunk(b"caBX", b"signed")),
    "the extended XMP": lambda: encoded(gradient(), "JPEG", extra=segment(0xE1, b"http://ns.adobe.com/xmp/extension/")),
    "a second block of EXIF": lambda: encoded(
        gradient(), "JPEG", exif=camera_exif(), extra=segment(0xE1, oriented(1).tobytes())
    ),
    "the transparency, which became white": lambda: encoded(Image.new("RGBA", (4, 4)), "PNG"),
    "the depth of 16 bits": lambda: encoded(Image.new("I;16", (4, 4)), "PNG"),
    "the CMYK inks, which became sRGB": lambda: encoded(gradient().convert("CMYK"), "JPEG"),
    "the ICC profile, which cannot be read": lambda: encoded(gradient(), "JPEG", icc_profile=b"damaged" * 30),
    "": lambda: encoded(gradient(), "JPEG") + bytes(99),
}


@pytest.mark.parametrize("expected", NAMED)
def test_what_a_jpeg_will_lack_is_named(tmp_path, expected):
    (tmp_path / "in").write_bytes(NAMED[expected]())
    assert copied(tmp_path / "in", ".jpg")[1] == expected


def test_a_jpeg_keeps_its_comment_and_unknown_segments(tmp_path):
    extra = segment(0xFE, "été".encode("latin-1")) + segment(0xE6, b"GoPro\0data")
    gradient().save(tmp_path / "in.jpg", extra=extra)
    assert extra in copied(tmp_path / "in.jpg")[0].read_bytes()
    assert copied(tmp_path / "in.jpg", ".png")[1] == "the JPEG comment; the maker's data in APP6"


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from("<>"), st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=4), st.integers(0, 400)
)
def test_damaged_exif_never_stops_a_picture(endian, damage, length):
    block = bytearray(camera_exif(endian).tobytes()[6:])
    for at, value in damage.items():
        block[at] = value
    patched = patched_exif(bytes(block[:length]), 48, 32, 6)
    assert len(patched) == len(block[:length])
    tiff = ifd.tiff_with_tags(encoded(gradient(), "TIFF"), patched, {}, [])
    assert np.array_equal(tifffile.imread(io.BytesIO(tiff), key=0), gradient())
