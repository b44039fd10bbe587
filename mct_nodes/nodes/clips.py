"""The nodes for clips: drift removal on frames, and the nodes that stream a VIDEO."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from ..curves import Curves
from ..host import host
from ..ops.slicing.blend_modes import PARTS, WHOLE
from ..style import Style
from ..temporal.drift import DRIFT, REMOVALS, Drift, fix_clip_drift
from ..video import fix_video_drift, grade_video, join_videos, slice_video
from .base import MAX_FRAME, ModelNode, Node, Output, Schema, field, model_field, reported, strength_field

if TYPE_CHECKING:
    from ..io.video import Video

VIDEO_FIELD = field("VIDEO", "Of any length: only a few frames are in memory at a time.")
REMOVE_FIELD = field(
    list(REMOVALS),
    "drift and flicker holds each shot to its opening colour. flicker only keeps slow changes.",
    default=DRIFT,
)
PART_FIELD = field(
    list(PARTS), "Apply all of the change, or only its brightness or colour.", default=WHOLE, advanced=True
)
ANCHOR_FIELDS = {
    "first": field("IMAGE", "The picture that the start must match. Of a batch, such as the clip before, the last."),
    "last": field("IMAGE", "The picture that the end must match. Of a batch, such as the clip after, the first."),
}
DRIFT_ALIASES = ("deflicker", "color drift", "colour drift", "color shift", "flicker")


class MCTFixClipDrift(Node):
    TITLE = "Fix Clip Drift"
    DESCRIPTION = (
        "Measures how the colour of the same things changes from frame to frame, and makes the curves that take drift "
        "and flicker out of each shot. Pans, cuts, fades and lamps stay."
    )
    SEARCH_ALIASES = (*DRIFT_ALIASES, "match first frame")
    RETURN_TYPES = ("MCT_CURVES",)
    RETURN_NAMES = ("curves",)
    OUTPUT_TOOLTIPS = ("One global grade for each frame, for Curve Slice.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {"image": field("IMAGE", "The frames, at any size."), "remove": REMOVE_FIELD},
            "optional": ANCHOR_FIELDS,
        }

    def run(
        self, image: Tensor, remove: str = DRIFT, first: Tensor | None = None, last: Tensor | None = None
    ) -> Output:
        drift = fix_clip_drift(image, first, last, remove, progress=host.progress())
        return reported((drift.curves.to(host.output_device(image.device)),), drift.advice, [drift.summary])


class VideoNode(Node):
    RETURN_TYPES = ("VIDEO",)
    OUTPUT_TOOLTIPS = ("With its sound, frame rate, bit depth and colour tags. Save Video stores it as it is.",)


class MCTFixVideoDrift(VideoNode):
    TITLE = "Fix Video Drift"
    DESCRIPTION = "Takes colour drift and flicker out of each shot of a video of any length. Pans, cuts and fades stay."
    SEARCH_ALIASES = DRIFT_ALIASES

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {"video": VIDEO_FIELD, "remove": REMOVE_FIELD, "strength": strength_field()},
            "optional": ANCHOR_FIELDS,
        }

    def run(
        self,
        video: Any,
        remove: str = DRIFT,
        strength: float = 1.0,
        first: Tensor | None = None,
        last: Tensor | None = None,
    ) -> Output:
        path = _new_file()
        drift = fix_video_drift(_source(video), path, first, last, remove, strength, progress=host.progress())
        return _result(path, drift.advice, [drift])


class MCTJoinVideos(VideoNode):
    TITLE = "Join Videos"
    DESCRIPTION = (
        "Puts one video after another, with sound, and matches the second one's colour to the end of the first."
    )
    SEARCH_ALIASES = ("join clips", "concatenate videos", "merge videos", "extend video", "color jump")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "video": field("VIDEO", "The first clip. Its colour stays as it is."),
                "next_video": field("VIDEO", "The clip that continues it, of the same size."),
                "overlap": field(
                    "INT",
                    "How many frames at the start of next_video repeat the end of the first clip. They are dropped.",
                    default=0,
                    min=0,
                    max=MAX_FRAME,
                ),
                "remove": REMOVE_FIELD,
            }
        }

    def run(self, video: Any, next_video: Any, overlap: int = 0, remove: str = DRIFT) -> Output:
        path = _new_file()
        drifts = join_videos([_source(video), _source(next_video)], path, overlap, remove, progress=host.progress())
        return _result(path, drifts[0].join_advice, drifts)


class MCTGradeVideo(VideoNode, ModelNode):
    TITLE = "Grade Video"
    DESCRIPTION = "Runs a model over a video of any length, steady within each shot and following its fades."
    SEARCH_ALIASES = ("long video", "retouch video", "dehaze video", "video style", "color grade video")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "video": VIDEO_FIELD,
                "model": model_field("retouch-lite.safetensors"),
                "strength": strength_field(),
                "part": PART_FIELD,
            },
            "optional": {"style": field("MCT_STYLE", "From Style Reference. Only style models take it.")},
        }

    def run(
        self, video: Any, model: str, strength: float = 1.0, part: str = WHOLE, style: Style | None = None
    ) -> Output:
        path = _new_file()
        grade_video(_source(video), path, host.model(model), strength, style, part, progress=host.progress())
        return _result(path)


class MCTSliceVideo(VideoNode):
    TITLE = "Curve Slice Video"
    DESCRIPTION = "Applies curves, such as a saved look, to a video of any length."
    SEARCH_ALIASES = ("apply curves to video", "apply look", "long video")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "video": VIDEO_FIELD,
                "curves": field("MCT_CURVES", "Frame i takes curves i, and the last ones repeat."),
                "strength": strength_field(),
                "part": PART_FIELD,
            }
        }

    def run(self, video: Any, curves: Curves, strength: float = 1.0, part: str = WHOLE) -> Output:
        path = _new_file()
        slice_video(_source(video), path, curves, strength, part, progress=host.progress())
        return _result(path)


def _source(video: Any) -> "Path | Video":
    """From ComfyUI's VIDEO, or from a path where there is no ComfyUI. Release 0.3.64 has no trimming or bit depth."""
    if isinstance(video, str | Path):
        return Path(video)
    from ..io.video import VideoFile, VideoFrames

    if host.is_video_file(video):
        source, window = video.get_stream_source(), getattr(video, "get_active_trim_window", lambda: (0.0, 0.0))()
        return VideoFile(Path(source) if isinstance(source, str) else source, *window)
    parts, bits = video.get_components(), getattr(video, "get_bit_depth", lambda: 8)()
    sound = (parts.audio["waveform"][0], int(parts.audio["sample_rate"])) if parts.audio else ()
    return VideoFrames(parts.images, parts.frame_rate, bits, *sound)


def _new_file() -> Path:
    return host.temp_folder() / f"mct-{uuid.uuid4().hex}.mp4"


def _result(path: Path, warnings: Sequence[str] = (), drifts: Sequence[Drift] = ()) -> Output:
    return reported((host.video_from_file(path),), warnings, [drift.summary for drift in drifts])


NODES = (MCTFixClipDrift, MCTFixVideoDrift, MCTJoinVideos, MCTGradeVideo, MCTSliceVideo)
