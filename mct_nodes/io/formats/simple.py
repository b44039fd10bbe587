"""Formats that are only read, and that hold little but pixels."""

import struct
from functools import partial
from pathlib import Path

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.QoiImagePlugin import QoiImageFile
from PIL.TgaImagePlugin import TgaImageFile

from ..metadata import Details
from .base import Decoded, Format, check_single, check_size, details_of, from_array, open_with_vips

BMP_HEADER = struct.Struct("<14xI52x4s52xII")  # its length, the colour space, and the profile's offset and length
BMP_FILE_HEADER, BMP_V5_HEADER, BMP_EMBEDDED_PROFILE = 14, 124, b"DEBM"


# Pillow's classes are called directly, since Image.open has a lower limit on pixels than ours.
def _size(reader: type[ImageFile], path: Path) -> tuple[int, int]:
    with reader(path) as picture:
        return picture.size


def _decode(reader: type[ImageFile], path: Path) -> Decoded:
    with path.open("rb") as file, reader(file) as picture:
        check_size(path, *picture.size)
        if picture.mode == "F":
            return from_array(np.array(picture)), Details()
        if picture.mode == "I":
            return from_array(np.array(picture).astype(np.uint16)), Details(bits=16)
        samples = np.array(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
        x, y = picture.info.get("dpi", (0, 0))
        return from_array(samples), Details(dpi=(x, y)) if x and y else Details()


def _decode_bmp(path: Path) -> Decoded:
    image, details = _decode(BmpImageFile, path)
    with path.open("rb") as file:
        length, space, offset, count = BMP_HEADER.unpack(file.read(BMP_HEADER.size).ljust(BMP_HEADER.size))
        if length == BMP_V5_HEADER and space == BMP_EMBEDDED_PROFILE:
            file.seek(BMP_FILE_HEADER + offset)
            details.profile = file.read(count)
    return image, details


def _decode_netpbm(path: Path) -> Decoded:
    """Pillow would cut deep colour to 8 bits."""
    with PpmImageFile(path) as picture:
        (width, height), (codec, _, offset, arguments) = picture.size, picture.tile[0]
    white = arguments[-1] if picture.mode == "RGB" and isinstance(arguments, tuple) else 0
    if white <= 255:
        return _decode(PpmImageFile, path)
    check_size(path, width, height)
    data = path.read_bytes()[offset:]
    values = np.frombuffer(data, ">u2") if codec == "ppm" else np.array(data.split(), np.uint16)
    image = from_array(values[: height * width * 3].reshape(height, width, 3).astype(np.uint16))
    return image.linear(65535 / white, 0.5).cast("ushort"), Details(bits=white.bit_length())


def _decode_with_vips(path: Path) -> Decoded:
    image = open_with_vips(path)
    check_single(path, image.get_n_pages())
    return image, details_of(image)


BMP = Format(rb"BM", _decode_bmp, partial(_size, BmpImageFile))
NETPBM = Format(rb"P[1-6f]\s", _decode_netpbm, partial(_size, PpmImageFile))
QOI = Format(rb"qoif", partial(_decode, QoiImageFile), partial(_size, QoiImageFile))
# It has no signature. These are the colour map and image types that exist.
TGA = Format(rb".[\0\1][\1-\3\x09-\x0b]", partial(_decode, TgaImageFile), partial(_size, TgaImageFile))
OTHER = Format(rb"", _decode_with_vips)  # GIF, and whatever else the installed libvips reads
