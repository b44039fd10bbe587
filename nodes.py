"""The ComfyUI nodes: each is a schema and one call into the library."""

from typing import Any

from torch import Tensor

from .mct_nodes import Curves, downsample, slice_curves
from .mct_nodes.downsampling import DEFAULT_SIZE, MAX_SIZE, MIN_SIZE, MULTIPLE
from .mct_nodes.host import host
from .mct_nodes.model import FRAME_MODES
from .mct_nodes.slicing import MAX_STRENGTH
from .mct_nodes.tensors import selects_nothing

Schema = dict[str, dict[str, tuple[Any, dict[str, Any]]]]


def field(kind: str | list[str], tooltip: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    return kind, {"tooltip": tooltip, **options}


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
    DESCRIPTION = "Looks at a small copy of a picture and predicts the colour curves that dehaze or retouch it."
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
                "frames": field(
                    list(FRAME_MODES),
                    "How to read a batch. auto and separate give each picture its own curves. "
                    "locked gives the whole batch one global grade, so a clip cannot flicker.",
                    default="auto",
                ),
            },
            "optional": {
                "style": field("MCT_STYLE", "A reference look, for models that take one. Dehaze and retouch do not."),
                "keep_size": field(
                    "BOOLEAN",
                    "Show the network the picture as it is, not at the size it was trained at. "
                    "The grid gets finer, and the result less reliable.",
                    default=False,
                ),
            },
        }

    @classmethod
    def IS_CHANGED(cls, model: str | None = None, **_: object) -> str | None:
        return model and host.fingerprint(model)

    def run(
        self, image: Tensor, model: str, frames: str = "auto", style: object = None, keep_size: bool = False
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
    ) -> tuple[Tensor] | dict[str, Any]:
        graded = slice_curves(
            image, curves, strength, mask, invert_mask, spare_device=host.compute_device(), progress=host.progress()
        )
        result = (graded.to(host.output_device(graded.device)),)
        if mask is None or not selects_nothing(mask, invert_mask):
            return result
        notice = "The mask is empty, so nothing changed. Paint it, disconnect it, or switch invert_mask."
        host.notify(notice)
        return {"ui": {"text": [notice]}, "result": result}


NODE_CLASS_MAPPINGS = {node.__name__: node for node in (MCTDownsample, MCTBackbone, MCTCurveSlice)}
NODE_DISPLAY_NAME_MAPPINGS = {
    "MCTDownsample": "Downsample",
    "MCTBackbone": "MCT Backbone",
    "MCTCurveSlice": "Curve Slice",
}
