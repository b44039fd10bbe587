"""The nodes that work from a picture and an edit of it."""

from torch import Tensor

from ..fitting import DEFAULT_LOCALITY, align_edit, fit_curves, fix_edit_drift
from ..host import host
from .base import Node, Output, Schema, field, frames_field, reported, shots_found


class MCTFitCurves(Node):
    TITLE = "Fit Curves"
    DESCRIPTION = (
        "Solves for the curves that give a picture the light and colour of an edit of it, made by any model at any "
        "size. Curve Slice then puts them on the full-size original."
    )
    SEARCH_ALIASES = ("relight", "full resolution edit", "color match", "detail transfer", "colorize")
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
                "invert_mask": field(
                    "BOOLEAN", "Fit where the mask is black, and not where it is white.", default=False
                ),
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
        return reported(
            (fit.curves.to(device), fit.missed.to(device)), notices, [*shots_found(fit.curves), fit.summary]
        )


class MCTFixEditDrift(Node):
    TITLE = "Fix Edit Drift"
    DESCRIPTION = (
        "Solves for the curves that give an edit its original's colours back, without undoing what was meant to "
        "change. With a mask, they also close an inpaint's seam. Curve Slice then puts them on the edit."
    )
    SEARCH_ALIASES = ("color drift", "color shift", "color fix", "color match", "inpaint seam", "kontext", "qwen edit")
    RETURN_TYPES = ("MCT_CURVES", "MASK")
    RETURN_NAMES = ("curves", "changed")
    OUTPUT_TOOLTIPS = (
        "A grid of colour curves for each frame, for Curve Slice on the edit.",
        "White where the edit changed the picture. It has the original's size and frame.",
    )

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The editor's result. It may be resized, shifted or cropped."),
                "original": field("IMAGE", "The picture before the edit, at any size."),
            },
            "optional": {
                "mask": field(
                    "MASK", "White on what was meant to change, as for an inpaint. Without it, that is found."
                )
            },
        }

    def run(self, image: Tensor, original: Tensor, mask: Tensor | None = None) -> Output:
        fix = fix_edit_drift(image, original, mask, progress=host.progress())
        device = host.output_device(image.device)
        return reported((fix.curves.to(device), fix.changed.to(device)), fix.notices, [fix.summary])


class MCTAlignEdit(Node):
    TITLE = "Align Edit"
    DESCRIPTION = (
        "Crops or pads an edit by whole pixels so that it shows what its original shows, ready to be pasted on it. "
        "It undoes an editor's shift, zoom or crop, and a VAE's crop to a multiple of 8."
    )
    SEARCH_ALIASES = ("pixel shift", "pixel drift", "register", "uncrop")
    RETURN_TYPES = ("IMAGE",)
    OUTPUT_TOOLTIPS = ("The edit in the original's frame, at its own resolution.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": field("IMAGE", "The editor's result."),
                "original": field("IMAGE", "The picture before the edit, at any size."),
            }
        }

    def run(self, image: Tensor, original: Tensor) -> Output:
        return (align_edit(image, original),)


NODES = (MCTFitCurves, MCTFixEditDrift, MCTAlignEdit)
