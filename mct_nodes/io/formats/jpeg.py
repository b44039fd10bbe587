"""JPEG, with the further pictures and videos that phones put after it."""

import re
import struct
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pyvips

from .. import colour_tags
from ..icc import PROFILE
from ..metadata import EXIF_HEADER, Block, Details, photoshop, tags
from .base import CREDENTIALS, GAIN_MAP, VIDEO, Decoded, Format, check_size, counted, details_of, with_blobs

OPTIONS = {"Q": 95, "subsample_mode": "off"}
START, END = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP11, APP13, APP14, COMMENT, SCAN = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xFE, 0xDA
MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # one that has a length
MAX_SEGMENT = 65533
PADDING = b"\0\xff \r\n"
XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"
PHOTOSHOP_HEADER = b"Photoshop 3.0\0"
MPF_HEADER = b"MPF\0"  # CIPA DC-007, the index of the further pictures
MPF_ENTRIES, MPF_PREVIEW = 0xB002, 1  # a tag, and the class of its entries that are thumbnails
GAIN_MAP_SIGNS = re.compile(rb"hdr-?gain-?map|urn:iso:std:iso:ts:21496", re.IGNORECASE)
# Segments that are not copied, with what to say about it. The empty ones are rewritten, or index or preview others.
NOT_COPIED = {
    (APP0, b"JF"): "",
    (APP1, b"http://ns.adobe.com/xmp/extension/"): "the extended XMP",
    (APP2, b"ICC_PROFILE"): "",
    (APP2, MPF_HEADER): "",
    (APP2, b"FPXR"): "",
    (APP2, b"urn:iso:std:iso:ts:21496"): "",
    (APP11, b"JP"): CREDENTIALS,
    (APP14, b"Adobe"): "",
}


def decode(path: Path) -> Decoded:
    data = path.read_bytes()
    image = pyvips.Image.jpegload_buffer(data, fail_on="error", access="sequential")
    check_size(path, image.width, image.height)
    details, segments, at = details_of(image), defaultdict(list), len(START)
    index_at = None
    while (found := MARKER.search(data, at)) and found[1][0] != SCAN:
        at = found.start(2) + max(2, int.from_bytes(found[2], "big"))
        segments[found[1][0]].append(data[found.end() : at])
        if data.startswith(MPF_HEADER, found.end()):
            index_at = slice(found.end() + len(MPF_HEADER), at)
    _read_segments(segments, details)
    if (end := data.find(END, at)) > 0:
        _read_trailer(data, end + len(END), index_at, details)
    details.orientation = tags.orientation(tags.exif_orientation(details.exif), details.xmp)
    if not details.profile and image.bands == 3 and tags.is_adobe_rgb(details.exif):
        details.profile = colour_tags.adobe_rgb_profile()
    return image, details


def _read_segments(segments: dict[int, list[bytes]], details: Details) -> None:
    resources = b""
    for name, header in (("EXIF", EXIF_HEADER), ("XMP", XMP_HEADER)):
        if len({content for content in segments.get(APP1, ()) if content.startswith(header)}) > 1:
            details.dropped.append(f"a second block of {name}")
    for marker, contents in segments.items():
        copied = []
        for content in contents if marker >= APP0 else ():
            notes = [note for (of, header), note in NOT_COPIED.items() if of == marker and content.startswith(header)]
            if content.startswith(PHOTOSHOP_HEADER):
                resources += content.removeprefix(PHOTOSHOP_HEADER)
            elif notes or content.startswith((EXIF_HEADER, XMP_HEADER)):
                details.dropped += filter(None, notes)
            else:
                copied.append(content)
        name = "the JPEG comment" if marker == COMMENT else f"the maker's data in APP{marker - APP0}"
        if any(START + b"\xff" in content for content in copied):  # a preview, which may span several segments
            details.dropped.append(name)
        else:
            details.blocks += [Block(name, _segment(marker, content)) for content in copied]
    photoshop.read_resources(resources, details)


def _read_trailer(data: bytes, start: int, index_at: slice | None, details: Details) -> None:
    """Names what follows the picture. Previews are left out."""
    pictures, rest = 0, data[start:]
    for kind, picture in _indexed_pictures(data, index_at) if index_at else ():
        rest = rest.replace(picture, b"", 1)
        if GAIN_MAP_SIGNS.search(picture, 0, MAX_SEGMENT):
            details.dropped.append(GAIN_MAP)
        elif kind != MPF_PREVIEW:
            pictures += 1
    if pictures:
        details.other_media.append(counted(pictures, "further picture"))
    if re.search(rb"\0\0\0.ftyp", rest, re.DOTALL):
        details.other_media.append(VIDEO)
    elif rest.strip(PADDING):
        details.dropped.append(f"{counted(len(rest), 'byte')} after the picture")


def _indexed_pictures(data: bytes, index_at: slice) -> list[tuple[int, bytes]]:
    """The class and the bytes of each, but for the first. An index may outlive its pictures."""
    index = data[index_at]
    with suppress(TypeError, struct.error):
        entries = struct.iter_unpack("<3I4x" if index[:1] == b"I" else ">3I4x", tags.exif_tag(index, MPF_ENTRIES))
        found = [(kind >> 16 & 0xFF, data[index_at.start + at :][:size]) for kind, size, at in entries if at]
        return [(kind, picture) for kind, picture in found if picture.startswith(START)]
    return []


def encode(image: pyvips.Image, details: Details) -> bytes:
    density = (min(max(round(value), 1), 0xFFFF) for value in details.dpi)
    segments = [_segment(APP0, b"JFIF\0" + struct.pack(">3B2H2x", 1, 1, 1, *density))]
    for name, header, content in (("EXIF", EXIF_HEADER, details.exif), ("XMP", XMP_HEADER, details.xmp)):
        if len(header + content) > MAX_SEGMENT:
            details.dropped.append(f"the {name}, which is too long for a JPEG")
        elif content:
            segments.append(_segment(APP1, header + content))
    resources, step = photoshop.packed_resources(details), MAX_SEGMENT - len(PHOTOSHOP_HEADER)
    segments += [_segment(APP13, PHOTOSHOP_HEADER + resources[at : at + step]) for at in range(0, len(resources), step)]
    encoded = with_blobs(image, {PROFILE: details.profile}).jpegsave_buffer(keep="icc", **OPTIONS)
    return b"".join([START, *segments, *(block.data for block in details.blocks), memoryview(encoded)[len(START) :]])


def _segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


JPEG = Format(
    rb"\xff\xd8\xff",
    decode,
    suffixes=(".jpg", ".jpeg", ".jpe", ".jfif"),
    encode=encode,
    holds_alpha=False,
    holds_iptc=True,
    exif_limit=MAX_SEGMENT - len(EXIF_HEADER),
    holds_dpi=True,
)
