from typing import Any, ClassVar

from torch import nn


class Backbone(nn.Module):
    """Takes float32 RGB pictures [frames, height, width, 3] from 0 to 1, and returns their Curves."""

    side_multiple: ClassVar[int] = 1

    def __init__(self, size: int, **settings: Any) -> None:
        """`size` is the side of the pictures it trains on. With `settings`, it must suffice to rebuild the network."""
        super().__init__()
        self.size = size
        self.settings = {"size": size, **settings}
