"""Updates an XMP packet for new pixels."""

import re
from collections.abc import Iterator
from contextlib import suppress
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from . import Details

Property = minidom.Attr | minidom.Element

RDF, TIFF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://ns.adobe.com/tiff/1.0/"
EXIF = "http://ns.adobe.com/exif/1.0/"
# By namespace, since a file may choose any prefix: the properties that hold or index thumbnails, gain maps and videos.
OUTDATED = {
    "http://ns.adobe.com/xap/1.0/": "Thumbnails|PageInfo",
    "http://ns.adobe.com/xmp/note/": "HasExtendedXMP",
    "http://ns.adobe.com/hdr-gain-map/1.0/": ".*",
    "http://ns.apple.com/HDRGainMap/1.0/": ".*",
    "http://ns.google.com/photos/1.0/camera/": "(MicroVideo|MotionPhoto).*",
    "http://ns.google.com/photos/1.0/container/": ".*",
    "http://ns.google.com/photos/dd/1.0/device/": ".*",
    "http://ns.google.com/photos/1.0/image/": ".*",
}
# Coordinates in the stored pixels, which are wrong once those are turned.
PLACES = {
    "http://www.metadataworkinggroup.com/schemas/regions/": "Regions",
    "http://ns.microsoft.com/photo/1.2/": "RegionInfo",
    "http://iptc.org/std/Iptc4xmpExt/2008-02-29/": "ImageRegion",
    "http://ns.google.com/photos/1.0/depthmap/": ".*",
}


def xmp_orientation(xmp: bytes) -> str | None:
    document = _parsed(xmp) if b"Orientation" in xmp else None
    for _, node in _properties(document) if document else ():
        if (node.namespaceURI, node.localName) == (TIFF, "Orientation"):
            return _text(node)
    return None


def refreshed_xmp(details: Details, width: int, height: int) -> bytes:
    """For upright pixels of this size. A packet that needs no change, or is not XML, stays byte for byte."""
    if not details.xmp or not (document := _parsed(details.xmp)):
        return details.xmp
    wanted: dict[tuple[str | None, str | None], int] = {(TIFF, "Orientation"): 1}
    wanted |= {(TIFF, "ImageWidth"): width, (EXIF, "PixelXDimension"): width}
    wanted |= {(TIFF, "ImageLength"): height, (EXIF, "PixelYDimension"): height}
    changed = False
    for description, node in list(_properties(document)):
        value = wanted.get((node.namespaceURI, node.localName))
        if details.orientation != 1 and _is_among(node, PLACES):
            details.dropped.append("the faces and regions marked in XMP")
        elif not _is_among(node, OUTDATED) and (value is None or _text(node) == str(value)):
            continue
        changed = True
        if isinstance(node, minidom.Element):
            if value is None:
                description.removeChild(node)
            else:
                node.childNodes[:] = [document.createTextNode(str(value))]
        elif value is None:
            description.removeAttribute(node.name)
        else:
            node.value = str(value)
    return "".join(node.toxml() for node in document.childNodes).encode() if changed else details.xmp


def _parsed(xmp: bytes) -> minidom.Document | None:
    """XMP is UTF-8, but some programs write Latin-1."""
    for encoding in ("utf-8", "latin-1"):
        with suppress(ExpatError, ValueError):
            return minidom.parseString(xmp.strip(b"\0 \r\n").decode(encoding))
    return None


def _properties(document: minidom.Document) -> Iterator[tuple[minidom.Element, Property]]:
    """Those of the picture itself, each with its rdf:Description. XMP may write them as attributes or as elements."""
    for root in document.getElementsByTagNameNS(RDF, "RDF"):
        for description in _elements(root):
            nodes: list[Property] = [*description.attributes.values(), *_elements(description)]
            yield from ((description, node) for node in nodes)


def _elements(parent: minidom.Element) -> list[minidom.Element]:
    return [node for node in parent.childNodes if isinstance(node, minidom.Element)]


def _text(node: Property) -> str:
    return "".join(child.data for child in node.childNodes if isinstance(child, minidom.Text)).strip()


def _is_among(node: Property, properties: dict[str, str]) -> bool:
    names = properties.get(node.namespaceURI or "")
    return bool(names and re.fullmatch(names, node.localName or ""))
