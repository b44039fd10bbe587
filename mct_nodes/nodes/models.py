"""The nodes that run a trained network."""

from torch import Tensor

from .. import downsample, style_reference
from ..host import host
from ..ops.masks import selects_nothing
from ..ops.resize import DEFAULT_SIZE, MAX_SIZE, MIN_SIZE, MULTIPLE
from ..style import DEFAULT_WEIGHT, Style
from .base import ModelNode, Node, Output, Schema, field, frames_field, model_field, reported, shots_found


class MCTDownsample(Node):
    TITLE = "Downsample"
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


class MCTBackbone(ModelNode):
    TITLE = "MCT Backbone"
    DESCRIPTION = (
        "Looks at a small copy of a picture and predicts colour curves with a trained model. "
        "Curve Slice applies them to the full-size picture."
    )
    SEARCH_ALIASES = ("predict curves", "multi-curve translator", "mct model")
    RETURN_TYPES = ("MCT_CURVES",)
    RETURN_NAMES = ("curves",)
    OUTPUT_TOOLTIPS = ("A grid of colour curves for each frame, for Curve Slice.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The small copy from Downsample, in sRGB or Rec.709."),
                "model": model_field(),
                "frames": frames_field(),
            },
            "optional": {
                "style": field("MCT_STYLE", "From Style Reference. Style models need it, and the others take none."),
                "keep_size": field(
                    "BOOLEAN",
                    "Show the network the picture as it is, not at the size it was trained at. "
                    "The grid gets finer, and the result less reliable. It makes no difference to style-lite.",
                    default=False,
                    advanced=True,
                ),
            },
        }

    def run(
        self, image: Tensor, model: str, frames: str = "auto", style: Style | None = None, keep_size: bool = False
    ) -> Output:
        curves = host.model(model).predict(image, frames, keep_size, style, progress=host.progress())
        return reported((curves.to(host.output_device(image.device)),), facts=shots_found(curves))


class MCTStyleReference(Node):
    TITLE = "Style Reference"
    DESCRIPTION = "Turns a picture into a look that MCT Backbone copies: sky to sky, skin to skin."
    SEARCH_ALIASES = ("reference look", "mix looks", "reference image")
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
                    advanced=True,
                ),
            },
            "optional": {
                "mask": field("MASK", "Which part of the reference counts: white fully, black not at all. Any size."),
                "style": field("MCT_STYLE", "Another style, to mix with this one by weight."),
                "allow_empty_mask": field(
                    "BOOLEAN",
                    "Take the whole reference while its mask is unpainted. When off, an empty mask is an error.",
                    default=False,
                    advanced=True,
                ),
            },
        }

    def run(
        self,
        image: Tensor,
        invert_mask: bool = False,
        weight: float = DEFAULT_WEIGHT,
        mask: Tensor | None = None,
        style: Style | None = None,
        allow_empty_mask: bool = False,
    ) -> Output:
        facts = []
        if allow_empty_mask and mask is not None:
            if selects_nothing(mask, invert_mask):
                mask = None
            else:
                facts.append(
                    f"The look comes from where the mask is {'black' if invert_mask else 'painted or transparent'}."
                )
        return reported(
            (style_reference(image, mask, invert_mask, weight, style, progress=host.progress()),), facts=facts
        )


NODES = (MCTDownsample, MCTBackbone, MCTStyleReference)
