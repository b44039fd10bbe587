"""Photoshop's image resources, in which JPEG and TIFF keep IPTC records and clipping paths."""

import struct

from . import Details

SIGNATURE = b"8BIM"
IPTC = 1028
PATHS = range(2000, 3000)
# Alpha channel names, thumbnails, and second copies of the resolution, ICC profile, EXIF and XMP.
OUTDATED = {1005, 1006, 1007, 1033, 1036, 1039, 1045, 1053, 1058, 1059, 1060, 1077}


def read_resources(data: bytes, details: Details) -> None:
    at = 0
    while data.startswith(SIGNATURE, at) and at + 12 <= len(data):
        resource, name_length = struct.unpack_from(">HB", data, at + 4)
        start = at + 12 + name_length // 2 * 2  # the name and the content are padded to even lengths
        length = int.from_bytes(data[start - 4 : start], "big")
        end = start + length + length % 2
        if resource == IPTC:
            details.iptc = details.iptc or data[start : start + length]
        elif resource not in OUTDATED and start + length <= len(data):
            details.photoshop[resource] = data[at:end].ljust(end - at, b"\0")
        at = end


def packed_resources(details: Details) -> bytes:
    iptc = details.iptc
    first = SIGNATURE + struct.pack(">HHI", IPTC, 0, len(iptc)) + iptc + bytes(len(iptc) % 2) if iptc else b""
    return first + b"".join(details.photoshop.values())


def drop_paths(details: Details) -> None:
    if any(resource in PATHS for resource in details.photoshop):
        details.dropped.append("Photoshop's paths")
        details.photoshop = {resource: data for resource, data in details.photoshop.items() if resource not in PATHS}
