"""The ComfyUI nodes: each is a schema and one call into the library."""

from typing import Any

from torch import Tensor

from .mct_nodes import Curves, downsample, fit_curves, slice_curves, style_reference
from .mct_nodes.curves import FRAME_MODES
from .mct_nodes.downsampling import DEFAULT_SIZE, MAX_SIZE, MIN_SIZE, MULTIPLE
from .mct_nodes.fitting import DEFAULT_LOCALITY
from .mct_nodes.host import host
from .mct_nodes.slicing import MAX_STRENGTH
from .mct_nodes.style import DEFAULT_WEIGHT, Style
from .mct_nodes.tensors import selects_nothing

Schema = dict[str, dict[str, tuple[Any, dict[str, Any]]]]
Output = tuple[Any, ...] | dict[str, Any]


def field(kind: str | list[str], tooltip: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    return kind, {"tooltip": tooltip, **options}


def frames_field() -> tuple[Any, dict[str, Any]]:
    return field(
        list(FRAME_MODES),
        "How to read a batch. auto and separate give each picture its own curves. "
        "locked gives the whole batch one global grade, so a clip cannot flicker.",
        default="auto",
    )


def with_notices(result: tuple[Any, ...], notices: list[str]) -> Output:
    if not notices:
        return result
    host.notify(" ".join(notices))
    return {"ui": {"text": notices}, "result": result}


class Node:
    CATEGORY = "MCT"
    FUNCTION = "run"


class MCTDownsample(Node):
    DESCRIPTION = "Makes the small copy of a picture that MCT Backbone looks at."
    RETURN_TYPES = ("IMAGE",)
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
        return model and host.fingerprint(model)

    def run(
        self, image: Tensor, model: str, frames: str = "auto", style: Style | None = None, keep_size: bool = False
    ) -> tuple[Curves]:
        curves = host.model(model).predict(image, frames, keep_size, style, progress=host.progress())
        return (curves.to(host.output_device(image.device)),)


class MCTCurveSlice(Node):
    DESCRIPTION = "Applies colour curves to the full-size picture in one pass, keeping every detail."
    RETURN_TYPES = ("IMAGE",)
    OUTPUT_TOOLTIPS = ("The graded picture, at its full size and with its alpha.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The full-size original, in sRGB or Rec.709; not the small copy."),
                "curves": field("MCT_CURVES", "Frame i takes curves i, and the last ones repeat."),
                "strength": field(
                    "FLOAT",
                    "0 changes nothing, 1 applies the curves, 2 doubles their effect.",
                    default=1.0,
                    min=0.0,
                    max=MAX_STRENGTH,
                    step=0.05,
                ),
                "invert_mask": field("BOOLEAN", "Apply the curves where the mask is black.", default=False),
            },
            "optional": {"mask": field("MASK", "Where to apply the curves: white fully, black not at all. Any size.")},
        }

    def run(
        self,
        image: Tensor,
        curves: Curves,
        strength: float = 1.0,
        invert_mask: bool = False,
        mask: Tensor | None = None,
    ) -> Output:
        graded = slice_curves(
            image, curves, strength, mask, invert_mask, spare_device=host.compute_device(), progress=host.progress()
        )
        notices = []
        if mask is not None and selects_nothing(mask, invert_mask):
            notices.append("The mask is empty, so nothing changed. Paint it, disconnect it, or switch invert_mask.")
        if not curves.suits(graded.shape[1], graded.shape[2]):
            notices.append(
                "These curves were fitted to a picture of another shape. If that one was cropped, the light lands in "
                "the wrong place: the source of Fit Curves should be the uncropped frame."
            )
        return with_notices((graded.to(host.output_device(graded.device)),), notices)


class MCTStyleReference(Node):
    DESCRIPTION = "Turns a picture into a look that MCT Backbone copies: sky to sky, skin to skin."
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
        return with_notices((fit.curves.to(device), fit.missed.to(device)), notices)


NODE_DISPLAY_NAME_MAPPINGS = {
    "MCTDownsample": "Downsample",
    "MCTBackbone": "MCT Backbone",
    "MCTCurveSlice": "Curve Slice",
    "MCTStyleReference": "Style Reference",
    "MCTFitCurves": "Fit Curves",
}
NODE_CLASS_MAPPINGS = {
    node.__name__: node for node in (MCTDownsample, MCTBackbone, MCTCurveSlice, MCTStyleReference, MCTFitCurves)
}
