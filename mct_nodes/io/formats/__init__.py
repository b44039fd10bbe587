"""The picture formats: each file here decodes one, lists what else it holds, and encodes it."""

import re
from pathlib import Path

from ...errors import InputError
from .base import Format
from .heif import AVIF, HEIC
from .jpeg import JPEG
from .jxl import JXL
from .png import PNG
from .simple import BMP, NETPBM, OTHER, QOI, TGA
from .tiff import TIFF, refuse_raw
from .webp import WEBP

FORMATS = (JPEG, PNG, TIFF, WEBP, AVIF, HEIC, JXL, BMP, NETPBM, QOI, TGA, OTHER)
WRITTEN = {suffix: format for format in FORMATS for suffix in format.suffixes}
# What a picture becomes in an output folder, if its own format is only read.
SUBSTITUTES = {".mpo": ".jpg"} | dict.fromkeys(
    (".gif", ".bmp", ".dib", ".ppm", ".pgm", ".pbm", ".pnm", ".qoi", ".tga", ".apng", ".jxl"), ".png"
)
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
UNREADABLE_SUFFIXES = (".exr", ".hdr", ".j2k", ".jp2", ".jxr", ".pfm", ".psb", ".psd", ".xcf")
REFUSED = (*RAW_SUFFIXES, *UNREADABLE_SUFFIXES)
SIGNATURE_LENGTH = 64


def check_suffix(path: Path) -> None:
    """Many raws hold a small preview that would be read in their place."""
    if path.suffix.lower() in RAW_SUFFIXES:
        refuse_raw(path)
    if path.suffix.lower() in UNREADABLE_SUFFIXES:
        raise InputError(f"{path} is in a format that cannot be read. Save it as a 16-bit TIFF, a PNG or a JPEG.")


def format_of(path: Path) -> Format:
    """By the file's content, since many are misnamed."""
    check_suffix(path)
    with path.open("rb") as file:
        start = file.read(SIGNATURE_LENGTH)
    return next(format for format in FORMATS if re.match(format.signature, start, re.DOTALL))


def format_for(path: Path) -> Format:
    """The one that a file of this name is written in."""
    if path.suffix.lower() not in WRITTEN:
        raise InputError(f"{path} cannot be written: its name must end in one of {', '.join(WRITTEN)}.")
    return WRITTEN[path.suffix.lower()]
