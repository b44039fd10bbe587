"""Turns features into curves that start at the identity and always rise."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...curves import Curves
from ...errors import InputError
from ...utils.colour import LUMA
from ..base import constant

SHARED_WAVES, CHANNEL_WAVES = 8, 3  # cosine terms of the log slope, for all channels and for each
COLOUR_SCALE = 0.25  # on the per-channel terms, so that brightness and contrast are learned before tints
OUTPUT_SCALE = 0.25  # on the linear layers, which lowers their effective learning rate
SLOPE_WARP, BEND_WARP = 0.7, 0.8  # exponents on the input level, which give the shadows a finer basis
MAX_LOG_SLOPE = 3.5
MAX_KNOTS = 256


class ToneHead(nn.Module):
    """Each cell gets a tone curve for each channel, then a mix of the channels that keeps grey grey.

    A curve is the integral of a positive slope, whose logarithm is a cosine series, so it is monotone. All cells'
    curves are anchored at one predicted colour, the pivot, so they can differ in contrast and agree on a sky.
    `free_waves` adds that many sine terms to each of the nine curves, for changes that depend on hue.
    """

    SIZES = (SHARED_WAVES, 3 * CHANNEL_WAVES, 1, 3, 1, 9)

    def __init__(self, cell_features: int, scene_features: int, knots: int, free_waves: int = 0) -> None:
        super().__init__()
        if not isinstance(knots, int) or not 2 <= knots <= MAX_KNOTS:
            raise InputError(f"A curve needs from 2 to {MAX_KNOTS} knots, not {knots}.")
        if not isinstance(free_waves, int) or not 0 <= free_waves <= SHARED_WAVES:
            raise InputError(f"A curve can have up to {SHARED_WAVES} free waves, not {free_waves}.")
        self.sizes = (*self.SIZES, 9 * free_waves)
        self.from_cell = nn.Linear(cell_features, sum(self.sizes), bias=False)
        self.from_scene = nn.Linear(scene_features, sum(self.sizes) + 3)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

        steps, orders = torch.arange(knots - 1), torch.arange(SHARED_WAVES)[:, None]
        waves = torch.cos(math.pi * orders * ((steps + 0.5) / len(steps)) ** SLOPE_WARP) / (1 + orders / 2)
        # The sines are 0 at black.
        bends = torch.sin(math.pi * (orders + 1) / 2 * torch.linspace(0, 1, knots) ** BEND_WARP) / (4 + 4 * orders)
        self.steps, self.waves, self.bends = constant(steps), constant(waves), constant(bends[:free_waves])
        self.identity, self.without_grey = constant(torch.eye(3)), constant(torch.eye(3) - torch.tensor(LUMA)[:, None])

    def forward(self, cells: Tensor, scene: Tensor, gate: Tensor) -> Curves:
        """From features [frames, rows, columns, channels] and [frames, channels].

        `gate`, [frames, 1, 1, 1], fades the curves to the identity as it falls from 1 to 0.
        """
        overall = self.from_scene(scene)[:, None, None] * OUTPUT_SCALE
        terms = (self.from_cell(cells) * OUTPUT_SCALE + overall[..., 3:]) * gate
        contrast, channel_contrast, lift, channel_lift, saturation, crosstalk, free = terms.split(self.sizes, -1)

        steps, waves = self.steps, self.waves
        log_slopes = (contrast @ waves)[..., None, :]
        log_slopes = log_slopes + COLOUR_SCALE * channel_contrast.unflatten(-1, (3, -1)) @ waves[:CHANNEL_WAVES]
        rises = log_slopes.clamp(max=MAX_LOG_SLOPE).exp() / len(steps)

        pivot = (4 * overall[..., :3]).sigmoid()
        below_pivot = (pivot[..., None] * len(steps) - steps).clamp(0, 1)
        black = pivot + (lift + COLOUR_SCALE * channel_lift) / 4 - (rises * below_pivot).sum(-1)
        tones = F.pad(rises.cumsum(-1), (1, 0)) + black[..., None]

        crosstalk = COLOUR_SCALE * crosstalk.unflatten(-1, (3, 3))
        mix = torch.addcmul(self.identity, saturation[..., None], self.without_grey)
        mix = mix + crosstalk - crosstalk.mean(-2, keepdim=True)
        knots = tones[..., None, :] * mix[..., None]  # with the knots innermost, where they vectorise
        if len(self.bends):
            knots = knots + free.unflatten(-1, (3, -1, 3)).mT @ self.bends
        return Curves(knots.mT)
