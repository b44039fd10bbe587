"""Runs any network on a batch of training pictures, with gradients."""

from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import Curves
from mct_nodes.backbones import Backbone, PaperBackbone
from mct_nodes.backbones.paper.base import BASE, Outputs
from mct_nodes.ops.slicing.portable import transform
from mct_nodes.utils.tensors import channels_first, channels_last

LEAK = 0.1


class Rendering(NamedTuple):
    main: Tensor  # unclamped
    base: Tensor | None  # an MCT variant's base output, at the size that the network saw
    curves: Curves


def reduced(pictures: Tensor, size: int) -> Tensor:
    if pictures.shape[1] == size:
        return pictures
    return channels_last(F.interpolate(channels_first(pictures), size, mode="area"))


def softly_clamped(pictures: Tensor) -> Tensor:
    """A leaky clamp to 0..1, so that a pixel beyond the range still has a gradient."""
    return torch.lerp(pictures.clamp(0, 1), pictures, LEAK)


def render(
    network: Backbone,
    pictures: Tensor,
    shift: int = 0,
    generator: torch.Generator | None = None,
    outputs: Outputs | None = None,
) -> Rendering:
    """`outputs` are the network's for these pictures, if they are at hand."""
    if outputs is None:
        small = reduced(pictures, network.size)
        outputs = network.outputs(small) if isinstance(network, PaperBackbone) else Outputs(network(small), None)
    if network.settings.get("form") == BASE:
        assert outputs.base is not None
        return Rendering(outputs.base, None, outputs.curves)
    kind = pictures.device.type  # 16 bits would band the result
    with torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext():
        main = transform(pictures.float().clamp(0, 1), random_shift(outputs.curves, shift, generator))
    return Rendering(main, outputs.base, outputs.curves)


def random_shift(curves: Curves, shift: int, generator: torch.Generator | None) -> Curves:
    """The paper's pixel-unaligned training: the grid is padded by `shift` cells and cropped at random."""
    knots = curves.knots
    for axis in (1, 2) if shift else ():
        offset = int(torch.randint(-shift, shift + 1, (), generator=generator))
        cells = torch.arange(knots.shape[axis], device=knots.device)
        knots = knots.index_select(axis, (cells + offset).clamp(0, len(cells) - 1))
    return replace(curves, knots=knots)
