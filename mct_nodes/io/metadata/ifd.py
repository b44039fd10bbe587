"""Rebuilds EXIF with Pillow's image file directories, where it cannot stay as it is: to or from a TIFF, above all."""

import io
import struct
from fractions import Fraction
from typing import Any, BinaryIO

from PIL import TiffTags
from PIL.ExifTags import IFD, TAGS, Base
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2

from .tags import DAMAGED

Tree = dict[int, tuple[int, Any]]  # the type and value of each tag; a pointer's value is another tree

HEADER_LENGTH = 8
BIG_TIFF = (b"II+\0", b"MM\0+")
# By the directory that they are in.
POINTERS: dict[int | None, tuple[int, ...]] = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}
MOVABLE_NOTES = (b"Apple iOS", b"Nikon\0\2", b"FUJIFILM", b"OLYMPUS\0")  # their offsets start from the note itself
INCHES = 2  # a ResolutionUnit
# Tags that say how the samples are stored, and those that hold XMP, IPTC, ICC and Photoshop's data.
LAYOUT_TAGS = frozenset(
    [*range(254, 267), 273, *range(277, 282), 284, *range(288, 294), 297, 301, *range(317, 348), *range(512, 533)]
) | {700, 32995, 32996, 32997, 32998, 33723, 34377, 34675, 37724}


def first_offset(file: BinaryIO) -> int:
    return int(_empty(file).next)


def load(file: BinaryIO, offset: int, group: int | None = None) -> ImageFileDirectory_v2:
    directory = _empty(file, group)
    directory.next = None
    file.seek(offset)
    directory.load(file)
    return directory


def exif_of_tiff(file: BinaryIO, dropped: list[str]) -> bytes:
    """Its first directory as an EXIF block. Here and below, what is lost is named in `dropped`."""
    return _block(_exif_tree(file, dropped))


def tiff_with_tags(tiff: bytes, exif: bytes, others: Tree, dropped: list[str]) -> bytes:
    """Pillow moves the offsets of the strips past the directory that it writes, so the old file follows whole.

    If the byte orders agree, the EXIF block leads the file unmoved, so that the offsets in its maker note hold.
    """
    own, order = _tree(io.BytesIO(tiff), dropped), tiff[:2]
    unmoved = exif[HEADER_LENGTH:] + bytes(len(exif) % 2) if exif.startswith(order) else b""
    return _block(_exif_tree(io.BytesIO(exif), dropped, follow=not unmoved) | others | own, order, unmoved) + tiff


def with_dpi(exif: bytes, dpi: tuple[float, float], dropped: list[str]) -> bytes:
    tree = _exif_tree(io.BytesIO(exif), dropped)
    for tag, value in zip((Base.XResolution, Base.YResolution), dpi, strict=True):
        tree[tag] = TiffTags.RATIONAL, IFDRational(Fraction(value).limit_denominator(100))
    return _block(tree | {Base.ResolutionUnit: (TiffTags.SHORT, INCHES)})


def shortened(exif: bytes, limit: float, dropped: list[str]) -> bytes:
    """Without its longest tags, such as the workflow in a WebP from ComfyUI."""
    tree = _exif_tree(io.BytesIO(exif), dropped)
    while len(exif := _block(tree)) > limit:
        branches = [tree, *(value for _, value in tree.values() if isinstance(value, dict))]
        leaves = [(branch, tag) for branch in branches for tag in branch if not isinstance(branch[tag][1], dict)]
        branch, tag = max(leaves, key=lambda leaf: len(_block({leaf[1]: leaf[0][leaf[1]]})))
        del branch[tag]
        dropped.append(f"{_name(tag)}, which is too long")
    return exif


def _empty(file: BinaryIO, group: int | None = None) -> ImageFileDirectory_v2:
    file.seek(0)
    header = file.read(2 * HEADER_LENGTH)
    # Pillow knows a BigTIFF only by the little-endian signature.
    start = BIG_TIFF[0] + header[4:] if header.startswith(BIG_TIFF) else header[:HEADER_LENGTH]
    return ImageFileDirectory_v2(start, prefix=header[:2], group=group)


def _exif_tree(file: BinaryIO, dropped: list[str], follow: bool = True) -> Tree:
    try:
        return _tree(file, dropped, skipped=LAYOUT_TAGS, follow=follow) if file.seek(0, io.SEEK_END) else {}
    except DAMAGED:
        dropped.append("the EXIF, which is damaged")
        return {}


def _tree(
    file: BinaryIO,
    dropped: list[str],
    offset: int | None = None,
    group: int | None = None,
    skipped: frozenset[int] = frozenset(),
    follow: bool = True,
) -> Tree:
    """Unless it is to `follow` them, pointers stay offsets."""
    directory, tree = load(file, first_offset(file) if offset is None else offset, group), Tree()
    if directory.next is None:  # Pillow stops at the first value that lies outside the file
        dropped.append("the damaged part of the EXIF")
    for tag in set(directory) - skipped:
        try:
            kind, value = directory.tagtype[tag], directory[tag]
            if tag in POINTERS.get(group, ()) and follow:
                tree[tag] = TiffTags.LONG, _tree(file, dropped, value, tag)
                continue
            # Pillow reads text as Latin-1, and would write it as ASCII.
            leaf = kind, value.encode("latin-1") if isinstance(value, str) else value
            _directory({tag: leaf}, b"II", HEADER_LENGTH, group)  # raises if it cannot be written
            tree[tag] = leaf
            if tag == Base.MakerNote and not bytes(value).startswith(MOVABLE_NOTES):
                dropped.append("the place of the maker note, without which some programs cannot read it")
        except DAMAGED:
            dropped.append(f"{_name(tag)}, which is damaged")
    return tree


def _block(tree: Tree, order: bytes = b"II", after_header: bytes = b"") -> bytes:
    if not tree:
        return b""
    data, offset = _directory(tree, order, HEADER_LENGTH + len(after_header), None)
    return order + struct.pack("<HI" if order == b"II" else ">HI", 42, offset) + after_header + data


def _directory(tree: Tree, order: bytes, start: int, group: int | None) -> tuple[bytes, int]:
    """The bytes that belong at `start`: the directories that it points to, and then itself. Also its own offset."""
    directory, children = ImageFileDirectory_v2(prefix=order, group=group), b""
    for tag, (kind, value) in tree.items():
        if isinstance(value, dict):
            data, value = _directory(value, order, start + len(children), tag)
            children += data
        directory.tagtype[tag] = kind
        directory[tag] = value
    return children + directory.tobytes(start + len(children)), start + len(children)


def _name(tag: int) -> str:
    return f"the EXIF tag {TAGS.get(tag, hex(tag))}"
