"""Takes pictures from their ICC profile to sRGB, and a change made there back to their own profile."""

import functools
import io
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pyvips
from PIL import ImageCms

PROFILE = "icc-profile-data"
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
NO_TABLES = ImageCms.Flags.NOOPTIMIZE  # for a transform that is never run


@functools.lru_cache(maxsize=32)
def is_readable(profile: bytes, mode: str) -> bool:
    """Whether it leads from samples of Pillow's mode L, RGB or CMYK to sRGB. libvips would ignore it unsaid."""
    return _links(profile, SRGB, mode, "RGB")


@functools.lru_cache(maxsize=32)
def is_writable(profile: bytes) -> bool:
    """Whether it also leads from sRGB back to RGB samples. Those of scanners and cameras often do not."""
    return _links(SRGB, profile, "RGB", "RGB")


def _links(source: bytes, goal: bytes, source_mode: str, goal_mode: str) -> bool:
    try:
        ImageCms.buildTransform(io.BytesIO(source), io.BytesIO(goal), source_mode, goal_mode, flags=NO_TABLES)
    except ImageCms.PyCMSError:
        return False
    return True


@functools.lru_cache(maxsize=32)
def same_colours(one: bytes, other: bytes = b"", levels: int = 1) -> bool:
    """Judged by what two RGB profiles do, since each space goes by many names. An empty one is sRGB."""
    colours = np.array([list(itertools.product((40, 128, 230), repeat=3))], np.uint8)
    probe = pyvips.Image.new_from_array(colours, interpretation="srgb")
    first, second = (to_srgb(with_profile(probe, profile), 8) if profile else probe for profile in (one, other))
    return bool((first - second).abs().max() <= levels)


def with_profile(image: pyvips.Image, profile: bytes) -> pyvips.Image:
    image = image.copy()
    image.remove(PROFILE)
    if profile:
        image.set_type(pyvips.GValue.blob_type, PROFILE, profile)
    return image


def to_srgb(image: pyvips.Image, depth: int) -> pyvips.Image:
    # Without compensation, the darkest ink of a CMYK file would come out grey.
    inked = image.interpretation == "cmyk"
    return image.icc_transform("srgb", embedded=True, depth=depth, black_point_compensation=inked)


def from_srgb(image: pyvips.Image, profile: bytes) -> pyvips.Image:
    """Both of 16 bits."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stored.icc")  # libvips takes it only from a file
        path.write_bytes(profile)
        return image.copy(interpretation="rgb16").icc_transform(str(path), input_profile="srgb", depth=16)


def with_change(stored: pyvips.Image, before: pyvips.Image, after: pyvips.Image) -> pyvips.Image:
    """Adds the difference between two sRGB pictures, so that colours beyond sRGB are not clipped to it."""
    profile, scale = stored.get(PROFILE), white_level(stored) / 65535
    after = after if after.format == "ushort" else (after * 257).cast("ushort")
    if any(after.get(key) != stored.get(key) for key in ("width", "height", "bands")):  # no pixel has an old value
        return from_srgb(after, profile).linear(scale, 0.5).cast(stored.format)
    old, new = (from_srgb(first_bands(side, 3), profile) for side in (before, after))
    colours = ((new - old).linear(scale, 0.5) + first_bands(stored, 3)).cast(stored.format)
    return colours.bandjoin(stored[3]) if stored.bands > 3 else colours


def first_bands(image: pyvips.Image, count: int) -> pyvips.Image:
    """libvips would copy them byte by byte even if there are no others."""
    return image[:count] if image.bands > count else image


def white_level(image: pyvips.Image) -> int:
    return 65535 if image.format == "ushort" else 255
