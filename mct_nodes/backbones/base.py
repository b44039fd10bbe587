"""The base classes of the networks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from ..curves import Curves
from ..errors import InputError

MAX_SIZE = 1024

Fetch = Callable[[str], dict[str, Tensor]]  # the tensors of a Hugging Face repository, by its name


@dataclass(frozen=True)
class TrainingSpec:
    """How `python -m training.train` treats a backbone."""

    recipe: str = "lite"  # the default for --recipe: "lite" or "paper"
    scheme: str = "cyclegan"  # the row of training.recipes.SCHEMES for style, or for two sets under the paper's recipe
    precisions: tuple[str, ...] = ("float32",)  # which of float32, bfloat16 and float16 it can train in
    settings: dict[str, Any] = field(default_factory=dict)  # for new networks; __init__'s defaults suit old files
    upgrades_start: bool = False  # whether a --start-from model gets those settings too
    base_size: int = 256  # the default for --size with --form base
    loss_side: int = 0  # the fewest pixels a side that lite's recipe may take its loss on; a fine grid needs more
    # For pairs under the paper's recipe:
    batch_size: int = 8
    learning_rate: float = 2e-4
    shift: int = 1  # the default for --shift under the paper's recipe, in cells


def constant(values: Tensor) -> Tensor:
    """A buffer that moves with its module but is not saved."""
    return nn.Buffer(values, persistent=False)


class Backbone(nn.Module):
    """Takes float32 RGB pictures [frames, height, width, 3] from 0 to 1, and returns their Curves."""

    training_spec: ClassVar[TrainingSpec] = TrainingSpec()
    side_multiple: ClassVar[int] = 1
    smallest_side: ClassVar[int] = 16
    largest_kept_side: ClassVar[int] = 2048  # keep_size takes pictures up to the area of a square with this side
    values_per_pixel: ClassVar[int] = 64  # activations held at once, for sizing chunks
    grid_follows_size: ClassVar[bool] = True  # False if the grid of curves has a fixed size
    capturable: ClassVar[bool] = False  # True if `forward` never waits for the host, so that it can be a CUDA graph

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

    def load_encoder(self, fetch: Fetch, photos: Tensor) -> None:
        """Fills a new network's pretrained encoder, if it has one. `photos` are training pictures, for calibration."""

    def extract_features(self, image: Tensor) -> Any:
        """The frozen part of `forward`, which training runs without gradients."""
        return image

    def forward_head(self, extracted: Any) -> Curves:
        """The trained part of `forward`, on the result of `extract_features`."""
        curves: Curves = self(extracted)
        return curves


class StyleBackbone(Backbone):
    """Also takes one reference, or one for each frame. Both have a fourth channel: how much each pixel counts."""
