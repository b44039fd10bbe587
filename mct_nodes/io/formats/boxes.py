"""The boxes of the ISO base media file format, which HEIC, AVIF and JPEG XL are made of."""

import struct

MOTION_VIDEO = b"mpvd"


def top_level_boxes(data: bytes) -> dict[bytes, bytes]:
    """The content of the first box of each kind."""
    boxes: dict[bytes, bytes] = {}
    at = 0
    while at + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"ftyp" and kind in boxes:  # a whole video file follows
            return boxes | {MOTION_VIDEO: data[at:]}
        start = at + (16 if length == 1 else 8)
        length = int.from_bytes(data[at + 8 : start], "big") if length == 1 else length or len(data)
        at = max(start, at + length)
        boxes.setdefault(kind, data[start:at])
    return boxes
