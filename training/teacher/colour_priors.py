"""Which colours each kind of thing is ever seen in. Skies are blue, grey or orange, and never green."""

import torch
import torch.nn.functional as F
from kornia.filters import gaussian_blur2d
from torch import Tensor

from mct_nodes.ops.resize import resize
from mct_nodes.utils.colour import to_ycc
from mct_nodes.utils.tensors import linear_step

from ..data.dataset import Data
from .embeddings import SIDE
from .kmeans import find_kinds

KINDS = 96
BINS, REACH = 48, 0.5
SKIN_HUE = (-0.55, 0.835)  # in Cb and Cr
PRIOR = 0.5  # patches in a bin before the count means anything


class Palettes:
    def __init__(self, data: Data, subjects: Tensor) -> None:
        self.kinds, photos, kinds = find_kinds(data, subjects, KINDS)
        colours = torch.cat([resize(some, SIDE, SIDE) for some in data.pictures.chunks(photos)])
        hues = _hue(to_ycc(colours)).view(-1, 2)
        column, row = ((hues + 1) / 2 * BINS).long().clamp(0, BINS - 1).T
        counts = torch.bincount((kinds * BINS + row) * BINS + column, minlength=KINDS * BINS**2)
        counts = gaussian_blur2d(counts.float().view(KINDS, 1, BINS, BINS), 9, (1.5, 1.5))
        expected = counts.sum(0) * counts.sum((2, 3), keepdim=True) / counts.sum()
        self.odds = ((counts + 0.05 * PRIOR) / (expected + PRIOR)).clamp(max=1)
        # Skin is the kind of thing that is reddish in nearly every photo.
        sums = torch.zeros(KINDS, 3).index_add(0, kinds, torch.cat([hues, hues.norm(dim=1, keepdim=True)], 1))
        self.skins = linear_step(sums[:, :2] @ torch.tensor(SKIN_HUE)[:, None] / (sums[:, 2:] + 1e-6), 0.72, 0.84)

    def skin(self, subjects: Tensor) -> Tensor:
        """From 0 to 1: [..., patches, 1]."""
        return (20 * subjects @ self.kinds.to(subjects).T).softmax(-1) @ self.skins.to(subjects)

    def plausibility(self, subjects: Tensor, colours: Tensor) -> Tensor:
        """From 0 to 1, for each of subjects [examples, m, features] in each of YCbCr colours [examples, n, 3]."""
        odds = self.odds.to(colours).transpose(0, 1).expand(len(colours), -1, -1, -1)
        by_kind = F.grid_sample(odds, _hue(colours)[:, None].clamp(-0.97, 0.97), align_corners=False)[:, :, 0]
        return (10 * subjects @ self.kinds.to(subjects).T).softmax(2) @ by_kind


def _hue(colours: Tensor) -> Tensor:
    """Colour apart from brightness, from about -1 to 1, with more room near grey."""
    chroma = colours[..., 1:] / (colours[..., :1].relu() + 0.2) / REACH
    return chroma * 1.3 / (chroma.square().sum(-1, keepdim=True).sqrt() + 0.35)
