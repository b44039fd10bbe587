"""Reads and writes picture files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyvips
import torch
from PIL.PngImagePlugin import PngImageFile
from torch import Tensor

from ..errors import InputError
from ..utils.tensors import CPU, allocate
from .atomic import written_whole
from .icc import PROFILE, first_bands, is_srgb, to_srgb, white_level, with_change

MAX_MEGAPIXELS = 300
_JPEG = {"Q": 95, "subsample_mode": "off"}
_TIFF = {"compression": "deflate"}
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".png": {"compression": 3, "filter": "sub"},
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".webp": {"Q": 95},
    ".avif": {"Q": 90},
}

# The cache would hold on to whole pictures, and answer for a file that has changed since.
pyvips.cache_set_max(0)


@dataclass(frozen=True)
class Photo:
    pixels: Tensor  # [1, height, width, 3 or 4], upright, in sRGB, of 8 or 16 bits
    stored: pyvips.Image  # with the file's metadata, depth and profile. Unless `converted`, its pixels are spent.
    converted: bool  # whether `pixels` had to be converted from that profile


def count_pixels(path: Path) -> int:
    """From its header."""
    with _failing_as(f"{path} cannot be read as a picture"):
        image = _opened(path)
    return int(image.width * image.height)


def read_photo(path: Path) -> Photo:
    with _failing_as(f"{path} cannot be read as a picture"):
        image = _opened(path, access="sequential")
        if (count := _count_pictures(path, image)) > 1:
            raise InputError(f"{path} holds {count} pages or frames. Save each as its own file.")
        if image.format not in ("uchar", "ushort"):  # such files do not say what white is, or if they are linear
            raise InputError(f"{path} holds {image.format} samples. Save it as 8-bit or 16-bit RGB.")
        if image.get_typeof("orientation") and image.get("orientation") > 1:
            image = image.copy_memory().autorot()
        image = first_bands(_as_rgb(image), 4)
        if not image.get_typeof(PROFILE) or is_srgb(image.get(PROFILE)):
            return Photo(_as_pixels(image), image, converted=False)
        image = image.copy_memory()  # it is read again when the result is saved
        return Photo(_as_pixels(to_srgb(image, 16)), image, converted=True)


def write_photo(path: Path, pixels: Tensor, like: Photo | None = None, replace: bool = True) -> None:
    """Saves [1, height, width, channels], with the metadata, depth and profile of `like` where the format can."""
    options = save_options(path)
    with _failing_as(f"{path} cannot be written"), written_whole(path, replace) as partial:
        image = _as_image(pixels)
        if like and like.converted:
            image = with_change(like.stored, _as_image(like.pixels), image)
        if like:
            image = _with_metadata(image, like.stored)
        if options is _JPEG and image.hasalpha():
            image = image.flatten(background=white_level(image))
        image.write_to_target(pyvips.Target.new_to_file(os.fsencode(partial)), path.suffix.lower(), **options)


def save_options(path: Path) -> dict[str, Any]:
    if path.suffix.lower() not in SAVE_OPTIONS:
        raise InputError(f"{path} cannot be written: its name must end in one of {', '.join(SAVE_OPTIONS)}.")
    return SAVE_OPTIONS[path.suffix.lower()]


def _opened(path: Path, **options: int | str) -> pyvips.Image:
    # Through a source, because libvips takes a [...] at the end of a file name for options.
    source = pyvips.Source.new_from_file(os.fsencode(path))
    image = pyvips.Image.new_from_source(source, "", fail_on="error", **options)
    if image.width * image.height > MAX_MEGAPIXELS * 1e6:
        raise InputError(f"{path} is {image.width} x {image.height}; the limit is {MAX_MEGAPIXELS} megapixels.")
    return image


def _count_pictures(path: Path, image: pyvips.Image) -> int:
    """A TIFF's thumbnail and pyramid, which are smaller copies of it, do not count."""
    loader, pages = image.get("vips-loader"), int(image.get_n_pages())
    if loader.startswith("png"):  # libvips sees only the first frame
        with suppress(ValueError, SyntaxError, OSError), PngImageFile(path) as png:
            return int(png.n_frames)

    def is_preview(page: pyvips.Image) -> bool:
        return bool(page.width < image.width and abs(page.height - page.width * image.height / image.width) <= 2)

    if loader.startswith("tiff") and all(is_preview(_opened(path, page=page)) for page in range(1, pages)):
        return 1
    return pages


def _as_pixels(image: pyvips.Image) -> Tensor:
    """Decoded straight into huge pages, which are quicker to fill."""
    dtype = torch.uint8 if image.format == "uchar" else torch.uint16
    pixels = allocate((1, image.height, image.width, image.bands), dtype, CPU)
    image.write(pyvips.Image.new_from_memory(pixels.numpy().data, image.width, image.height, image.bands, image.format))
    return pixels


def _as_image(pixels: Tensor) -> pyvips.Image:
    return pyvips.Image.new_from_array(pixels[0].numpy(), interpretation="srgb")


def _as_rgb(image: pyvips.Image) -> pyvips.Image:
    if image.interpretation in ("srgb", "rgb16"):
        return image
    deep = image.format != "uchar"
    if image.get_typeof(PROFILE) or image.interpretation == "cmyk":
        return to_srgb(image, 16 if deep else 8)
    return image.colourspace("rgb16" if deep else "srgb")


def _with_metadata(image: pyvips.Image, source: pyvips.Image) -> pyvips.Image:
    image = image.copy(interpretation=source.interpretation, xres=source.xres, yres=source.yres)
    for field in source.get_fields():
        if not image.get_typeof(field):
            image.set_type(source.get_typeof(field), field, source.get(field))
    for outdated in ("palette", "bits-per-sample", "jpeg-thumbnail-data", "gainmap-data"):
        image.remove(outdated)
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)  # the copied EXIF block brought the old one back
    return image


@contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    try:
        yield
    except (pyvips.Error, OSError) as error:
        raise InputError(f"{problem}: {' '.join(str(getattr(error, 'detail', '') or error).split())}") from error
