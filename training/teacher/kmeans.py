"""Sorts the patches of the training photos into kinds of thing."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.dataset import Data

ROUNDS = 12
MAX_PHOTOS = 4096


def find_kinds(data: Data, subjects: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The kinds' centres by spherical k-means, the photos looked at, and the kind of each of their patches."""
    photos = data.training[:: -(-len(data.training) // MAX_PHOTOS)]
    patches = subjects[photos].flatten(0, 1)
    sample = patches[:: 1 + len(photos) // 256].float()
    centres = sample[torch.randint(len(sample), (count,), generator=torch.Generator().manual_seed(0))]
    for _ in range(ROUNDS):
        centres = F.normalize(centres.index_add(0, (sample @ centres.T).argmax(1), sample))
    return centres, photos, torch.cat([(some.float() @ centres.T).argmax(1) for some in patches.split(1 << 16)])
