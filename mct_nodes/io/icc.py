"""Takes pictures from their ICC profile to sRGB, and a change made there back to their own profile."""

import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pyvips

PROFILE = "icc-profile-data"


@functools.lru_cache(maxsize=32)
def is_srgb(profile: bytes) -> bool:
    """Judged by what the profile does, since sRGB goes by many names."""
    colours = np.array([list(itertools.product((40, 128, 230), repeat=3))], np.uint8)
    probe = pyvips.Image.new_from_array(colours, interpretation="srgb").copy()
    probe.set_type(pyvips.GValue.blob_type, PROFILE, profile)
    return bool((probe.icc_transform("srgb", embedded=True) - probe).abs().max() <= 1)


def to_srgb(image: pyvips.Image, depth: int) -> pyvips.Image:
    # Without compensation, the darkest ink of a CMYK file would come out grey.
    inked = image.interpretation == "cmyk"
    return image.icc_transform("srgb", embedded=True, depth=depth, black_point_compensation=inked)


def with_change(stored: pyvips.Image, before: pyvips.Image, after: pyvips.Image) -> pyvips.Image:
    """Adds the difference between two 16-bit sRGB pictures, so that colours beyond sRGB are not clipped to it."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "stored.icc")  # libvips takes it only from a file
        profile.write_bytes(stored.get(PROFILE))
        old, new = (
            first_bands(side, 3)
            .copy(interpretation="rgb16")
            .icc_transform(str(profile), input_profile="srgb", depth=16)
            for side in (before, after)
        )
    colours = ((new - old).linear(white_level(stored) / 65535, 0.5) + first_bands(stored, 3)).cast(stored.format)
    return colours.bandjoin(stored[3]) if stored.bands > 3 else colours


def first_bands(image: pyvips.Image, count: int) -> pyvips.Image:
    """libvips would copy them byte by byte even if there are no others."""
    return image[:count] if image.bands > count else image


def white_level(image: pyvips.Image) -> int:
    return 65535 if image.format == "ushort" else 255
