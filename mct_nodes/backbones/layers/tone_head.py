"""Turns features into curves that start at the identity and always rise."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...curves import Curves
from ...errors import InputError
from ...utils.colour import LUMA
from ..base import constant

SHARED_WAVES, CHANNEL_WAVES = 8, 3
# Colour terms move slowly, so that the head finds brightness and contrast first and tints only on good evidence.
COLOUR_PACE = 0.25
MAX_LOG_SLOPE = 3.5
MAX_KNOTS = 256


class ToneHead(nn.Module):
    """Each cell gets a tone curve for each channel, then a mix of the channels that keeps grey grey.

    A curve is the integral of a smooth positive slope, so it has no reversals. It is pinned at one colour for
    the whole picture, the pivot: with that on the sky, cells can differ in contrast and still agree on the sky.
    `free_waves` then bend each of the nine curves on its own, which can turn a dark green and leave a pale skin.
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
        # The powers give the shadows more of the waves.
        waves = torch.cos(math.pi * orders * ((steps + 0.5) / len(steps)) ** 0.7) / (1 + orders / 2)
        # Each bend starts at zero, so that black stays where the tone curves put it.
        bends = torch.sin(math.pi * (orders + 1) / 2 * torch.linspace(0, 1, knots) ** 0.8) / (4 + 4 * orders)
        self.steps, self.waves, self.bends = constant(steps), constant(waves), constant(bends[:free_waves])
        self.identity, self.without_grey = constant(torch.eye(3)), constant(torch.eye(3) - torch.tensor(LUMA)[:, None])

    def forward(self, cells: Tensor, scene: Tensor, evidence: Tensor) -> Curves:
        """From features [frames, rows, columns, channels] and [frames, channels].

        `evidence`, [frames, 1, 1, 1], fades the curves to the identity as it falls from 1 to 0.
        """
        overall = self.from_scene(scene)[:, None, None] / 4
        terms = (self.from_cell(cells) / 4 + overall[..., 3:]) * evidence
        contrast, channel_contrast, lift, channel_lift, saturation, crosstalk, free = terms.split(self.sizes, -1)

        steps, waves = self.steps, self.waves
        log_slopes = (contrast @ waves)[..., None, :]
        log_slopes = log_slopes + COLOUR_PACE * channel_contrast.unflatten(-1, (3, -1)) @ waves[:CHANNEL_WAVES]
        rises = log_slopes.clamp(max=MAX_LOG_SLOPE).exp() / len(steps)

        pivot = (4 * overall[..., :3]).sigmoid()
        below_pivot = (pivot[..., None] * len(steps) - steps).clamp(0, 1)
        black = pivot + (lift + COLOUR_PACE * channel_lift) / 4 - (rises * below_pivot).sum(-1)
        tones = F.pad(rises.cumsum(-1), (1, 0)) + black[..., None]

        crosstalk = COLOUR_PACE * crosstalk.unflatten(-1, (3, 3))
        mix = torch.addcmul(self.identity, saturation[..., None], self.without_grey)
        mix = mix + crosstalk - crosstalk.mean(-2, keepdim=True)
        knots = tones[..., None, :] * mix[..., None]  # with the knots innermost, where they vectorise
        if len(self.bends):
            knots = knots + free.unflatten(-1, (3, -1, 3)).mT @ self.bends
        return Curves(knots.mT)
