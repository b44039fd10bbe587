"""Stand-ins for the pixels of a small RGBA picture whose alpha is 0, since a network must be shown something there."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..utils.tensors import TINY


def painted_over(colours: Tensor, weights: Tensor) -> Tensor:
    """RGB and the weight as a fourth channel. What has no weight gets the mean colour of the rest."""
    mean = (colours * weights).sum((1, 2), keepdim=True) / weights.sum((1, 2), keepdim=True).clamp(min=TINY)
    return torch.cat([torch.where(weights > 0, colours, mean), weights], 3)


def with_weights(small: Tensor) -> Tensor:
    """For a network that takes weights: RGB, and a fourth channel that is 0 where transparent and 1 elsewhere."""
    if small.shape[3] == 3:
        return F.pad(small, (0, 1), value=1)
    return painted_over(small[..., :3], (small[..., 3:] > 0).float())


def mirror_filled(small: Tensor) -> Tensor:
    """For a network that takes RGB: the visible part mirrored outwards, along the rows and then the columns.

    That keeps its contrast and its spread of colours. A flat fill would look like haze.
    """
    if small.shape[3] == 3 or (small.is_cpu and small[..., 3].detach().numpy().all()):
        return small[..., :3]
    return _mirrored(_mirrored(small).transpose(1, 2)).transpose(1, 2)[..., :3]


def _mirrored(small: Tensor) -> Tensor:
    """Hidden pixels go back and forth over the visible ones of their row, starting from the nearest."""
    visible = small[..., 3] > 0
    seen = visible.cumsum(2)  # so a visible pixel's rank among those of its row is seen - 1
    count = seen[..., -1:].clamp(min=1)
    places = torch.arange(small.shape[2], device=small.device).expand_as(seen)
    before = torch.where(visible, places, -2 * small.shape[2]).cummax(2).values
    after = torch.where(visible, places, 3 * small.shape[2]).flip(2).cummin(2).values.flip(2)
    rank = torch.where(places - before <= after - places, seen - 1 - (places - before), seen + (after - places))
    folded = rank % (2 * count)
    rank = torch.minimum(folded, 2 * count - 1 - folded)
    sources = torch.searchsorted(seen.contiguous(), (rank + 1).contiguous()).clamp(max=small.shape[2] - 1)
    return small.gather(2, sources[..., None].expand_as(small))
