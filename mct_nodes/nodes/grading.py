"""The nodes that apply, adjust and show curves."""

from typing import Any

from torch import Tensor

from .. import Curves, plot
from ..grading.adjust import MAX_SHARE, adjust_curves
from ..grading.transfer import ANOTHER_PICTURE, for_picture
from ..host import host
from ..ops.masks import selects_nothing
from ..ops.slicing import slice_curves
from ..ops.slicing.blend_modes import PARTS, WHOLE
from .base import MAX_FRAME, Node, Output, Schema, field, reported, strength_field
from .wiring import squashed_side


class MCTCurveSlice(Node):
    TITLE = "Curve Slice"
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
                "part": field(
                    list(PARTS),
                    "Apply all of the change, or only its brightness or colour.",
                    default=WHOLE,
                    advanced=True,
                ),
            },
        }

    @classmethod
    def IS_CHANGED(cls, **_: object) -> int:
        """The side of a small square that is wired to come out as the result, or 0. Its notice follows the wiring."""
        running = host.running_node()
        return (running and squashed_side(*running)) or 0

    def run(
        self,
        image: Tensor,
        curves: Curves,
        strength: float = 1.0,
        invert_mask: bool = False,
        mask: Tensor | None = None,
        part: str = WHOLE,
    ) -> Output:
        suited = for_picture(curves, image)
        graded = slice_curves(
            image,
            suited,
            strength,
            mask,
            invert_mask,
            part,
            fallback_device=host.compute_device(),
            progress=host.progress(),
        )
        notices = _count_notices(len(image), len(suited))
        if graded.shape[1:3] == (side := self.IS_CHANGED(), side):
            notices.append(
                f"This is Downsample's {side} x {side} copy, so the result is small and squashed. "
                "Connect the full-size picture to image."
            )
        if mask is not None and selects_nothing(mask, invert_mask):
            notices.append("The mask is empty, so nothing changed. Paint it, disconnect it, or switch invert_mask.")
        if not suited.suits(graded.shape[1], graded.shape[2]):
            notices.append(
                "These curves were fitted to a picture of another shape. If that one was cropped, the light lands in "
                "the wrong place: the source of Fit Curves should be the uncropped frame."
            )
        return reported(
            (graded.to(host.output_device(graded.device)),), notices, [ANOTHER_PICTURE] * (suited is not curves)
        )


def _count_notices(frames: int, curves: int) -> list[str]:
    if curves in (1, frames):
        return []
    if frames == 1:
        return [
            f"These curves have {curves} frames, so one picture gave {curves} results. "
            "For one result from a file, set frame_count on Load Curves to 1."
        ]
    rest = "the last curves repeat" if curves < frames else "the rest are not used"
    return [f"These curves have {curves} frames and the image has {frames}, so {rest}."]


class MCTAdjustCurves(Node):
    TITLE = "Adjust Curves"
    DESCRIPTION = (
        "Chooses how much of the curves' change of brightness, contrast, tint and saturation to keep, and can hold "
        "black and white where they are. It goes before Curve Slice."
    )
    SEARCH_ALIASES = ("edit curves", "fine tune grade", "keep brightness", "remove tint", "hold black", "hold white")
    RETURN_TYPES = ("MCT_CURVES",)
    RETURN_NAMES = ("curves",)
    OUTPUT_TOOLTIPS = ("The adjusted curves, for Curve Slice.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        def share(change: str) -> tuple[Any, dict[str, Any]]:
            tooltip = f"How much to keep of {change}. 0 drops it, 1 keeps it and 2 doubles it."
            return field("FLOAT", tooltip, default=1.0, min=0.0, max=MAX_SHARE, step=0.05)

        return {
            "required": {
                "curves": field("MCT_CURVES", "The curves to adjust."),
                "brightness": share("the change of the picture's mean brightness"),
                "contrast": share("the change between dark and light tones, and between places"),
                "tint": share("the colour that greys take on"),
                "saturation": share("the change to the strength and hue of colours"),
                "hold_black": field("BOOLEAN", "Keep pure black black.", default=False),
                "hold_white": field("BOOLEAN", "Keep pure white white.", default=False),
            }
        }

    def run(
        self,
        curves: Curves,
        brightness: float = 1.0,
        contrast: float = 1.0,
        tint: float = 1.0,
        saturation: float = 1.0,
        hold_black: bool = False,
        hold_white: bool = False,
    ) -> tuple[Curves]:
        return (adjust_curves(curves, brightness, contrast, tint, saturation, hold_black, hold_white),)


class MCTPreviewCurves(Node):
    TITLE = "Preview Curves"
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


NODES = (MCTCurveSlice, MCTAdjustCurves, MCTPreviewCurves)
