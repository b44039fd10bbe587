"""Spherical k-means."""

import torch
import torch.nn.functional as F
from torch import Tensor

ROUNDS = 12
MAX_POINTS = 1 << 16


def cluster_centres(points: Tensor, count: int) -> Tensor:
    """Unit vectors [count, features], from an evenly spaced sample of unit vectors [points, features]."""
    sample = points[:: 1 + 2 * (len(points) // (2 * MAX_POINTS))].float()  # an odd step visits every patch position
    centres = sample[torch.randint(len(sample), (count,), generator=torch.Generator().manual_seed(0))]
    for _ in range(ROUNDS):
        centres = F.normalize(centres.index_add(0, (sample @ centres.T).argmax(1), sample))
    return centres


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([(some.float() @ centres.T).argmax(1) for some in points.split(MAX_POINTS)])
