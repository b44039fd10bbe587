"""Builds picture files as other programs write them, and copies one as `mct` does."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from mct_nodes.io.images import read_photo, write_photo

SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"]


def gradient(width=48, height=32):
    """Smooth, so that lossy formats keep it, and different under every turn and flip."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return Image.fromarray(np.uint8(np.dstack([40 + 180 * x, 60 + 140 * y, 200 - 120 * x * y])))


def encoded(picture, format, **options):
    picture.save(data := io.BytesIO(), format, **options)
    return data.getvalue()


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png_with(*chunks, last=b"", picture=None):
    """With chunks before the pixels, and `last` after them."""
    data = encoded(picture or gradient(), "PNG")
    return data[:33] + b"".join(chunks) + data[33:-12] + last + data[-12:]


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def xmp_packet(attributes="", elements=""):
    namespaces = {
        "t": "http://ns.adobe.com/tiff/1.0/",
        "xmp": "http://ns.adobe.com/xap/1.0/",
        "dc": "http://purl.org/dc/elements/1.1/",
        "Camera": "http://ns.google.com/photos/1.0/camera/",
        "Container": "http://ns.google.com/photos/1.0/container/",
        "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    }
    declared = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in namespaces.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {declared} {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def copied(source, suffix=None):
    """The path of a copy through read_photo and write_photo, and all that it is said to lack."""
    photo, out = read_photo(source), source.with_name(f"copy of {source.stem}{suffix or source.suffix}")
    return out, "; ".join(write_photo(out, photo.pixels, photo))


def levels_apart(one, other):
    """The mean difference of two pictures of the same shape."""
    one, other = (np.asarray(each, float) for each in (one, other))
    assert one.shape == other.shape
    return np.abs(one - other).mean()
