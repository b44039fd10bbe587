"""Losses that several schemes share, on pictures [pictures, height, width, 3]."""

from torch import Tensor

# Below this error a picture's loss is quadratic. With L1 the network bets on "no change" whenever it is unsure.
SOFTNESS = 0.03


def error(result: Tensor, target: Tensor) -> Tensor:
    """The slice clamps, so passing a target that is itself black or white costs nothing."""
    excused = ((result < 0) & (target < 0.004)) | ((result > 1) & (target > 0.996))
    return (result - target) * ~excused


def distance(error: Tensor, softness: float = SOFTNESS) -> Tensor:
    return (error.square().mean((1, 2, 3)) + softness**2).sqrt().mean()


def halos(source: Tensor, error: Tensor) -> Tensor:
    """How much the error varies where the picture is smooth: a glow that the eye sees and a mean hardly counts."""
    total = error.new_zeros(())
    for axis in (1, 2):
        smooth = (-source.diff(dim=axis).abs().mean(3, keepdim=True) / 0.015).exp()
        total = total + (error.diff(dim=axis).abs() * smooth).mean()
    return total
