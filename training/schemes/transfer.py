"""What the paper's two style schemes share."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..metrics.validation import SHEET_EXAMPLES
from .base import SchemeContext


def held_out_pairs(context: SchemeContext, count: int = SHEET_EXAMPLES) -> Iterator[tuple[Tensor, Tensor]]:
    """Held-out photos, and a training photo as the reference of each. The same at every call."""
    generator = torch.Generator().manual_seed(0)
    for indices in context.data.validation[:count].split(context.batch_size):
        references = context.data.draw(len(indices), context.size, generator)
        yield context.data.whole(indices, context.size)[:, 0].to(context.device), references.to(context.device)
