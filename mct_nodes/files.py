"""Finds, reads and writes picture files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyvips
import torch
from torch import Tensor

from .errors import InputError
from .profiles import from_srgb, is_srgb, to_srgb, white_level
from .storage import written_whole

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
# Some of these cannot be read. Listing them gets them named as failures, not skipped as if they were no pictures.
PICTURE_SUFFIXES = (*SAVE_OPTIONS, ".jfif", ".gif", ".ppm", ".bmp", ".heic", ".heif", ".jxl")
PROFILE = "icc-profile-data"

# The cache would hold on to whole pictures, and answer for a file that has changed since.
pyvips.cache_set_max(0)


@dataclass(frozen=True)
class Photo:
    pixels: Tensor  # [1, height, width, 3 or 4], upright, in sRGB; float beyond 0..1 if the file's gamut is wider
    stored: pyvips.Image  # with the file's metadata, depth and profile
    converted: bool  # whether `pixels` had to be converted from that profile


def picture_names(folder: Path) -> list[str]:
    """The relative paths of all pictures below a folder, in order, leaving out hidden files and folders."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        prefix = "".join(part + os.sep for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in files if name[0] != "." and name.lower().endswith(PICTURE_SUFFIXES)]
    return sorted(found, key=lambda name: name.replace(os.sep, "\0"))


def find_pictures(folder: Path) -> list[Path]:
    return [folder / name for name in picture_names(folder)]


def pairing_name(relative: Path | str) -> str:
    """The same for two versions of a picture, whatever their extensions and case."""
    return os.path.splitext(relative)[0].casefold()  # noqa: PTH122


def read_photo(path: Path) -> Photo:
    with _failing_as(f"{path} cannot be read as a picture"):
        # Through a source, because libvips takes a [...] at the end of a file name for options.
        image = pyvips.Image.new_from_source(pyvips.Source.new_from_file(os.fsencode(path)), "", fail_on="error")
        if image.width * image.height > MAX_MEGAPIXELS * 1e6:
            raise InputError(f"{path} is {image.width} x {image.height}; the limit is {MAX_MEGAPIXELS} megapixels.")
        if image.get_n_pages() > 1:
            raise InputError(f"{path} holds {image.get_n_pages()} pages or frames. Save each as its own file.")
        if image.format not in ("uchar", "ushort"):  # such files do not say what white is, or if they are linear
            raise InputError(f"{path} holds {image.format} samples. Save it as 8-bit or 16-bit RGB.")
        image = _as_rgb(image.autorot())[:4]
        converted = bool(image.get_typeof(PROFILE)) and not is_srgb(image.get(PROFILE))
        pixels = to_srgb(image) if converted else image
        return Photo(torch.from_numpy(pixels.numpy())[None], image, converted)


def write_photo(path: Path, pixels: Tensor, like: Photo | None = None) -> None:
    """Saves [1, height, width, channels], with the metadata, depth and profile of `like` where the format can."""
    options = save_options(path)
    with _failing_as(f"{path} cannot be written"), written_whole(path) as partial:
        image = pyvips.Image.new_from_array(pixels[0].numpy(), interpretation="srgb")
        if like:
            image = _with_metadata(from_srgb(image, like.stored) if like.converted else image, like.stored)
        if options is _JPEG and image.hasalpha():
            image = image.flatten(background=white_level(image))
        image.write_to_target(pyvips.Target.new_to_file(os.fsencode(partial)), path.suffix.lower(), **options)


def save_options(path: Path) -> dict[str, Any]:
    if path.suffix.lower() not in SAVE_OPTIONS:
        raise InputError(f"{path} cannot be written: its name must end in one of {', '.join(SAVE_OPTIONS)}.")
    return SAVE_OPTIONS[path.suffix.lower()]


def _as_rgb(image: pyvips.Image) -> pyvips.Image:
    if image.interpretation in ("srgb", "rgb16"):
        return image
    deep = image.format != "uchar"
    if image.get_typeof(PROFILE):
        return image.icc_transform("srgb", embedded=True, depth=16 if deep else 8)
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
