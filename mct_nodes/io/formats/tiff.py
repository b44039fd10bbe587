"""TIFF, and the camera raws that look like one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

import pyvips
from PIL import TiffTags
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from ...errors import InputError
from ..icc import PROFILE
from ..metadata import Details, ifd, photoshop, tags
from .base import XMP, Decoded, Format, blob, check_single, counted, details_of, open_with_vips, with_blobs

OPTIONS = {"compression": "deflate"}
REDUCED, MASK = 1, 4  # bits of NewSubfileType
ALPHA_SAMPLES = (1, 2)  # values of ExtraSamples
SENSOR_DATA = (32803, 34892)  # values of PhotometricInterpretation: a colour filter array, and linear raw
IPTC, PHOTOSHOP_LAYERS = 33723, 37724
CANON_RAW = b"CR\x02"


class Directory(NamedTuple):
    tags: ImageFileDirectory_v2
    place: dict[str, int]  # as libvips is told to load it

    @property
    def size(self) -> tuple[int, int]:
        return self.tags.get(Base.ImageWidth, 0), self.tags.get(Base.ImageLength, 0)


def refuse_raw(path: Path) -> NoReturn:
    raise InputError(f"{path} is a camera raw. Develop it, and save it as a 16-bit TIFF or a JPEG.")


def size(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        image = open_with_vips(path, **_largest(_directories(path, file)).place)
    return image.width, image.height


def decode(path: Path) -> Decoded:
    with path.open("rb") as file:  # Pillow reads each tag when it is asked for
        return _decode(path, file)


def _decode(path: Path, file: BinaryIO) -> Decoded:
    directories = _directories(path, file)
    first, main = directories[0], _largest(directories)
    others = [other for other in directories if other is not main and not _is_preview(other, main)]
    masks = sum(bool(other.tags.get(Base.NewSubfileType, 0) & MASK) for other in others)
    check_single(path, 1 + len(others) - masks)

    image, header = open_with_vips(path, **main.place), open_with_vips(path)
    details = details_of(image)
    # After a thumbnail, the picture's metadata stands in the thumbnail's directory.
    details.profile, details.xmp = details.profile or blob(header, PROFILE), details.xmp or blob(header, XMP)
    if IPTC in first.tags:  # libvips gets its length wrong, in reading and in writing
        first.tags.tagtype[IPTC] = TiffTags.UNDEFINED
        details.iptc = first.tags[IPTC]
    photoshop.read_resources(blob(header, "photoshop-data"), details)
    details.orientation = tags.orientation(
        main.tags.get(Base.Orientation, first.tags.get(Base.Orientation)), details.xmp
    )
    details.exif = ifd.exif_of_tiff(file, details.dropped)
    if masks:
        details.other_media.append(counted(masks, "mask"))
    if PHOTOSHOP_LAYERS in first.tags:
        details.other_media.append("Photoshop's layers")
    return _without_spare_channels(image, main.tags.get(Base.ExtraSamples, ()), details), details


def _directories(path: Path, file: BinaryIO) -> list[Directory]:
    found: list[Directory] = []
    header = file.read(16)
    with suppress(*tags.DAMAGED):  # libvips says better what is wrong
        found += _walk(file)
    if header.startswith(CANON_RAW, 8) or any(
        Base.DNGVersion in each.tags or each.tags.get(Base.PhotometricInterpretation) in SENSOR_DATA for each in found
    ):
        refuse_raw(path)
    return found or [Directory(ImageFileDirectory_v2(), {})]


def _walk(file: BinaryIO) -> Iterator[Directory]:
    """Each page, followed by its SubIFDs."""
    offset, seen = ifd.first_offset(file), set[int]()
    while offset and offset not in seen:
        page, place = ifd.load(file, offset), {"page": len(seen)}
        seen.add(offset)
        if Base.ImageWidth not in page:
            return
        yield Directory(page, place)
        children = page.get(Base.SubIFDs, ())
        for index, child in enumerate(children if isinstance(children, tuple) else [children]):
            yield Directory(ifd.load(file, child), place | {"subifd": index})
        offset = page.next


def _largest(directories: list[Directory]) -> Directory:
    return max(directories, key=lambda each: each.size[0] * each.size[1])


def _is_preview(other: Directory, main: Directory) -> bool:
    """A thumbnail or a level of a pyramid: smaller, and marked as such or of the same shape."""
    (width, height), (full_width, full_height) = other.size, main.size
    marked = other.tags.get(Base.NewSubfileType, 0) & REDUCED
    return width < full_width and bool(marked or abs(height - width * full_height / full_width) <= 2)


def _without_spare_channels(image: pyvips.Image, extras: tuple[int, ...], details: Details) -> pyvips.Image:
    """Keeps the colours and the first alpha. The others are spot colours, saved selections, infrared and the like."""
    colours = image.bands - len(extras)
    alpha = [colours + index for index, kind in enumerate(extras) if kind in ALPHA_SAMPLES][:1]
    if len(extras) == len(alpha) or colours < 1:
        return image
    details.other_media.append(counted(len(extras) - len(alpha), "extra channel"))
    kept = image[:colours].bandjoin([image[band] for band in alpha])
    grey = "b-w" if image.format == "uchar" else "grey16"
    return kept.copy(interpretation=grey) if colours == 1 else kept


def encode(image: pyvips.Image, details: Details) -> bytes:
    blobs = {PROFILE: details.profile, XMP: details.xmp, "photoshop-data": photoshop.packed_resources(details)}
    encoded: bytes = with_blobs(image, blobs).tiffsave_buffer(resunit="inch", **OPTIONS)
    iptc: ifd.Tree = {IPTC: (TiffTags.UNDEFINED, details.iptc)} if details.iptc else {}
    return ifd.tiff_with_tags(encoded, details.exif, iptc, details.dropped) if details.exif or iptc else encoded


TIFF = Format(rb"II[*+]\0|MM\0[*+]", decode, size, (".tif", ".tiff"), encode, bits=16, holds_iptc=True, holds_dpi=True)
