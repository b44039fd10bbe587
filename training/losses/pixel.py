"""Losses that several schemes share, on pictures [pictures, height, width, 3]."""

from torch import Tensor

from mct_nodes import Curves

BLACK, WHITE = 0.004, 0.996  # within one 8-bit level
COARSE_GRID_STEPS = 32  # on a finer grid, differences between cells are scaled up to this one's
SMOOTH_STEP, SMOOTH_BEND = 0.015, 0.025  # steps between pixels at which a smooth area's weight has fallen to 1 / e


def clipped_residual(result: Tensor, target: Tensor) -> Tensor:
    """result - target, but 0 where the slice's clamp would bring the result to a black or white target."""
    excused = ((result < 0) & (target < BLACK)) | ((result > 1) & (target > WHITE))
    return (result - target) * ~excused


def charbonnier(residual: Tensor, softness: float) -> Tensor:
    """sqrt(MSE + softness²) of each picture, averaged."""
    return (residual.square().mean((1, 2, 3)) + softness**2).sqrt().mean()


def edge_aware_variation(source: Tensor, residual: Tensor) -> Tensor:
    """The residual's total variation where the source is smooth. A halo has much of it and little mean error."""
    total = residual.new_zeros(())
    for axis in (1, 2):
        smooth = (-source.diff(dim=axis).abs().mean(3, keepdim=True) / SMOOTH_STEP).exp()
        total = total + (residual.diff(dim=axis).abs() * smooth).mean()
    return total


def edge_aware_curvature(source: Tensor, result: Tensor) -> Tensor:
    """The second-order variation of the change where the source is smooth. It spares a gradient, but not a halo."""
    total = source.new_zeros(())
    for axis in (1, 2):
        steps, inner = source.diff(dim=axis).abs().mean(3, keepdim=True), source.shape[axis] - 2
        smooth = (-(steps.narrow(axis, 0, inner) + steps.narrow(axis, 1, inner)) / SMOOTH_BEND).exp()
        total = total + ((result - source).diff(n=2, dim=axis).abs() * smooth).mean()
    return total


def roughness(curves: Curves, bend_penalty: float, patch_penalty: float) -> Tensor:
    """Of each cell's response to greys: its second differences along the curve, and its differences between cells."""
    greys = curves.knots.mT.sum(3).clamp(-0.2, 1.2)
    bends = greys.diff(n=2).abs().mean()
    patches = greys.diff(dim=1).abs().mean() + greys.diff(dim=2).abs().mean()
    return bend_penalty * bends + patch_penalty * patches * max(1, (greys.shape[1] - 1) / COARSE_GRID_STEPS)
