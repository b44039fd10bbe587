"""The Multi-Curve Translator: predict colour curves on a small copy, apply them at full size."""

from .curve_files import load_curves, save_curves
from .curves import Curves
from .downsampling import downsample
from .errors import InputError
from .fitting import fit_curves
from .looks import global_look
from .lut import fit_lut, write_cube
from .model import Model, load
from .slicing import slice_curves
from .style import style_reference

__all__ = [
    "Curves",
    "InputError",
    "Model",
    "downsample",
    "fit_curves",
    "fit_lut",
    "global_look",
    "load",
    "load_curves",
    "save_curves",
    "slice_curves",
    "style_reference",
    "write_cube",
]
