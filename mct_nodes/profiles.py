"""Takes pictures from their ICC profile to sRGB and back, without clipping what sRGB cannot show.

Such colours become values outside 0..1, which the slice carries around the curves.
"""

import functools
import itertools

import numpy as np
import pyvips


@functools.lru_cache(maxsize=32)
def is_srgb(profile: bytes) -> bool:
    """Judged by what the profile does, since sRGB goes by many names."""
    colours = np.array([list(itertools.product((40, 128, 230), repeat=3))], np.uint8)
    probe = pyvips.Image.new_from_array(colours, interpretation="srgb").copy()
    probe.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    return bool((probe.icc_transform("srgb", embedded=True) - probe).abs().max() <= 1)


def to_srgb(image: pyvips.Image) -> pyvips.Image:
    linear = image[:3].icc_import(embedded=True, pcs="xyz", intent="relative").XYZ2scRGB()
    encoded = (linear > 0.0031308).ifthenelse(linear ** (1 / 2.4) * 1.055 - 0.055, linear * 12.92)
    return encoded.bandjoin(image[3] / white_level(image)) if image.bands > 3 else encoded


def from_srgb(image: pyvips.Image, like: pyvips.Image) -> pyvips.Image:
    encoded = image[:3]
    linear = (encoded > 0.04045).ifthenelse(((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    absolute = linear.copy(interpretation="scrgb").scRGB2XYZ().copy()
    absolute.set_type(pyvips.GValue.blob_type, "icc-profile-data", like.get("icc-profile-data"))
    stored = absolute.icc_export(pcs="xyz", intent="relative", depth=16 if like.format == "ushort" else 8)
    return stored.bandjoin((image[3] * white_level(like)).rint().cast(like.format)) if image.bands > 3 else stored


def white_level(image: pyvips.Image) -> int:
    return 65535 if image.format == "ushort" else 255
