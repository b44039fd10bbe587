"""JPEG XL, which is only read."""

from pathlib import Path
from typing import Any

from ..metadata import Details, tags
from .base import CREDENTIALS, GAIN_MAP, Decoded, Format, check_size, from_array, refuse_animation
from .boxes import top_level_boxes

CODESTREAM = b"\xff\x0a"
DIMENSION_BITS = (9, 13, 18, 30)
NOT_COPIED = {b"jumb": CREDENTIALS, b"jhgm": GAIN_MAP}
EXIF_OFFSET_LENGTH = 4  # the box starts with the offset of the TIFF header


def _library() -> Any:
    try:
        import pyjpegxl
    except ImportError as error:
        raise OSError("JPEG XL needs the package pyjpegxl, and so Python 3.11 or later") from error
    return pyjpegxl


def size(path: Path) -> tuple[int, int]:
    header = _library().probe(path.read_bytes())
    return header.width, header.height


def decode(path: Path) -> Decoded:
    """The decoder turns the picture as the codestream says."""
    data = path.read_bytes()
    check_size(path, *size(path))
    boxes = {b"jxlc": data} if data.startswith(CODESTREAM) else top_level_boxes(data)
    if _is_animated(boxes.get(b"jxlc") or boxes.get(b"jxlp", b"")[4:]):
        refuse_animation(path)
    found, samples = _library().decode_to_numpy(data)
    box = found.exif or b""
    exif = box[EXIF_OFFSET_LENGTH + int.from_bytes(box[:EXIF_OFFSET_LENGTH], "big") :]
    details = Details(found.icc or b"", exif, xmp=found.xmp or b"", dpi=tags.exif_dpi(exif), bits=found.bits_per_sample)
    details.dropped += [name for kind, name in NOT_COPIED.items() if kind in boxes]
    return from_array(samples), details


def _is_animated(codestream: bytes) -> bool:
    """From the header (ISO/IEC 18181-1, annex D). The library does not tell, and would give the last frame."""
    bits = int.from_bytes(codestream[len(CODESTREAM) : 32], "little")

    def read(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def skip_size() -> None:
        small = read(1)
        read(5 if small else DIMENSION_BITS[read(2)])
        if not read(3):  # no standard aspect ratio, so the width follows
            read(5 if small else DIMENSION_BITS[read(2)])

    skip_size()
    if read(1) or not read(1):  # all defaults, or no extra fields
        return False
    read(3)  # the orientation
    if read(1):  # an intrinsic size
        skip_size()
    return bool(read(2))  # an animation, or a preview frame, which hides the flag


JXL = Format(rb"\xff\x0a|\0\0\0\x0cJXL ", decode, size)
