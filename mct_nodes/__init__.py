"""The Multi-Curve Translator: predict colour curves on a small copy, apply them at full size."""

from .curves import Curves
from .downsampling import downsample
from .errors import InputError
from .model import Model, load
from .slicing import slice_curves

__all__ = ["Curves", "InputError", "Model", "downsample", "load", "slice_curves"]
