"""The nodes that save and load files."""

from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from .. import Curves, plot
from ..grading import global_grade, lut
from ..host import fingerprint, host
from ..io import curves as curve_files
from ..io.cube import write_cube
from ..ops.thumbnail import with_thumbnail
from .base import MAX_FRAME, Node, Output, Schema, field, reported, strength_field, validated

NO_CURVES = "(none saved yet)"


def prefix_field(default: str) -> tuple[Any, dict[str, Any]]:
    tooltip = "The file's name in ComfyUI's output folder. A number is added. %date:yyyy-MM-dd% works as in Save Image."
    return field("STRING", tooltip, default=default)


class SavingNode(Node):
    """Runs again once a file that it saved is gone, where ComfyUI would repeat "Saved" from its cache."""

    OUTPUT_NODE = True
    saved: ClassVar[set[Path]]
    losses: ClassVar[int]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.saved, cls.losses = set(), 0

    @classmethod
    def IS_CHANGED(cls, **_: object) -> int:
        gone = {path for path in cls.saved if not path.exists()}
        cls.saved -= gone
        cls.losses += len(gone)
        return cls.losses


class MCTSaveCurves(SavingNode):
    TITLE = "Save Curves"
    DESCRIPTION = "Saves curves, to apply them later to the full-size picture, a long clip or other photos."
    SEARCH_ALIASES = ("save grade", "save look", "save preset")
    RETURN_TYPES = ()

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "curves": field("MCT_CURVES", "The curves of a picture or a clip."),
                "filename_prefix": prefix_field("curves/MCT"),
                "global_look": field(
                    "BOOLEAN", "Save only their one global grade, for every frame and place.", default=False
                ),
            },
            "optional": {
                "image": field("IMAGE", "What the curves were made for, at any size. It makes a global look truer.")
            },
        }

    def run(
        self, curves: Curves, filename_prefix: str, global_look: bool = False, image: Tensor | None = None
    ) -> Output:
        size = (curves.fitted_to or (0, 0)) if image is None else (image.shape[1], image.shape[2])
        if global_look:
            curves = global_grade.global_look(curves, image)
        elif curves.thumbnail is None and image is not None:
            curves = with_thumbnail(curves, image)
        path = host.new_output(filename_prefix, curve_files.SUFFIX, size)
        curve_files.save_curves(path, curves, replace=False)
        self.saved.add(path)
        return reported((), saved=path)


class MCTLoadCurves(Node):
    TITLE = "Load Curves"
    DESCRIPTION = "Loads saved curves, or some frames of them, from ComfyUI's output or input folder."
    SEARCH_ALIASES = ("load grade", "load look", "load preset")
    RETURN_TYPES = ("MCT_CURVES",)
    RETURN_NAMES = ("curves",)
    OUTPUT_TOOLTIPS = ("For Curve Slice.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        names = list(host.curve_files()) or [NO_CURVES]
        frames: dict[str, Any] = {"default": 0, "min": 0, "max": MAX_FRAME}
        return {
            "required": {
                "file": field(names, "From Save Curves, or uploaded. Press R to list new files.", default=names[0]),
                "start_frame": field("INT", "The first frame to load, counted from 0.", **frames),
                "frame_count": field("INT", "How many frames to load. 0 is all the rest.", **frames),
            }
        }

    @classmethod
    def VALIDATE_INPUTS(cls, file: str | None = None) -> str | bool:
        return validated(host.curves_path, file)

    @classmethod
    def IS_CHANGED(cls, file: str | None = None, **_: object) -> str | None:
        return file and fingerprint(host.curves_path(file))

    def run(self, file: str, start_frame: int = 0, frame_count: int = 0) -> tuple[Curves]:
        curves = curve_files.load_curves(host.curves_path(file), start_frame, frame_count or None)
        return (curves.to(host.output_device(curves.knots.device)),)


class MCTSaveLUT(SavingNode):
    TITLE = "Save LUT"
    DESCRIPTION = (
        "Saves the .cube LUT that comes nearest to the curves on this picture, for Resolve, Premiere or Photoshop, "
        "and shows how near that is."
    )
    SEARCH_ALIASES = ("export lut", "cube", "3d lut", "resolve", "premiere")
    RETURN_TYPES = ("IMAGE",)
    RETURN_NAMES = ("comparison",)
    OUTPUT_TOOLTIPS = ("The first frame through the curves and through the LUT, and their difference.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The ungraded picture or frames, at any size, in sRGB or Rec.709."),
                "curves": field("MCT_CURVES", "One LUT is fitted to all their frames."),
                "filename_prefix": prefix_field("luts/MCT"),
                "size": field(
                    "INT",
                    "Points along each side.",
                    default=lut.DEFAULT_SIZE,
                    min=lut.MIN_SIZE,
                    max=lut.MAX_SIZE,
                    advanced=True,
                ),
                "strength": strength_field(),
            }
        }

    def run(
        self, image: Tensor, curves: Curves, filename_prefix: str, size: int = lut.DEFAULT_SIZE, strength: float = 1.0
    ) -> Output:
        fitted = lut.fit_lut(curves, image, size, strength)
        path = host.new_output(filename_prefix, ".cube", (image.shape[1], image.shape[2]))
        write_cube(path, fitted, path.stem, replace=False)
        self.saved.add(path)
        drawing = plot.lut_preview(fitted, curves, image, strength)
        result = (drawing.to(host.output_device(drawing.device)),)
        return reported(result, facts=[fitted.verdict], picture=drawing, saved=path)


NODES = (MCTSaveCurves, MCTLoadCurves, MCTSaveLUT)
