from typing import Any, ClassVar

from torch import Tensor, nn

from ..curves import Curves
from ..errors import InputError

MAX_SIZE = 1024


def constant(values: Tensor) -> Tensor:
    """As a module's attribute, it follows the module to its device but stays out of its file."""
    return nn.Buffer(values, persistent=False)


class Backbone(nn.Module):
    """Takes float32 RGB pictures [frames, height, width, 3] from 0 to 1, and returns their Curves."""

    side_multiple: ClassVar[int] = 1
    smallest_side: ClassVar[int] = 16
    largest_kept_side: ClassVar[int] = 2048  # of a square as large as the pictures it may be shown unreduced
    values_per_pixel: ClassVar[int] = 64  # roughly what it holds at once, for sizing chunks
    grid_follows_size: ClassVar[bool] = True  # otherwise nothing is gained by showing it a larger picture

    def __init__(self, size: int, **settings: Any) -> None:
        """`size` is the side of the pictures it trains on. With `settings`, it must suffice to rebuild the network."""
        super().__init__()
        if not isinstance(size, int) or not self.smallest_side <= size <= MAX_SIZE or size % self.side_multiple:
            multiple = f"a multiple of {self.side_multiple} " * (self.side_multiple > 1)
            raise InputError(f"The size must be {multiple}from {self.smallest_side} to {MAX_SIZE}, not {size}.")
        self.size = size
        self.settings = {"size": size, **settings}

    @property
    def picture_size(self) -> int:
        """The side of the pictures that its curves are applied to in training."""
        return self.size

    def extract_features(self, image: Tensor) -> Any:
        """The part of the work that nothing learned has a say in, which training does ahead of time."""
        return image

    def forward_head(self, extracted: Any) -> Curves:
        """The rest of it."""
        curves: Curves = self(extracted)
        return curves


class StyleBackbone(Backbone):
    """Also takes one reference, or one for each frame. Both have a fourth channel: how much each pixel counts."""
