"""HEIC and AVIF, which share the HEIF container. libvips has the AV1 codec, and pillow-heif the rest."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from .. import colour_tags
from ..icc import PROFILE, white_level
from ..metadata import EXIF_HEADER, Details, tags
from .base import (
    GAIN_MAP,
    VIDEO,
    XMP,
    Decoded,
    Format,
    blob,
    check_size,
    counted,
    from_array,
    open_with_vips,
    refuse_animation,
    with_blobs,
)
from .boxes import top_level_boxes

AVIF_QUALITY, HEIC_QUALITY, HEIC_LOSSLESS = 90, 75, -1
X265_PRESET = "ultrafast"  # a third of the time of "veryfast", for 0.6 dB
IDENTITY_MATRIX = 0  # samples stored as RGB, which is how lossless files are made
UNSPECIFIED = 2  # as a code point, so that it cannot contradict the ICC profile
HEVC_MAX_PIXELS, HEVC_TILE = 35_651_584, 1024  # the limit of the highest level; larger pictures become a grid
IPTC_ITEM = "iptc"


def heic_size(path: Path) -> tuple[int, int]:
    width, height = _opened(path.read_bytes()).size
    return width, height


def decode_heic(path: Path) -> Decoded:
    heif, details = _read(path)
    image = from_array(np.asarray(heif))
    if heif.premultiplied_alpha:
        image = image.unpremultiply(max_alpha=white_level(image)).rint().cast(image.format)
    return _at_full_scale(image, details.bits), details


def decode_avif(path: Path) -> Decoded:
    _, details = _read(path)
    return _at_full_scale(open_with_vips(path), details.bits), details


def _opened(data: bytes) -> Any:
    import pillow_heif

    return pillow_heif.open_heif(data, convert_hdr_to_8bit=False)


def _read(path: Path) -> tuple[Any, Details]:
    """The decoders turn the picture as the container says, and the orientation in EXIF is only a copy of that."""
    data = path.read_bytes()
    boxes = top_level_boxes(data)
    if b"moov" in boxes:
        refuse_animation(path)
    heif = _opened(data)
    check_size(path, *heif.size)
    info, exif = heif.info, (heif.info["exif"] or b"").removeprefix(EXIF_HEADER)
    details = Details(info.get("icc_profile") or b"", exif, xmp=info.get("xmp", b""), dpi=tags.exif_dpi(exif))
    details.bits = info["bit_depth"]
    if nclx := info.get("nclx_profile"):
        grey = heif.mode[0] in "LI"
        details.profile = colour_tags.cicp_profile(
            path, nclx["color_primaries"], nclx["transfer_characteristics"], grey
        )
        details.lossless = nclx["matrix_coefficients"] == IDENTITY_MATRIX
    for item in info["metadata"]:
        if item["type"] == IPTC_ITEM:
            details.iptc = item["data"]
        else:
            details.dropped.append("the maker's editing data")
    for kind in info.get("aux", ()):
        details.dropped.append(GAIN_MAP if "gainmap" in kind else "the mattes and other auxiliary images")
    if b"tmap" in boxes[b"ftyp"]:
        details.dropped.append(GAIN_MAP)
    if info["depth_images"]:
        details.dropped.append("the depth map")
    if len(heif) > 1:
        details.other_media.append(counted(len(heif) - 1, "further picture"))
    if any(kind != b"mdat" and b"ftyp" in content for kind, content in boxes.items()):
        details.other_media.append(VIDEO)
    return heif, details


def _at_full_scale(image: pyvips.Image, bits: int) -> pyvips.Image:
    """The decoders only shift 10 or 12 bits up, which leaves white and opaque short of 65535."""
    return (image | image >> bits).cast("ushort") if image.format == "ushort" else image


def _depth(image: pyvips.Image, details: Details) -> int:
    """Few programs open 12 bits, so only what came with 12 gets them."""
    return 8 if image.format == "uchar" else 12 if details.bits == 12 else 10


def encode_heic(image: pyvips.Image, details: Details) -> bytes:
    import pillow_heif

    lossless = {"quality": HEIC_LOSSLESS, "chroma": 444, "matrix_coefficients": IDENTITY_MATRIX}
    blobs = {"icc_profile": details.profile, "exif": details.exif and EXIF_HEADER + details.exif, "xmp": details.xmp}
    mode = "RGBA"[: image.bands] + (";16" if image.format == "ushort" else "")
    pillow_heif.encode(
        mode,
        (image.width, image.height),
        bytes(image.write_to_memory()),
        encoded := io.BytesIO(),
        bit_depth=12 if _depth(image, details) == 12 else 16,
        enc_params={"preset": X265_PRESET},
        **(lossless if details.lossless else {"quality": HEIC_QUALITY}),
        **({"color_primaries": UNSPECIFIED, "transfer_characteristics": UNSPECIFIED} if details.profile else {}),
        tile_size=HEVC_TILE if image.width * image.height > HEVC_MAX_PIXELS else 0,
        **{name: data for name, data in blobs.items() if data},
    )
    return encoded.getvalue()


def encode_avif(image: pyvips.Image, details: Details) -> bytes:
    image = with_blobs(image, {PROFILE: details.profile, XMP: details.xmp})
    # libvips writes only the EXIF tags that it knows. So it writes a blank of the right length, to be filled after.
    image.set_type(pyvips.GValue.gstr_type, "exif-ifd0-ImageDescription", "x" * len(details.exif))
    keep = "all" if details.exif else pyvips.ForeignKeep.ICC | pyvips.ForeignKeep.XMP
    encoded: bytes = image.heifsave_buffer(
        compression="av1", Q=AVIF_QUALITY, lossless=details.lossless, bitdepth=_depth(image, details), keep=keep
    )
    if details.profile:  # libvips labels every profile as of the restricted kind, which few are
        encoded = encoded.replace(b"colrrICC", b"colrprof", 1)
    if not details.exif:
        return encoded
    blank = blob(pyvips.Image.heifload_buffer(encoded), "exif-data").removeprefix(EXIF_HEADER)
    return encoded.replace(blank, details.exif.ljust(len(blank), b"\0"), 1)


AVIF = Format(rb"....ftyp(....)*?avi[fs]", decode_avif, suffixes=(".avif",), encode=encode_avif, bits=12)
HEIC = Format(rb"....ftyp(he[iv].|m[is]f1)", decode_heic, heic_size, (".heic", ".heif", ".hif"), encode_heic, bits=12)
