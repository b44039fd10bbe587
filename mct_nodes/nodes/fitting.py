"""The nodes that fit curves to a pair of pictures."""

from torch import Tensor

from .. import fit_curves
from ..fitting import DEFAULT_LOCALITY
from ..host import host
from .base import Node, Output, Schema, field, frames_field, reported, shots_found


class MCTFitCurves(Node):
    TITLE = "Fit Curves"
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


NODES = (MCTFitCurves,)
