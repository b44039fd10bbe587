"""PNG. Its text chunks, such as a ComfyUI workflow, are copied byte for byte."""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pyvips

from .. import colour_tags
from ..icc import PROFILE, same_colours
from ..metadata import EXIF_HEADER, Block, Details, tags
from .base import CREDENTIALS, GAIN_MAP, Decoded, Format, check_single, counted, details_of, open_with_vips, with_blobs

OPTIONS = {"compression": 3, "filter": "sub"}
SIGNATURE_END, HEADER_END, END_LENGTH = 8, 33, 12
RESERVED_LETTER = slice(6, 7)  # of a whole chunk
TEXT = (b"tEXt", b"zTXt", b"iTXt")
XMP_KEYWORD = b"XML:com.adobe.xmp"
# ImageMagick, GIMP and darktable write these as hexadecimal text, after a name and a length.
HEX_EXIF, HEX_XMP = (b"Raw profile type exif", b"Raw profile type APP1"), b"Raw profile type xmp"
OUTDATED_TEXT = re.compile(rb"(exif|tiff):(Orientation|thumbnail:)|Raw profile type ic[cm]")
PROFILE_TOLERANCE = 8  # in levels: makers' profiles of one space differ by a few near the edge of sRGB
MAX_INFLATED = 1 << 26
# These describe how the samples are stored, or what they mean. The output says that anew.
REWRITTEN = {
    *(b"IHDR", b"PLTE", b"tRNS", b"sBIT", b"bKGD", b"hIST", b"sPLT", b"pHYs", b"tIME", b"eXIf", b"acTL", b"fcTL"),
    *(b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"iDOT"),
}
NOT_COPIED = {b"caBX": CREDENTIALS, b"gmAP": GAIN_MAP, b"gdAT": GAIN_MAP}


def decode(path: Path) -> Decoded:
    image = open_with_vips(path)
    details, known = details_of(image), {}
    with path.open("rb") as file:
        for kind, content in _chunks(file):
            if kind in REWRITTEN:
                known[kind] = content
            elif kind in TEXT:
                _read_text(kind, content, details)
            elif kind[3:].islower() and kind not in NOT_COPIED:  # the format's own mark for "safe to copy"
                details.blocks.append(Block(f"the PNG chunk {kind.decode()}", _chunk(kind, content)))
            else:
                details.dropped.append(NOT_COPIED.get(kind, f"the PNG chunk {kind.decode()}"))
        if rest := file.read().strip(b"\0 \r\n"):
            details.dropped.append(f"{counted(len(rest), 'byte')} after the picture")
    check_single(path, int.from_bytes(known.get(b"acTL", b"")[:4], "big"))
    details.exif = known.get(b"eXIf", details.exif).removeprefix(EXIF_HEADER)
    details.orientation = tags.orientation(tags.exif_orientation(details.exif), details.xmp)
    details.profile = _profile(path, known, details.profile, grey=image.bands < 3)
    return image, details


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The kind and content of all but the pixels' own."""
    size = os.fstat(file.fileno()).st_size
    file.seek(SIGNATURE_END)
    while len(head := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        end = file.tell() + length + 4
        if end > size or not kind.isalpha():
            return
        if kind not in (b"IDAT", b"fdAT", b"IEND"):
            yield kind, file.read(length)
        file.seek(end)
        if kind == b"IEND":
            return


def _read_text(kind: bytes, content: bytes, details: Details) -> None:
    keyword, _, body = content.partition(b"\0")
    with suppress(ValueError, IndexError, zlib.error):  # a damaged one is copied like any other text
        if keyword == XMP_KEYWORD:
            details.xmp = _text(kind, body)
            return
        if keyword in (*HEX_EXIF, HEX_XMP):
            data = bytes.fromhex(_text(kind, body).split(maxsplit=2)[2].decode())
            if keyword == HEX_XMP:
                details.xmp = details.xmp or data
            else:
                details.exif = details.exif or data.removeprefix(EXIF_HEADER)
            return
    if not OUTDATED_TEXT.match(keyword):
        details.blocks.append(Block(f'the PNG text "{keyword.decode("latin-1")}"', _chunk(kind, content)))


def _text(kind: bytes, body: bytes) -> bytes:
    compressed = kind == b"zTXt" or (kind == b"iTXt" and body[0])
    text = body[2:].split(b"\0", 2)[2] if kind == b"iTXt" else body[1:] if compressed else body
    return zlib.decompressobj().decompress(text, MAX_INFLATED) if compressed else text


def _profile(path: Path, chunks: dict[bytes, bytes], embedded: bytes, grey: bool) -> bytes:
    """By the format's order of precedence: cICP, iCCP, sRGB, then gAMA and cHRM."""
    if len(chunks.get(b"cICP", b"")) == 4:
        primaries, transfer, _, full_range = chunks[b"cICP"]
        coded = colour_tags.cicp_profile(path, primaries, transfer, grey, full_range=bool(full_range))
        return embedded if embedded and not grey and same_colours(embedded, coded, PROFILE_TOLERANCE) else coded
    if embedded or b"sRGB" in chunks:
        return embedded
    gamma, points = chunks.get(b"gAMA", b""), chunks.get(b"cHRM", b"")
    return colour_tags.calibrated_profile(
        1e5 / int.from_bytes(gamma, "big") if any(gamma) else None,
        tuple(value / 1e5 for value in struct.unpack(">8I", points)) if len(points) == 32 else None,
        grey,
    )


def encode(image: pyvips.Image, details: Details) -> bytes:
    # ComfyUI's comf chunk has a name that the format reserves, and libpng bears that only after the pixels.
    last = [block.data for block in details.blocks if block.data[RESERVED_LETTER].islower()]
    chunks = [block.data for block in details.blocks if not block.data[RESERVED_LETTER].islower()]
    if details.exif:
        chunks.append(_chunk(b"eXIf", details.exif))
    if details.xmp:
        chunks.append(_chunk(b"iTXt", XMP_KEYWORD + bytes(5) + details.xmp))
    encoded = memoryview(with_blobs(image, {PROFILE: details.profile}).pngsave_buffer(keep="icc", **OPTIONS))
    return b"".join([encoded[:HEADER_END], *chunks, encoded[HEADER_END:-END_LENGTH], *last, encoded[-END_LENGTH:]])


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


PNG = Format(rb"\x89PNG", decode, suffixes=(".png",), encode=encode, bits=16, holds_dpi=True)
