"""Statistics and tone operations that the syntheses share, on photos [pictures, channels, height, width]."""

import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils import colour as colour_spaces
from mct_nodes.utils.tensors import channels_last, linear_step


def luma(photos: Tensor) -> Tensor:
    return colour_spaces.luma(photos, dim=1)


def apparent_brightness(photos: Tensor) -> Tensor:
    """Strong colour looks brighter than its luma says (the Helmholtz-Kohlrausch effect)."""
    return (luma(photos) + photos.amax(1, keepdim=True)) / 2


def average(values: Tensor) -> Tensor:
    return values.mean((1, 2, 3), keepdim=True)


def quantile(values: Tensor, level: float) -> Tensor:
    """Of each picture, from a ninth of its pixels."""
    sample = values[..., ::3, ::3].flatten(1)
    return sample.kthvalue(1 + round(level * (sample.shape[1] - 1))).values.view(-1, 1, 1, 1)


def power(values: Tensor, exponent: Tensor | float) -> Tensor:
    """Several times quicker than torch.pow with a tensor exponent."""
    return (values.clamp(min=1e-6).log2_() * exponent).exp2_()


def brighten(photos: Tensor, gain: Tensor) -> Tensor:
    """Multiplies the shadows by `gain` and leaves white white. 1 / gain undoes it."""
    return (photos * gain).div_((photos * (gain - 1)).add_(1))


def reduced(values: Tensor, cells: int) -> Tensor:
    return F.adaptive_avg_pool2d(values, cells)


def enlarged(values: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(values, like.shape[2:], mode="bilinear")


def texture(photos: Tensor, cells: int) -> Tensor:
    """The mean step between neighbouring pixels, on a grid."""
    grey = luma(photos)
    return reduced(grey.diff(dim=2).abs()[..., 1:] + grey.diff(dim=3).abs()[..., 1:, :], cells)


def mean_over(values: Tensor, weights: Tensor, otherwise: Tensor | float) -> Tensor:
    """Of each channel, fading to `otherwise` where the weights are next to nothing."""
    total, weight = (each.mean((2, 3), keepdim=True) for each in (values * weights, weights))
    return (total + 0.005 * otherwise) / (weight + 0.005)


def blurred(values: Tensor, cells: int) -> Tensor:
    """With nothing left that is finer than a grid of that many cells."""
    grid = F.avg_pool2d(reduced(values, min(2 * cells, values.shape[2])), 3, 1, 1, count_include_pad=False)
    return enlarged(grid, values)


def along(palette: Tensor, places: Tensor) -> Tensor:
    """The colours at places from 0 to 1 along a palette, [1 or pictures, colours, 3]."""
    strip = palette.mT[:, :, None].expand(len(places), -1, -1, -1)
    return F.grid_sample(strip, F.pad(channels_last(places).clamp(0, 1) * 2 - 1, (0, 1)), align_corners=True)


def with_true_black(photos: Tensor, level: float, most: float) -> Tensor:
    """Subtracts nine tenths of that quantile of the luma, and at most `most`."""
    black = (0.9 * quantile(luma(photos), level)).clamp(0, most)
    return ((photos - black) / (1 - black)).clamp_(0, 1)


def neutrality(photos: Tensor) -> Tensor:
    """1 where the edges are grey on average (the grey-edge hypothesis), falling to 0 under a cast."""
    edges = photos.diff(dim=3).abs().mean((2, 3), keepdim=True).add(1e-4).log()
    return linear_step(edges.amax(1, keepdim=True) - edges.amin(1, keepdim=True), 0.3, 0.08)


def neutralised(photos: Tensor, strength: float) -> Tensor:
    """Takes out a mild colour grade, measured on the pixels that are nearly grey."""
    sparse = photos[..., ::3, ::3]
    logs, grey = (sparse + 0.02).log(), luma(sparse)
    tints = logs - logs.mean(1, keepdim=True)
    weights = (-tints.square().sum(1, keepdim=True) / 0.015).exp()
    weights = weights * linear_step(grey, 0.15, 0.6) * linear_step(grey, 1, 0.92)
    cast = (tints * weights).mean((2, 3), keepdim=True) / (average(weights) + 0.01)
    return brighten(photos, (-strength * cast).exp())
