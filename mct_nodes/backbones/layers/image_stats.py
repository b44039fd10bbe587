"""Statistics of light and colour. They complement the ImageNet encoder, which is largely invariant to both."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.colour_stats import rising_order
from ...utils.tensors import channels_first, channels_last, device_constant

CELL = 8  # pixels a side
LEVELS = (0, 0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.88, 0.96, 0.99, 1)  # quantiles
CELL_FEATURES = 30
SCENE_FEATURES = 24 * len(LEVELS)
FLAT = 0.5 / 255  # the deviation at which a picture counts as half flat


def measure(image: Tensor) -> tuple[Tensor, Tensor]:
    """For [frames, 3, height, width]: features of every eighth pixel's surroundings, and of the whole picture."""
    image = image.contiguous()
    grey = image.mean(1, keepdim=True)
    edges = F.pad(grey.diff(dim=2).abs(), (0, 0, 0, 1), "replicate")
    edges = edges + F.pad(grey.diff(dim=3).abs(), (0, 1, 0, 0), "replicate")
    mean, (darkest, brightest) = _cell_mean(image), _cell_extremes(image)
    colours = torch.cat([darkest, mean, brightest], 1)
    chroma = mean.amax(1, keepdim=True) - mean.amin(1, keepdim=True)
    small = torch.cat([_cell_mean(edges), (brightest - darkest).mean(1, keepdim=True), chroma], 1)

    black = darkest.amin((1, 2, 3), keepdim=True)
    span = brightest.amax((1, 2, 3), keepdim=True) - black + 0.05
    cells = [
        _opponent(colours * 3 - 1.5, (colours + 0.03).log() + 1, (colours - black) / span * 3 - 1.5),
        (small + 0.01).log() + 3,
    ]

    ranked = torch.cat([colours, small], 1).flatten(2)
    ranks = tuple(round(level * (ranked.shape[2] - 1)) for level in LEVELS)
    order = rising_order(ranked)[..., device_constant(ranks, ranked, torch.long)]
    of_colours, of_small = ranked.gather(2, order)[..., None].split([9, 3], 1)
    scene = [
        _opponent(of_colours * 3 - 1.5, (of_colours + 0.02).log() + 1),
        (of_small + 0.01).log() + 3,
        of_small * 4 - 1,
    ]
    return channels_last(torch.cat(cells, 1)), torch.cat(scene, 1).flatten(1)


def at_one_contrast(image: Tensor) -> Tensor:
    """[frames, height, width, 3] as channels-first planes with a mean of 0 and a deviation near 1."""
    centred = image - image.mean((1, 2, 3), keepdim=True)
    std = (centred.square().mean((1, 2, 3), keepdim=True) + 1e-3).sqrt()
    return channels_first((centred / std).contiguous())  # the encoder is quickest with the channels innermost


def non_flat_gate(image: Tensor) -> Tensor:
    """1 for a picture, falling to 0 for a frame of one colour, which must stay as it is."""
    sparse = image[:, ::4, ::4]
    variance = (sparse - sparse[:, :1, :1]).square().mean((1, 2, 3), keepdim=True)
    return variance / (variance + FLAT**2)


def _cell_mean(image: Tensor) -> Tensor:
    return F.avg_pool2d(image, CELL, padding=CELL // 2, count_include_pad=False)


def _cell_extremes(image: Tensor) -> tuple[Tensor, Tensor]:
    """Down the rows first, which vectorises: several times quicker than max_pool2d."""
    rows = F.pad(image, (CELL // 2,) * 4, "replicate").unflatten(2, (-1, CELL))
    darkest, brightest = (pick(pick(rows, 3).unflatten(3, (-1, CELL)), 4) for pick in (torch.amin, torch.amax))
    return darkest, brightest


def _opponent(*colours: Tensor) -> Tensor:
    """Each RGB triple as grey and two magnified colour differences."""
    red, green, blue = torch.cat(colours, 1).unflatten(1, (-1, 3)).unbind(2)
    return torch.stack([(red + green + blue) / 3, 2 * (red - blue), 2 * (2 * green - red - blue)], 2).flatten(1, 2)
