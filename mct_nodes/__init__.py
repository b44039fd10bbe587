"""The Multi-Curve Translator: predict colour curves on a small copy, apply them at full size."""

from .curves import Curves
from .errors import InputError
from .fitting import fit_curves
from .grading.adjust import adjust_curves
from .grading.global_grade import global_look
from .grading.lut import fit_lut
from .grading.transfer import slice_curves
from .io.cube import write_cube
from .io.curves import load_curves, save_curves
from .model import Model, load
from .ops.resize import downsample
from .style import style_reference

__all__ = [
    "Curves",
    "InputError",
    "Model",
    "adjust_curves",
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
