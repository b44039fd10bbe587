"""What a picture file holds besides its pixels, in a form that does not depend on its format."""

from dataclasses import dataclass, field
from typing import NamedTuple

DEFAULT_DPI = (72.0, 72.0)
EXIF_HEADER = b"Exif\0\0"


class Block(NamedTuple):
    """A PNG chunk or JPEG segment that is copied byte for byte, into its own format only."""

    name: str  # as a message calls it
    data: bytes


@dataclass
class Details:
    """All that a file holds besides its pixels."""

    profile: bytes = b""  # ICC
    exif: bytes = b""  # from its TIFF header on
    xmp: bytes = b""
    iptc: bytes = b""  # IIM records
    photoshop: dict[int, bytes] = field(default_factory=dict)  # whole image resources, by their ids
    blocks: list[Block] = field(default_factory=list)
    dpi: tuple[float, float] = DEFAULT_DPI
    orientation: int = 1  # as EXIF numbers them: how the decoded pixels must be turned
    bits: int = 8  # for each sample
    lossless: bool = False  # in a format that may also be lossy
    dropped: list[str] = field(default_factory=list)  # what an output will lack
    other_media: list[str] = field(default_factory=list)  # the same, for content that is worth keeping the file for
