"""The Multi-Curve Translator: predict colour curves on a small copy, apply them at full size."""

from .curves import Curves
from .errors import InputError
from .fitting import align_edit, fit_curves, fix_edit_drift, paste_edit
from .grading.adjust import adjust_curves
from .grading.global_grade import global_look
from .grading.lut import fit_lut
from .grading.transfer import slice_curves
from .io.cube import write_cube
from .io.curves import load_curves, save_curves
from .model import Model, load
from .ops.resize import downsample
from .style import style_reference
from .temporal import fix_clip_drift
from .video import fix_video_drift, grade_video, join_videos, slice_video

__all__ = [
    "Curves",
    "InputError",
    "Model",
    "adjust_curves",
    "align_edit",
    "downsample",
    "fit_curves",
    "fit_lut",
    "fix_clip_drift",
    "fix_edit_drift",
    "fix_video_drift",
    "global_look",
    "grade_video",
    "join_videos",
    "load",
    "load_curves",
    "paste_edit",
    "save_curves",
    "slice_curves",
    "slice_video",
    "style_reference",
    "write_cube",
]
