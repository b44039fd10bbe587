"""Solves for curves from a picture and an edit of it: to follow the edit's light, or to take out its drift."""

from .drift import DriftFix, fix_edit_drift
from .paste import align_edit, paste_edit
from .relight import Fit, check_locality, fit_curves
from .relight_frame import DEFAULT_LOCALITY

__all__ = [
    "DEFAULT_LOCALITY",
    "DriftFix",
    "Fit",
    "align_edit",
    "check_locality",
    "fit_curves",
    "fix_edit_drift",
    "paste_edit",
]
