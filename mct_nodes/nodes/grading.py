"""The nodes that apply and show curves."""

from torch import Tensor

from .. import Curves, plot, slice_curves
from ..host import host
from ..ops.masks import selects_nothing
from ..ops.slicing.blend_modes import PARTS, WHOLE
from .base import MAX_FRAME, Node, Output, Schema, field, reported, strength_field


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
            fallback_device=host.compute_device(),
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


NODES = (MCTCurveSlice, MCTPreviewCurves)
