"""The Multi-Curve Translator: predict colour curves on a small copy, apply them at full size."""

from .curves import Curves
from .downsampling import downsample
from .errors import InputError
from .fitting import fit_curves
from .model import Model, load
from .slicing import slice_curves
from .style import style_reference

__all__ = ["Curves", "InputError", "Model", "downsample", "fit_curves", "load", "slice_curves", "style_reference"]
