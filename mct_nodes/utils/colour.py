"""Brightness and colour differences (YCbCr, Rec. 601) of display-referred RGB."""

import torch
from torch import Tensor

from .tensors import device_constant

LUMA = (0.299, 0.587, 0.114)
_TO_YCC = (LUMA, (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
_TO_RGB = ((1, 1, 1), (0, -0.344136, 1.772), (1.402, -0.714136, 0))


def to_ycc(rgb: Tensor) -> Tensor:
    return rgb @ device_constant(_TO_YCC, rgb).T


def to_rgb(ycc: Tensor) -> Tensor:
    return ycc @ device_constant(_TO_RGB, ycc)


def luma(rgb: Tensor, dim: int = -1) -> Tensor:
    """The brightness of colours whose channels lie along `dim`, which is kept with a length of 1."""
    red, green, blue = torch.split(rgb, 1, dim)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
