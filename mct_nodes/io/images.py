"""Reads and writes picture files."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyvips
import torch
from torch import Tensor

from ..errors import InputError
from ..utils.batching import is_out_of_memory
from ..utils.memory import allocate
from ..utils.tensors import CPU
from . import icc
from .atomic import written_whole
from .colour_tags import check_not_hdr
from .formats import format_for, format_of
from .formats.base import MM_PER_INCH, Format, blob, check_size, from_array
from .metadata import DEFAULT_DPI, Details, ifd, photoshop
from .metadata.exif import FIRST_TRANSPOSED, patched_exif
from .metadata.tags import exif_dpi
from .metadata.xmp import refreshed_xmp

MAX_DPI = 1e7  # only a damaged file claims more, and libvips takes little more
# By the interpretations of libvips: the mode in Pillow's terms, and the number of channels before alpha.
COLOUR_MODES = {"b-w": ("L", 1), "grey16": ("L", 1), "cmyk": ("CMYK", 4)}


@dataclass(frozen=True)
class Photo:
    """It keeps no hold on its file, which may therefore be replaced."""

    pixels: Tensor  # [1, height, width, 3 or 4], upright, in sRGB, of 8 or 16 bits
    path: Path
    format: Format
    details: Details
    stored: pyvips.Image | None  # the upright values in the file's own profile, if that is not sRGB


def count_pixels(path: Path) -> int:
    """From its header."""
    with _failing_as(f"{path} cannot be read as a picture"):
        width, height = format_of(path).size(path)
    check_size(path, width, height)
    return width * height


def read_photo(path: Path) -> Photo:
    with _failing_as(f"{path} cannot be read as a picture"):
        format = format_of(path)
        image, details = format.decode(path)
        if image.format not in ("uchar", "ushort"):  # such files do not say what white is, or if they are linear
            raise InputError(f"{path} holds {image.format} samples. Save it as 8-bit or 16-bit RGB.")
        check_not_hdr(path, details.profile)
        image = _as_rgb(_upright(image, details), details)
        if not details.profile or icc.same_colours(details.profile):
            return Photo(_as_pixels(image), path, format, details, None)
        stored = image.copy_memory()  # it is read again when the result is saved
        return Photo(_as_pixels(icc.to_srgb(stored, 16)), path, format, details, stored)


def write_photo(path: Path, pixels: Tensor, like: Photo | None = None, replace: bool = True) -> list[str]:
    """Saves [1, height, width, channels] with the metadata, depth and profile of `like`, and names what it lacks."""
    format = format_for(path)
    details = copy.deepcopy(like.details) if like else Details()
    with _failing_as(f"{path} cannot be written"):
        if like and details.other_media and path.exists() and path.samefile(like.path):
            lost = " and ".join(details.other_media)
            raise InputError(f"{path} is not replaced, since {lost} would be lost. Choose another output.")
        image = from_array(pixels[0].numpy())
        if like and like.stored is not None:
            image = icc.with_change(like.stored, from_array(like.pixels[0].numpy()), image)
        if like and like.format is not format:
            details.dropped += [block.name for block in details.blocks]
            details.blocks = []
        image = _fitted_to(format, image, details)
        _refresh_metadata(format, details, image.width, image.height)
        assert format.encode
        encoded = format.encode(image, details)
        with written_whole(path, replace) as draft:
            draft.write_bytes(encoded)
    return list(dict.fromkeys(details.other_media + details.dropped))


def _upright(image: pyvips.Image, details: Details) -> pyvips.Image:
    if details.orientation == 1:
        return image
    photoshop.drop_paths(details)
    if details.orientation >= FIRST_TRANSPOSED:
        details.dpi = details.dpi[::-1]
    image = image.copy_memory().copy()
    image.set_type(pyvips.GValue.gint_type, "orientation", details.orientation)
    return image.autorot()


def _as_rgb(image: pyvips.Image, details: Details) -> pyvips.Image:
    """RGB or RGBA, in `details.profile`, which is then one that the result can be converted back to."""
    mode, channels = COLOUR_MODES.get(image.interpretation, ("RGB", 3))
    if image.bands > channels + 1:
        details.other_media.append("the extra channels")
    if details.profile and not icc.is_readable(details.profile, mode):
        details.dropped.append("the ICC profile, which cannot be read")
        details.profile = b""
    image = icc.with_profile(icc.first_bands(image, channels + 1), details.profile)
    deep = image.format != "uchar"
    if mode == "CMYK":
        details.dropped.append("the CMYK inks, which became sRGB")
    elif not details.profile:
        return image if image.interpretation in ("srgb", "rgb16") else image.colourspace("rgb16" if deep else "srgb")
    elif mode == "RGB":
        if icc.is_writable(details.profile):
            return image
        details.dropped.append("the ICC profile, which works one way only, so the colours became sRGB")
    image = icc.to_srgb(image, 16 if deep else 8)
    details.profile = blob(image, icc.PROFILE)
    return image


def _as_pixels(image: pyvips.Image) -> Tensor:
    """Decoded straight into huge pages, which are quicker to fill."""
    dtype = torch.uint8 if image.format == "uchar" else torch.uint16
    pixels = allocate((1, image.height, image.width, image.bands), dtype, CPU)
    image.write(pyvips.Image.new_from_memory(pixels.numpy().data, image.width, image.height, image.bands, image.format))
    return pixels


def _fitted_to(format: Format, image: pyvips.Image, details: Details) -> pyvips.Image:
    """Takes out, and names, what the format cannot hold."""
    if not all(0 < dpi < MAX_DPI for dpi in details.dpi):
        details.dpi = DEFAULT_DPI
    white, (x_dpi, y_dpi) = icc.white_level(image), details.dpi
    interpretation = "srgb" if image.format == "uchar" else "rgb16"
    image = image.copy(interpretation=interpretation, xres=x_dpi / MM_PER_INCH, yres=y_dpi / MM_PER_INCH)
    if image.hasalpha() and not format.holds_alpha:
        if image[3].min() < white:
            details.dropped.append("the transparency, which became white")
        image = image.flatten(background=white)
    if details.bits > format.bits:
        details.dropped.append(f"the depth of {details.bits} bits")
    if not format.holds_iptc:
        photoshop.drop_paths(details)
        if details.iptc:
            details.dropped.append("the IPTC records")
    return image


def _refresh_metadata(format: Format, details: Details, width: int, height: int) -> None:
    """Makes it describe the new pixels, and fit the format."""
    details.xmp = refreshed_xmp(details, width, height)
    details.exif = patched_exif(details.exif, width, height, details.orientation)
    if not format.holds_dpi and details.dpi != DEFAULT_DPI and exif_dpi(details.exif) == DEFAULT_DPI:
        details.exif = ifd.with_dpi(details.exif, details.dpi, details.dropped)
    if len(details.exif) > format.exif_limit:
        details.exif = ifd.shortened(details.exif, format.exif_limit, details.dropped)


@contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    """Pillow, pillow-heif and pyjpegxl raise built-in exceptions for a damaged file."""
    try:
        yield
    except (pyvips.Error, OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, ImportError) as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        raise InputError(f"{problem}: {' '.join(str(getattr(error, 'detail', '') or error).split())}") from error
