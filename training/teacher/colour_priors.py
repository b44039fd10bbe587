"""Which colours each cluster of patch embeddings is ever seen in: skies are blue, grey or orange, and never green."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from kornia.filters import gaussian_blur2d
from torch import Tensor

from mct_nodes.utils.colour import to_ycc

from .kmeans import cluster_centres, nearest_centre

CLUSTERS, BINS = 96, 48
SHARPNESS = 10  # of the softmax that assigns an embedding to clusters
PSEUDO_COUNT = 0.5  # patches in a bin


@dataclass(frozen=True)
class ColourPriors:
    centres: Tensor  # [clusters, features]
    odds: Tensor  # [clusters, BINS, BINS]: a chromaticity's frequency in the cluster over that in all, at most 1

    @classmethod
    def fit(cls, embeddings: Tensor, colours: Tensor) -> "ColourPriors":
        """From patches: [patches, features] and RGB [patches, 3]."""
        centres = cluster_centres(embeddings, CLUSTERS)
        column, row = ((_chromaticity(to_ycc(colours)) + 1) / 2 * BINS).long().clamp(0, BINS - 1).T
        bins = (nearest_centre(embeddings, centres) * BINS + row) * BINS + column
        counts = torch.bincount(bins, minlength=CLUSTERS * BINS**2).float().view(CLUSTERS, 1, BINS, BINS)
        counts = gaussian_blur2d(counts, 9, (1.5, 1.5))[:, 0]
        expected = counts.sum(0) * counts.sum((1, 2), keepdim=True) / counts.sum()
        odds, used = (counts + 0.05 * PSEUDO_COUNT) / (expected + PSEUDO_COUNT), counts.sum((1, 2)) > 0
        return cls(centres[used], odds[used].clamp(max=1))

    def to(self, device: torch.device) -> "ColourPriors":
        return ColourPriors(self.centres.to(device), self.odds.to(device))

    def membership(self, embeddings: Tensor) -> Tensor:
        """[..., clusters], which add up to 1."""
        return (SHARPNESS * embeddings @ self.centres.T).softmax(-1)

    def plausibility(self, membership: Tensor, colours: Tensor) -> Tensor:
        """From 0 to 1, for each of [examples, m, clusters] in each of YCbCr colours [examples, n, 3]."""
        places = _chromaticity(colours)[None].clamp(-0.97, 0.97)
        return membership @ F.grid_sample(self.odds[None], places, align_corners=False)[0].transpose(0, 1)


def _chromaticity(colours: Tensor) -> Tensor:
    """Cb and Cr over Y, compressed to about ±1 with more room near grey."""
    chroma = 2 * colours[..., 1:] / (colours[..., :1].relu() + 0.2)
    return chroma * 1.3 / (chroma.square().sum(-1, keepdim=True).sqrt() + 0.35)
