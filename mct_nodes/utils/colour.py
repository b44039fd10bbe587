"""Brightness and colour differences (YCbCr, Rec. 601) of display-referred RGB."""

import torch
from torch import Tensor

LUMA = (0.299, 0.587, 0.114)
with torch.inference_mode(False):
    _TO_YCC = torch.tensor([LUMA, (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312)], device="cpu").T
    _TO_RGB = torch.tensor([(1, 1, 1), (0, -0.344136, 1.772), (1.402, -0.714136, 0)], device="cpu")


def to_ycc(rgb: Tensor) -> Tensor:
    return rgb @ _TO_YCC.to(rgb)


def to_rgb(ycc: Tensor) -> Tensor:
    return ycc @ _TO_RGB.to(ycc)


def luma(rgb: Tensor, dim: int = -1) -> Tensor:
    """The brightness of colours whose channels lie along `dim`, which is kept with a length of 1."""
    red, green, blue = torch.split(rgb, 1, dim)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
