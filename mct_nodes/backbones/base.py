from typing import Any, ClassVar

from torch import nn

from ..errors import InputError

MAX_SIZE = 1024


class Backbone(nn.Module):
    """Takes float32 RGB pictures [frames, height, width, 3] from 0 to 1, and returns their Curves."""

    side_multiple: ClassVar[int] = 1
    grid_follows_size: ClassVar[bool] = True  # otherwise nothing is gained by showing it a larger picture

    def __init__(self, size: int, **settings: Any) -> None:
        """`size` is the side of the pictures it trains on. With `settings`, it must suffice to rebuild the network."""
        super().__init__()
        if not isinstance(size, int) or not 0 < size <= MAX_SIZE or size % self.side_multiple:
            raise InputError(f"The size must be a multiple of {self.side_multiple} up to {MAX_SIZE}, not {size}.")
        self.size = size
        self.settings = {"size": size, **settings}


class StyleBackbone(Backbone):
    """Also takes one reference, or one for each frame. Both have a fourth channel: how much each pixel counts."""
