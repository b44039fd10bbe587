"""Makes ICC profiles for files that name their colours in another way: by cICP or nclx, or by gamma and primaries."""

import functools
import struct
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..errors import InputError

Points = tuple[float, ...]  # x and y of white, red, green and blue
Curve = tuple[float, ...]  # of an ICC parametric curve: a gamma, or (gamma, a, b, c, d)

D65 = (0.3127, 0.3290)
SRGB_POINTS = (*D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
P3_PRIMARIES = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
# The code points of ITU-T H.273. Number 2 is "unspecified".
PRIMARIES: dict[int, tuple[str, Points]] = {
    **dict.fromkeys((1, 2), ("sRGB", SRGB_POINTS)),
    5: ("BT.601 PAL", (*D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06)),
    **dict.fromkeys((6, 7), ("BT.601 NTSC", (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070))),
    9: ("BT.2020", (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046)),
    11: ("DCI-P3", (0.314, 0.351, *P3_PRIMARIES)),
    12: ("Display P3", (*D65, *P3_PRIMARIES)),
}
TRANSFERS: dict[int, Curve] = {
    **dict.fromkeys((1, 2, 6, 13, 14, 15), SRGB_CURVE),  # browsers show BT.709's curve as sRGB's
    4: (2.2,),
    5: (2.8,),
    8: (1.0,),
    17: (2.6,),
}
HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
SRGB_GAMMA, GAMMA_TOLERANCE, POINT_TOLERANCE = 2.2, 0.05, 0.005
D50_XYZ = (0.9642, 1.0, 0.8249)
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
ICC_HEADER_LENGTH = 128


def cicp_profile(path: Path, primaries: int, transfer: int, grey: bool, full_range: bool = True) -> bytes:
    """Empty for sRGB."""
    if transfer in HDR_TRANSFERS:
        _refuse_hdr(path, transfer)
    if primaries not in PRIMARIES or transfer not in TRANSFERS or not full_range:
        tags = f"primaries {primaries}, transfer {transfer}, {'full' if full_range else 'narrow'} range"
        raise InputError(f"{path} has colours that cannot be read ({tags}). Export it as sRGB or Display P3.")
    return _profile(*PRIMARIES[primaries], TRANSFERS[transfer], grey)


def calibrated_profile(gamma: float | None, points: Points | None, grey: bool) -> bytes:
    """Empty for values near sRGB's, which many programs write for it, and for impossible ones."""
    plain_gamma = gamma is None or abs(gamma - SRGB_GAMMA) < GAMMA_TOLERANCE or not 0.1 < gamma < 10
    if points is None or not 0 < min(points) <= max(points) < 1 or np.allclose(points, SRGB_POINTS, 0, POINT_TOLERANCE):
        points = SRGB_POINTS
    curve = SRGB_CURVE if gamma is None or (plain_gamma and points == SRGB_POINTS) else (gamma,)
    return _profile("Calibrated", points, curve, grey)


def adobe_rgb_profile() -> bytes:
    return _profile("Compatible with Adobe RGB", (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), (563 / 256,), False)


def check_not_hdr(path: Path, profile: bytes) -> None:
    """An ICC 4.4 profile names its code points in a cicp tag."""
    _, _, tag = profile.partition(b"cicp\0\0\0\0")
    if len(tag) >= 4 and tag[1] in HDR_TRANSFERS:
        _refuse_hdr(path, tag[1])


def _refuse_hdr(path: Path, transfer: int) -> NoReturn:
    raise InputError(f"{path} is an HDR picture ({HDR_TRANSFERS[transfer]}). Export it as SDR, in sRGB or Display P3.")


@functools.lru_cache(maxsize=32)
def _profile(name: str, points: Points, curve: Curve, grey: bool) -> bytes:
    """An ICC 4.3 matrix and curve display profile."""
    if curve == SRGB_CURVE and (grey or points == SRGB_POINTS):
        return b""
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in zip(points[::2], points[1::2], strict=True)]).T
    white, primaries = xyz[:, 0], xyz[:, 1:]
    adaptation = np.linalg.inv(BRADFORD) @ np.diag(BRADFORD @ D50_XYZ / (BRADFORD @ white)) @ BRADFORD
    colorants = adaptation @ (primaries * np.linalg.solve(primaries, white))
    tone = b"para" + struct.pack(">4xH2x", 0 if len(curve) == 1 else 3) + _fixed(*curve)
    tags = {
        b"desc": _text(name),
        b"cprt": _text("No copyright"),
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(*D50_XYZ),
        b"chad": b"sf32\0\0\0\0" + _fixed(*adaptation.flat),
    }
    if grey:
        tags[b"kTRC"] = tone
    else:
        for channel, colorant in zip((b"r", b"g", b"b"), colorants.T, strict=True):
            tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + _fixed(*colorant), channel + b"TRC": tone}

    table, body = struct.pack(">I", len(tags)), b""
    start = ICC_HEADER_LENGTH + 4 + 12 * len(tags)
    for signature, content in tags.items():
        table += struct.pack(">4sII", signature, start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    space, date = b"GRAY" if grey else b"RGB ", (2022, 1, 1, 0, 0, 0)
    header = struct.pack(">I4xI4s4s4s6H4s28x", start + len(body), 0x04300000, b"mntr", space, b"XYZ ", *date, b"acsp")
    return (header + _fixed(*D50_XYZ)).ljust(ICC_HEADER_LENGTH, b"\0") + table + body


def _fixed(*values: float) -> bytes:
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def _text(text: str) -> bytes:
    return b"mluc" + struct.pack(">4xII4sII", 1, 12, b"enUS", 2 * len(text), 28) + text.encode("utf-16-be")
