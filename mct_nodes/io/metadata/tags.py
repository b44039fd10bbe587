"""Reads the few EXIF and XMP tags that decoding needs."""

import struct
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base, Interop

from . import DEFAULT_DPI
from .xmp import xmp_orientation

ADOBE_RGB_INDEX = "R03"  # how a camera marks Adobe RGB without embedding a profile (DCF 2.0)
CENTIMETRES = 3  # a ResolutionUnit
DAMAGED = (SyntaxError, ValueError, TypeError, LookupError, ArithmeticError, OSError, struct.error)  # from Pillow


def exif_tag(exif: bytes, tag: int, directory: int | None = None) -> Any:
    """None if it is absent or damaged."""
    with suppress(*DAMAGED):
        tags = Image.Exif()
        tags.load(exif)
        return (tags.get_ifd(directory) if directory else tags).get(tag)
    return None


def orientation(in_exif: object, xmp: bytes) -> int:
    """From 1 to 8. XMP counts only where EXIF gives none."""
    given = str(xmp_orientation(xmp) if in_exif is None else in_exif).strip()
    return int(given) if given in set("12345678") else 1


def exif_orientation(exif: bytes) -> object:
    return exif_tag(exif, Base.Orientation)


def is_adobe_rgb(exif: bytes) -> bool:
    return ADOBE_RGB_INDEX.encode() in exif and exif_tag(exif, Interop.InteropIndex, IFD.Interop) == ADOBE_RGB_INDEX


def exif_dpi(exif: bytes) -> tuple[float, float]:
    scale = 2.54 if exif_tag(exif, Base.ResolutionUnit) == CENTIMETRES else 1
    with suppress(*DAMAGED):
        x, y = (scale * float(exif_tag(exif, tag)) for tag in (Base.XResolution, Base.YResolution))
        if x > 0 and y > 0:
            return x, y
    return DEFAULT_DPI
