"""What a task needs to be learned from plain photos."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from .sampler import RandomParams


@dataclass(frozen=True)
class Unchanged:
    """The pairs whose target is their input. They teach a model what to leave alone."""

    share: float  # of a batch
    sampling_weight: Callable[[Tensor], Tensor]
    synthesise: Callable[[Tensor, RandomParams], Tensor]
    loss_weight: float = 1.0  # against the other pairs
    # Far below the task's, so that a model in doubt makes no change at all, and then a part of it as the doubt falls.
    softness: float = 0.005


@dataclass(frozen=True)
class TaskConfig:
    """Its functions take photos [pictures, channels, size, size]. They must pickle, so they cannot be lambdas."""

    sampling_weight: Callable[[Tensor], Tensor]  # how often to draw each photo: [pictures], above 0
    synthesise: Callable[[Tensor, RandomParams], tuple[Tensor, Tensor]]  # (input, target)
    bend_penalty: float  # on kinks along a curve, which show as bands
    patch_penalty: float  # on differences between neighbouring cells, which show as halos and blotches
    glow_penalty: float = 0.0  # on halos, where the targets may have some of their own
    softness: float = 0.03  # the epsilon of the Charbonnier loss
    luma_weight: float = 1.0  # of errors in brightness, against errors in colour
    loss_side: int = 32  # the loss is taken on this many pixels a side
    unchanged: Unchanged | None = None
    needs_regions: bool = False  # the photos then have more channels, from the teacher's segmentation
    # A further loss on (result, target, regions), each [pictures, side, side, channels].
    region_loss: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    free_waves: int = 0  # for lite's head
    refines: bool = False  # lite's setting. It suits a correction that leaves its own results alone.
    gram_weight: float = 0.25  # of the Gram loss between two unpaired sets, against the synthesised pairs
    detail_penalty: float = 0.0  # on texture that the Gram loss would flatten
    pulls_colour: bool = True  # False applies the Gram loss to brightness only
    paints_target: bool = False  # the photos are its inputs; otherwise they are its targets
