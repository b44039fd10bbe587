"""Pictures of curves: what they do to greys, and where they change a photo."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from .curves import Curves
from .grading.lut import Lut
from .ops.resize import resize
from .ops.slicing import slice_curves
from .ops.slicing.portable import transform
from .utils.batching import item_for
from .utils.colour import luma
from .utils.precision import full_precision
from .utils.tensors import CPU, checked_image, subsample

SIDE, MARGIN, CAPTION = 384, 12, 30
OVERSAMPLING = 2
LEVELS, CELLS_DRAWN = 65, 6
BACKGROUND, GRID, TEXT = (28, 28, 30), (62, 62, 66), (215, 215, 215)
CHANNELS = ((255, 92, 84), (88, 214, 104), (92, 148, 255))
HEAT = ((0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164))
LEAST_FULL_SCALE = 8 / 255


@full_precision()
@torch.no_grad()
def preview(curves: Curves, image: Tensor | None = None, frame: int = 0) -> Tensor:
    """One frame's curves beside a map of their change: to the picture, or without one to a middle grey."""
    curves = curves[item_for(frame, len(curves))].to(CPU)
    small = torch.full((1, SIDE, SIDE, 3), 0.5) if image is None else _small(image, frame)
    what = "Change to middle grey" if image is None else "Change"
    return _strip(
        [("What greys become, across the grid", _graph(curves)), _heat(what, small, slice_curves(small, curves), small)]
    )


@full_precision()
@torch.no_grad()
def lut_preview(lut: Lut, curves: Curves, image: Tensor, strength: float) -> Tensor:
    """The first frame through the curves and through the LUT, and where the two differ."""
    small = _small(image, 0)
    real, approximated = slice_curves(small, curves[:1], strength), lut(small)
    return _strip(
        [
            ("Curves", _as_pillow(real)),
            ("LUT", _as_pillow(approximated)),
            _heat("Difference", real, approximated, small),
        ]
    )


def _small(image: Tensor, frame: int) -> Tensor:
    image = checked_image(image)
    width = min(max(round(SIDE * image.shape[2] / image.shape[1]), SIDE * 2 // 3), 2 * SIDE)
    return resize(image[item_for(frame, len(image))], SIDE, width)[..., :3].cpu()


def _graph(curves: Curves) -> Image.Image:
    side = SIDE * OVERSAMPLING
    graph = Image.new("RGB", (side, side), BACKGROUND)
    pen = ImageDraw.Draw(graph, "RGBA")
    for at in (round(quarter * (side - 1) / 4) for quarter in range(5)):
        pen.line([(at, 0), (at, side)], GRID, OVERSAMPLING)
        pen.line([(0, at), (side, at)], GRID, OVERSAMPLING)
    pen.line([(0, side), (side, 0)], GRID, OVERSAMPLING)
    greys, curves = (
        torch.linspace(0, 1, LEVELS),
        replace(curves, knots=subsample(curves.knots, CELLS_DRAWN, CELLS_DRAWN)),
    )
    flats = greys.view(-1, 1, 1, 1, 1).expand(-1, 1, CELLS_DRAWN, CELLS_DRAWN, 3)
    results = torch.cat([transform(flat, curves) for flat in flats]).clamp(0, 1).flatten(1, 2)
    for lines, opacity, width in ((results, 45, 1), (results.mean(1, keepdim=True), 255, 2)):
        for channel, colour in enumerate(CHANNELS):
            for line in lines[..., channel].T:
                points = torch.stack([greys, 1 - line], 1).mul(side - 1).flatten().tolist()
                pen.line(points, (*colour, opacity), width * OVERSAMPLING, "curve")
    return graph.reduce(OVERSAMPLING)


def _heat(what: str, first: Tensor, second: Tensor, picture: Tensor) -> tuple[str, Image.Image]:
    size = (first - second).abs().amax(3)
    full = max(size.quantile(0.995).item(), LEAST_FULL_SCALE)
    palette = F.interpolate(torch.tensor(HEAT).T[None] / 255, 256, mode="linear", align_corners=True)[0].T
    heat = palette[(size / full * 255).clamp(0, 255).long()]
    shown = torch.lerp(heat, luma(picture), 0.15)
    return f"{what}: yellow is {255 * full:.0f} of 255", _as_pillow(shown)


def _as_pillow(image: Tensor) -> Image.Image:
    return Image.fromarray((image[0].clamp(0, 1) * 255).round().byte().numpy())


def _strip(panels: list[tuple[str, Image.Image]]) -> Tensor:
    width = sum(panel.width + MARGIN for _, panel in panels) + MARGIN
    strip, left = Image.new("RGB", (width, SIDE + CAPTION + MARGIN), BACKGROUND), MARGIN
    for caption, panel in panels:
        strip.paste(panel, (left, CAPTION))
        ImageDraw.Draw(strip).text((left, 7), caption, TEXT, font_size=16)
        left += panel.width + MARGIN
    return torch.from_numpy(np.array(strip))[None] / 255
