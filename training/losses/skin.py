"""Losses on skin. They average over each picture's skin, so that a small face counts nearly as much as a large one."""

import torch
from torch import Tensor

from mct_nodes.utils.colour import to_ycc
from mct_nodes.utils.tensors import channels_first, linear_step

from ..synthesis.skin import skin_mask
from ..teacher.labels import SKIN

SMALL_AREA = 0.006  # a share of the picture. Skin of this area counts half.
LUMA_FLOOR, CHROMA_FLOOR = 0.03, 0.015  # keep the ratios finite in the shadows
LUMA_RATIO, CHROMA_RATIO = (0.74, 1.22), (0.68, 1.35)  # what `skin_drift` allows
HUE_SHIFT = 0.16  # the same, in radians
CHROMA_HINGE, HUE_HINGE = 0.7, 1.2  # their weights against that of luma
ERROR_WEIGHT, CHROMA_WEIGHT = 0.25, 3.0  # of `skin_error` against the picture's error, and of its chroma against luma


def skin_drift(source: Tensor, result: Tensor, mask: Tensor, headroom: Tensor, in_colour: Tensor) -> Tensor:
    """A hinge loss on how far skin has moved in luma, chroma and hue. Ratios make it as strict for every tone.

    `mask` is [pictures, height, width]. For each picture, `headroom` multiplies the luma that is allowed, and
    `in_colour` weighs the limits on chroma and hue.
    """
    (luma, blue, red), (new_luma, new_blue, new_red) = to_ycc(source).unbind(3), to_ycc(result).unbind(3)
    ratio = (new_luma + LUMA_FLOOR) / (luma + LUMA_FLOOR)
    light = (LUMA_RATIO[0] - ratio).relu() + (ratio - LUMA_RATIO[1] * headroom[:, None, None]).relu()
    # The new chroma over the old, as a complex number.
    norm = blue.square() + red.square() + CHROMA_FLOOR**2
    along = (new_blue * blue + new_red * red + CHROMA_FLOOR**2) / norm
    across = (new_red * blue - new_blue * red) / norm
    chroma = (CHROMA_RATIO[0] - along).relu() + (along - CHROMA_RATIO[1] * headroom[:, None, None]).relu()
    hue = (across.abs() - HUE_SHIFT * along.detach().clamp(0, 1)).relu()
    return _over_skin(light + (CHROMA_HINGE * chroma + HUE_HINGE * hue) * in_colour[:, None, None], mask)


def skin_error(result: Tensor, target: Tensor, regions: Tensor) -> Tensor:
    """The YCbCr error on skin, relative to the target's luma."""
    wanted = to_ycc(target)
    luma, blue, red = (to_ycc(result) - wanted).square().unbind(3)
    error = (luma + CHROMA_WEIGHT**2 * (blue + red) + 0.01**2).sqrt() * 0.6 / (wanted[..., 0] + 0.2)
    mask = skin_mask(channels_first(target), regions[:, None, :, :, SKIN])[:, 0]
    return ERROR_WEIGHT * _over_skin(error, mask * linear_step(wanted[..., 0], 0.03, 0.12))


def _over_skin(values: Tensor, mask: Tensor) -> Tensor:
    return torch.mean((values * mask).mean((1, 2)) / (mask.mean((1, 2)) + SMALL_AREA))
