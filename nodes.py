"""The ComfyUI nodes: each is a schema and one call into the library."""

import logging
from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor

from .mct_nodes import Curves, curve_files, downsample, fit_curves, looks, lut, plot, slice_curves, style_reference
from .mct_nodes.curves import FRAME_MODES
from .mct_nodes.downsampling import DEFAULT_SIZE, MAX_SIZE, MIN_SIZE, MULTIPLE
from .mct_nodes.fitting import DEFAULT_LOCALITY
from .mct_nodes.host import fingerprint, host
from .mct_nodes.masks import selects_nothing
from .mct_nodes.slicing import MAX_STRENGTH
from .mct_nodes.slicing.parts import PARTS, WHOLE
from .mct_nodes.style import DEFAULT_WEIGHT, Style

Schema = dict[str, dict[str, tuple[Any, dict[str, Any]]]]
Output = tuple[Any, ...] | dict[str, Any]
NO_CURVES = "(none saved yet)"
MAX_FRAME = 10_000_000
log = logging.getLogger("mct")


def field(kind: str | list[str], tooltip: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    return kind, {"tooltip": tooltip, **options}


def frames_field() -> tuple[Any, dict[str, Any]]:
    return field(
        list(FRAME_MODES),
        "How to read a batch. auto keeps each shot of a clip steady, and unrelated pictures independent. "
        "separate takes each picture alone. locked gives the whole batch one global grade.",
        default="auto",
    )


def strength_field() -> tuple[Any, dict[str, Any]]:
    tooltip = "0 changes nothing, 1 applies the curves, 2 doubles their effect."
    return field("FLOAT", tooltip, default=1.0, min=0.0, max=MAX_STRENGTH, step=0.05)


def prefix_field(default: str) -> tuple[Any, dict[str, Any]]:
    return field("STRING", "The file's name in ComfyUI's output folder. A number is added.", default=default)


def reported(
    result: tuple[Any, ...], warnings: Sequence[str] = (), facts: Sequence[str] = (), picture: Tensor | None = None
) -> Output:
    """The node's outputs, and what it shows on itself. Warnings also go to the log."""
    for warning in warnings:
        log.warning("MCT: %s", warning)
    shown = {} if picture is None else host.show_images(picture)
    if texts := [*facts, *warnings]:
        host.show(" ".join(texts))
        shown["text"] = texts
    return {"ui": shown, "result": result} if shown else result


def shots_found(curves: Curves) -> list[str]:
    if curves.shots is None:
        return []
    if curves.shots == len(curves):
        return [f"{len(curves)} separate pictures."]
    return [f"{len(curves)} frames, {curves.shots} shot{'s' * (curves.shots > 1)}."]


class Node:
    CATEGORY = "MCT"
    FUNCTION = "run"
    SEARCH_ALIASES: ClassVar[Sequence[str]]


class MCTDownsample(Node):
    DESCRIPTION = "Makes the small copy of a picture that MCT Backbone looks at."
    RETURN_TYPES = ("IMAGE",)
    SEARCH_ALIASES = ("thumbnail", "proxy", "shrink", "area resize")
    OUTPUT_TOOLTIPS = ("The small copy, clamped to 0..1.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The full-size picture or frames."),
                "size": field(
                    "INT",
                    "The side of the small square, in pixels. 256 suits every shipped model.",
                    default=DEFAULT_SIZE,
                    min=MIN_SIZE,
                    max=MAX_SIZE,
                    step=MULTIPLE,
                ),
            },
            "optional": {
                "keep_shape": field(
                    "BOOLEAN",
                    "Keep the picture's shape at the same area, in multiples of 16, as a diffusion model wants it.",
                    default=False,
                ),
            },
        }

    def run(self, image: Tensor, size: int = DEFAULT_SIZE, keep_shape: bool = False) -> tuple[Tensor]:
        small = downsample(image, size, keep_shape, progress=host.progress())
        return (small.to(host.output_device(small.device)),)


class MCTBackbone(Node):
    DESCRIPTION = (
        "Looks at a small copy of a picture and predicts the colour curves that dehaze, retouch or restyle it, "
        "or change its time of day or season."
    )
    SEARCH_ALIASES = ("dehaze", "retouch", "auto color", "enhance", "day to dusk", "sunset", "autumn", "season")
    RETURN_TYPES = ("MCT_CURVES",)
    RETURN_NAMES = ("curves",)
    OUTPUT_TOOLTIPS = ("A grid of colour curves for each frame, for Curve Slice.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The small copy from Downsample, in sRGB or Rec.709."),
                "model": field(
                    host.model_names(),
                    "The weights, named task-backbone. Put your own in ComfyUI's models/mct folder.",
                    default="dehaze-lite.safetensors",
                ),
                "frames": frames_field(),
            },
            "optional": {
                "style": field("MCT_STYLE", "From Style Reference. Style models need it, and the others take none."),
                "keep_size": field(
                    "BOOLEAN",
                    "Show the network the picture as it is, not at the size it was trained at. "
                    "The grid gets finer, and the result less reliable. It makes no difference to style-lite.",
                    default=False,
                ),
            },
        }

    @classmethod
    def IS_CHANGED(cls, model: str | None = None, **_: object) -> str | None:
        return model and fingerprint(host.model_path(model))

    def run(
        self, image: Tensor, model: str, frames: str = "auto", style: Style | None = None, keep_size: bool = False
    ) -> Output:
        curves = host.model(model).predict(image, frames, keep_size, style, progress=host.progress())
        return reported((curves.to(host.output_device(image.device)),), facts=shots_found(curves))


class MCTCurveSlice(Node):
    DESCRIPTION = "Applies colour curves to the full-size picture in one pass, keeping every detail."
    RETURN_TYPES = ("IMAGE",)
    SEARCH_ALIASES = ("apply curves", "color grade", "colour grade")
    OUTPUT_TOOLTIPS = ("The graded picture, at its full size and with its alpha.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The full-size original, in sRGB or Rec.709; not the small copy."),
                "curves": field("MCT_CURVES", "Frame i takes curves i, and the last ones repeat."),
                "strength": strength_field(),
                "invert_mask": field("BOOLEAN", "Apply the curves where the mask is black.", default=False),
            },
            "optional": {
                "mask": field("MASK", "Where to apply the curves: white fully, black not at all. Any size."),
                "part": field(list(PARTS), "Apply all of the change, or only its brightness or colour.", default=WHOLE),
            },
        }

    def run(
        self,
        image: Tensor,
        curves: Curves,
        strength: float = 1.0,
        invert_mask: bool = False,
        mask: Tensor | None = None,
        part: str = WHOLE,
    ) -> Output:
        graded = slice_curves(
            image,
            curves,
            strength,
            mask,
            invert_mask,
            part,
            spare_device=host.compute_device(),
            progress=host.progress(),
        )
        notices = []
        if mask is not None and selects_nothing(mask, invert_mask):
            notices.append("The mask is empty, so nothing changed. Paint it, disconnect it, or switch invert_mask.")
        if not curves.suits(graded.shape[1], graded.shape[2]):
            notices.append(
                "These curves were fitted to a picture of another shape. If that one was cropped, the light lands in "
                "the wrong place: the source of Fit Curves should be the uncropped frame."
            )
        return reported((graded.to(host.output_device(graded.device)),), notices)


class MCTStyleReference(Node):
    DESCRIPTION = "Turns a picture into a look that MCT Backbone copies: sky to sky, skin to skin."
    SEARCH_ALIASES = ("color match", "colour match", "color transfer", "style transfer", "deflicker", "color drift")
    RETURN_TYPES = ("MCT_STYLE",)
    RETURN_NAMES = ("style",)
    OUTPUT_TOOLTIPS = ("For the style input of MCT Backbone, or of another Style Reference.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The look, in sRGB or Rec.709, at any size. Frame i takes reference i."),
                "invert_mask": field("BOOLEAN", "Take the look from where the mask is black.", default=False),
                "weight": field(
                    "FLOAT",
                    "This reference's share when another style is connected: 1 is this one alone, 0 the other alone.",
                    default=DEFAULT_WEIGHT,
                    min=0.0,
                    max=1.0,
                    step=0.05,
                ),
            },
            "optional": {
                "mask": field("MASK", "Which part of the reference counts: white fully, black not at all. Any size."),
                "style": field("MCT_STYLE", "Another style, to mix with this one by weight."),
            },
        }

    def run(
        self,
        image: Tensor,
        invert_mask: bool = False,
        weight: float = DEFAULT_WEIGHT,
        mask: Tensor | None = None,
        style: Style | None = None,
    ) -> tuple[Style]:
        return (style_reference(image, mask, invert_mask, weight, style, progress=host.progress()),)


class MCTFitCurves(Node):
    DESCRIPTION = (
        "Solves for the curves that give a picture the light and colour of an edit of it, made by any model at any "
        "size. Curve Slice then puts them on the full-size original."
    )
    SEARCH_ALIASES = ("color match", "color fix", "color shift", "inpaint seam", "relight", "full resolution edit")
    RETURN_TYPES = ("MCT_CURVES", "MASK")
    RETURN_NAMES = ("curves", "missed")
    OUTPUT_TOOLTIPS = (
        "A grid of colour curves for each frame, for Curve Slice.",
        "White where curves cannot give the target, as where it was redrawn. It has the source's size and frame.",
    )

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "source": field("IMAGE", "The picture to change, uncropped and at any size, in sRGB or Rec.709."),
                "target": field("IMAGE", "How it should look. It may be resized, shifted, cropped or partly redrawn."),
                "frames": frames_field(),
                "invert_mask": field("BOOLEAN", "Fit where the mask is black, as around an inpaint.", default=False),
                "locality": field(
                    "FLOAT",
                    "0 is one grade for the whole picture. 1 follows very local light.",
                    default=DEFAULT_LOCALITY,
                    min=0.0,
                    max=1.0,
                    step=0.05,
                ),
            },
            "optional": {
                "mask": field("MASK", "Where on the source to fit. The rest takes its curves from around it. Any size.")
            },
        }

    def run(
        self,
        source: Tensor,
        target: Tensor,
        frames: str = "auto",
        invert_mask: bool = False,
        locality: float = DEFAULT_LOCALITY,
        mask: Tensor | None = None,
    ) -> Output:
        fit = fit_curves(source, target, locality, mask, invert_mask, frames, progress=host.progress())
        device = host.output_device(source.device)
        notices = [f"{fit.advice} To copy another picture's look, use Style Reference."] if fit.advice else []
        return reported((fit.curves.to(device), fit.missed.to(device)), notices, shots_found(fit.curves))


class MCTPreviewCurves(Node):
    DESCRIPTION = "Draws the curves, and a map of where they change the picture."
    SEARCH_ALIASES = ("plot curves", "show curves", "tone curve")
    RETURN_TYPES = ("IMAGE",)
    OUTPUT_TOOLTIPS = ("The drawing.",)
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "curves": field("MCT_CURVES", "The curves to draw."),
                "frame": field("INT", "Which frame, from 0. The last one repeats.", default=0, min=0, max=MAX_FRAME),
            },
            "optional": {"image": field("IMAGE", "The picture, at any size. Without it, the map is for middle grey.")},
        }

    def run(self, curves: Curves, frame: int = 0, image: Tensor | None = None) -> Output:
        drawing = plot.preview(curves, image, frame)
        return reported((drawing.to(host.output_device(drawing.device)),), picture=drawing)


class MCTSaveCurves(Node):
    DESCRIPTION = "Saves curves, to apply them later to the full-size picture, a long clip or other photos."
    SEARCH_ALIASES = ("save grade", "save look", "save preset")
    RETURN_TYPES = ()
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "curves": field("MCT_CURVES", "The curves of a picture or a clip."),
                "filename_prefix": prefix_field("curves/MCT"),
                "global_look": field("BOOLEAN", "Reduce them to one grade, which suits other photos.", default=False),
            },
            "optional": {
                "image": field("IMAGE", "What the curves were made for, at any size. It makes a global look truer.")
            },
        }

    def run(
        self, curves: Curves, filename_prefix: str, global_look: bool = False, image: Tensor | None = None
    ) -> Output:
        path = host.new_output(filename_prefix, curve_files.SUFFIX)
        curve_files.save_curves(path, looks.global_look(curves, image) if global_look else curves)
        return reported((), facts=[f"Saved {path.name}."])


class MCTLoadCurves(Node):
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
                "file": field(names, "From Save Curves. Press R to list new files.", default=names[0]),
                "start_frame": field("INT", "The first frame to load, counted from 0.", **frames),
                "frame_count": field("INT", "How many frames to load. 0 is all the rest.", **frames),
            }
        }

    @classmethod
    def IS_CHANGED(cls, file: str | None = None, **_: object) -> str | None:
        return file and fingerprint(host.curves_path(file))

    def run(self, file: str, start_frame: int = 0, frame_count: int = 0) -> tuple[Curves]:
        curves = curve_files.load_curves(host.curves_path(file), start_frame, frame_count or None)
        return (curves.to(host.output_device(curves.knots.device)),)


class MCTSaveLUT(Node):
    DESCRIPTION = (
        "Saves the .cube LUT that comes nearest to the curves on this picture, for Resolve, Premiere or Photoshop, "
        "and shows how near that is."
    )
    SEARCH_ALIASES = ("export lut", "cube", "3d lut", "resolve", "premiere")
    RETURN_TYPES = ("IMAGE",)
    RETURN_NAMES = ("comparison",)
    OUTPUT_TOOLTIPS = ("The first frame through the curves and through the LUT, and their difference.",)
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The ungraded picture or frames, at any size, in sRGB or Rec.709."),
                "curves": field("MCT_CURVES", "One LUT is fitted to all their frames."),
                "filename_prefix": prefix_field("luts/MCT"),
                "size": field(
                    "INT", "Points along each side.", default=lut.DEFAULT_SIZE, min=lut.MIN_SIZE, max=lut.MAX_SIZE
                ),
                "strength": strength_field(),
            }
        }

    def run(
        self, image: Tensor, curves: Curves, filename_prefix: str, size: int = lut.DEFAULT_SIZE, strength: float = 1.0
    ) -> Output:
        fitted = lut.fit_lut(curves, image, size, strength)
        path = host.new_output(filename_prefix, ".cube")
        lut.write_cube(path, fitted, path.stem)
        drawing = plot.lut_preview(fitted, curves, image, strength)
        result = (drawing.to(host.output_device(drawing.device)),)
        return reported(result, facts=[f"Saved {path.name}.", fitted.verdict], picture=drawing)


NODES = {
    MCTDownsample: "Downsample",
    MCTBackbone: "MCT Backbone",
    MCTCurveSlice: "Curve Slice",
    MCTStyleReference: "Style Reference",
    MCTFitCurves: "Fit Curves",
    MCTPreviewCurves: "Preview Curves",
    MCTSaveCurves: "Save Curves",
    MCTLoadCurves: "Load Curves",
    MCTSaveLUT: "Save LUT",
}
NODE_CLASS_MAPPINGS = {node.__name__: node for node in NODES}
NODE_DISPLAY_NAME_MAPPINGS = {node.__name__: name for node, name in NODES.items()}
