"""What the formats have in common: the description of a file, and decoding through libvips."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyvips

from ...errors import InputError
from ..icc import PROFILE
from ..metadata import DEFAULT_DPI, EXIF_HEADER, Details

MAX_MEGAPIXELS = 300
MM_PER_INCH = 25.4
XMP = "xmp-data"
GAIN_MAP = "the HDR gain map"
CREDENTIALS = "the content credentials"  # C2PA, whose signature covers the old pixels
VIDEO = "the motion photo's video"

# The cache would hold on to whole pictures, and answer for a file that has changed since.
pyvips.cache_set_max(0)


Decoded = tuple[pyvips.Image, Details]


def vips_size(path: Path) -> tuple[int, int]:
    image = open_with_vips(path)
    return image.width, image.height


@dataclass(frozen=True)
class Format:
    signature: bytes  # a regular expression for the start of the file
    decode: Callable[[Path], Decoded]
    size: Callable[[Path], tuple[int, int]] = vips_size  # width and height, without decoding
    suffixes: tuple[str, ...] = ()  # those that it is written for
    encode: Callable[[pyvips.Image, Details], bytes] | None = None  # may add to `dropped`
    bits: int = 8  # the most that it is written with
    holds_alpha: bool = True
    holds_iptc: bool = False  # and Photoshop's resources
    exif_limit: float = math.inf  # in bytes
    holds_dpi: bool = False  # outside EXIF


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise InputError(f"{path} is {width} x {height}; the limit is {MAX_MEGAPIXELS} megapixels.")


def check_single(path: Path, count: int) -> None:
    if count > 1:
        raise InputError(f"{path} holds {count} pages or frames. Save each as its own file.")


def refuse_animation(path: Path) -> NoReturn:
    raise InputError(f"{path} holds a sequence of frames. Save each as its own file.")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def open_with_vips(path: Path, **options: int) -> pyvips.Image:
    # Through a source, because libvips takes a [...] at the end of a file name for options.
    source = pyvips.Source.new_from_file(os.fsencode(path))
    image = pyvips.Image.new_from_source(source, "", fail_on="error", access="sequential", **options)
    check_size(path, image.width, image.height)
    return image


def details_of(image: pyvips.Image) -> Details:
    """What libvips found."""
    # Without a resolution in the file, libvips gives one pixel for each millimetre.
    dpi = DEFAULT_DPI if image.xres in (0, 1) else (image.xres * MM_PER_INCH, image.yres * MM_PER_INCH)
    return Details(
        profile=blob(image, PROFILE),
        exif=blob(image, "exif-data").removeprefix(EXIF_HEADER),
        xmp=blob(image, XMP),
        dpi=dpi,
        bits=8 if image.format == "uchar" else 16,
    )


def blob(image: pyvips.Image, name: str) -> bytes:
    return bytes(image.get(name)) if image.get_typeof(name) else b""


def with_blobs(image: pyvips.Image, blobs: dict[str, bytes]) -> pyvips.Image:
    """A copy with those that are not empty, and without the others."""
    image = image.copy()
    for name, data in blobs.items():
        if data:
            image.set_type(pyvips.GValue.blob_type, name, data)
        else:
            image.remove(name)
    return image


def from_array(samples: np.ndarray[Any, Any]) -> pyvips.Image:
    """From [height, width] or [height, width, 1 to 4], of uint8 or uint16."""
    grey, deep = samples.ndim == 2 or samples.shape[2] < 3, samples.dtype != np.uint8
    interpretation = ("grey16" if deep else "b-w") if grey else ("rgb16" if deep else "srgb")
    return pyvips.Image.new_from_array(samples, interpretation=interpretation)
