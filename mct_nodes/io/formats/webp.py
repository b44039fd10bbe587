"""WebP. A lossless one stays lossless."""

import io
import os
import struct
from pathlib import Path

import pyvips
from PIL import Image

from ..metadata import EXIF_HEADER, Details, tags
from .base import Decoded, Format, check_single, details_of, open_with_vips

QUALITY = 95
LOSSLESS_EFFORT = {"method": 1, "quality": 25}
HEADER_END = 12
KNOWN_CHUNKS = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP "}


def decode(path: Path) -> Decoded:
    image = open_with_vips(path)
    check_single(path, image.get_n_pages())
    details, chunks = details_of(image), _chunk_kinds(path)
    details.dpi = tags.exif_dpi(details.exif)
    details.lossless = b"VP8L" in chunks
    details.dropped += [f"the WebP chunk {kind.decode('latin-1')}" for kind in sorted(chunks - KNOWN_CHUNKS)]
    details.orientation = tags.orientation(tags.exif_orientation(details.exif), details.xmp)
    return image, details


def _chunk_kinds(path: Path) -> set[bytes]:
    kinds = set()
    with path.open("rb") as file:
        file.seek(HEADER_END)
        while len(head := file.read(8)) == 8 and head[:1].isalnum():
            kind, length = struct.unpack("<4sI", head)
            kinds.add(kind)
            file.seek(length + length % 2, os.SEEK_CUR)
    return kinds


def encode(image: pyvips.Image, details: Details) -> bytes:
    """Through Pillow, which takes the EXIF as it is. libvips would drop the tags that it does not know."""
    options = {"lossless": True, "exact": True, **LOSSLESS_EFFORT} if details.lossless else {"quality": QUALITY}
    exif, encoded = EXIF_HEADER + details.exif if details.exif else b"", io.BytesIO()
    picture = Image.fromarray(image.colourspace("srgb").numpy().reshape(image.height, image.width, image.bands))
    picture.save(encoded, "WEBP", icc_profile=details.profile, exif=exif, xmp=details.xmp, **options)
    return encoded.getvalue()


WEBP = Format(rb"RIFF....WEBP", decode, suffixes=(".webp",), encode=encode)
