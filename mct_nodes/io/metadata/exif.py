"""Updates an EXIF block for new pixels without moving a byte of the rest.

Maker notes hold offsets that only their makers know, so every library that rewrites the block breaks some of them.
"""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress

from PIL.ExifTags import IFD, Base

ENTRY_LENGTH = 12
SHORT, LONG = 3, 4
FIRST_TRANSPOSED = 5  # orientations from this one on swap width and height
SWAPPED: dict[int, int] = {Base.XResolution: Base.YResolution, Base.YResolution: Base.XResolution}
PLACES = (0x9214, Base.SubjectLocation)  # SubjectArea too: coordinates in the stored pixels
# The thumbnail, and previews in maker notes: start of image, a quantisation table, a scan, and end of image.
EMBEDDED_JPEG = re.compile(rb"\xff\xd8(?=\xff[\xc0\xc4\xdb\xe0-\xfe]).*?\xff\xdb\0.*?\xff\xda\0.*?\xff\xd9", re.DOTALL)


def patched_exif(exif: bytes, width: int, height: int, orientation: int) -> bytes:
    """For pixels of this size that were turned upright from that orientation. Damaged parts stay as they are."""
    block = bytearray(exif)
    for found in reversed(list(EMBEDDED_JPEG.finditer(exif))):
        is_last = not exif[found.end() :].strip(b"\0")
        block[found.start() : found.end()] = b"" if is_last else bytes(len(found[0]))
    order = "<" if exif.startswith(b"II") else ">"
    first: dict[int, int | None] = {Base.Orientation: 1, Base.ImageWidth: width, Base.ImageLength: height}
    second: dict[int, int | None] = {Base.ExifImageWidth: width, Base.ExifImageHeight: height}
    if orientation != 1:
        second |= dict.fromkeys(PLACES)
    with suppress(struct.error, KeyError):
        (at,) = struct.unpack_from(f"{order}I", block, 4)
        entries = _patch_directory(block, order, at, first, SWAPPED if orientation >= FIRST_TRANSPOSED else {})
        (at,) = struct.unpack_from(f"{order}6xI", entries[IFD.Exif])
        _patch_directory(block, order, at, second, {})
    return bytes(block)


def _patch_directory(
    block: bytearray, order: str, at: int, values: Mapping[int, int | None], renamed: Mapping[int, int]
) -> dict[int, bytes]:
    """Sets the tags that it has, or removes them for None, and unlinks the next directory, which is the thumbnail's."""
    (count,) = struct.unpack_from(f"{order}H", block, at)
    entries = []
    for tag, entry in struct.iter_unpack(f"{order}H10s", block[at + 2 : at + 2 + ENTRY_LENGTH * count]):
        if tag not in values:
            entries.append((renamed.get(tag, tag), entry))
        elif (value := values[tag]) is not None:
            layout, kind = ("HIH2x", SHORT) if value <= 0xFFFF else ("HII", LONG)
            entries.append((tag, struct.pack(order + layout, kind, 1, value)))
    if renamed:
        entries.sort()
    table = b"".join(struct.pack(f"{order}H", tag) + entry for tag, entry in entries)
    length = 2 + ENTRY_LENGTH * count + 4
    if at >= 8 and at + length <= len(block):
        block[at : at + length] = (struct.pack(f"{order}H", len(entries)) + table).ljust(length, b"\0")
    return dict(entries)
