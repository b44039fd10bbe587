"""Losses that several schemes share, on pictures [pictures, height, width, 3]."""

import torch
from torch import Tensor

from mct_nodes import Curves
from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.utils.tensors import channels_first

# Below this error a picture's loss is quadratic. With L1 the network bets on "no change" whenever it is unsure.
SOFTNESS = 0.03
GRAM_LAYERS = (1, 3, 7)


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


def glows(source: Tensor, result: Tensor) -> Tensor:
    """How much the change curves where the picture is smooth. A sunset is a gentle slope, and a halo is not."""
    total = source.new_zeros(())
    for axis in (1, 2):
        steps, inner = source.diff(dim=axis).abs().mean(3, keepdim=True), source.shape[axis] - 2
        smooth = (-(steps.narrow(axis, 0, inner) + steps.narrow(axis, 1, inner)) / 0.025).exp()
        total = total + ((result - source).diff(n=2, dim=axis).abs() * smooth).mean()
    return total


def roughness(curves: Curves, bend_penalty: float, patch_penalty: float) -> Tensor:
    # What each cell does to greys stands for all nine of its curves.
    greys = curves.knots.mT.sum(3).clamp(-0.2, 1.2)
    bends = greys.diff(n=2).abs().mean()
    patches = greys.diff(dim=1).abs().mean() + greys.diff(dim=2).abs().mean()
    return bend_penalty * bends + patch_penalty * patches


def grams(encoder: MobileNet, pictures: Tensor) -> list[Tensor]:
    """Each picture's Gram matrices in the encoder's first layers, flattened."""
    features, found = channels_first((pictures - 0.45) / 0.225), []
    for index, layer in enumerate(list(encoder.early)[: max(GRAM_LAYERS) + 1]):
        features = layer(features)
        if index in GRAM_LAYERS:
            found.append((features.flatten(2) @ features.flatten(2).mT).flatten(1))
    return found


def gram_gap(ours: list[Tensor], theirs: list[Tensor]) -> Tensor:
    """How far they lie apart, against the size of theirs."""
    gaps = [(own - other).norm(dim=1) / other.norm(dim=1) for own, other in zip(ours, theirs, strict=True)]
    return torch.stack(gaps).mean(0)
