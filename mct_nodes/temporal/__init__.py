"""What treats a batch as a clip. It works on 64 x 64 thumbnails, on the CPU.

`flow` matches two frames, and `colour_change` fits the change of colour between them. On these, `tracking`, `intent`
and `drift` remove a clip's own drift, and `transitions`, `smoothing`, `fades` and `steady` keep a grade steady.
"""

from .drift import Drift, fix_clip_drift
from .fades import following_fades
from .steady import smooth_curves

__all__ = ["Drift", "fix_clip_drift", "following_fades", "smooth_curves"]
