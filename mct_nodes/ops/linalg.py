"""Linear solves that need no cuSOLVER, which fails on some cards and makes the host wait on all."""

import torch
from torch import Tensor

MAX_UNROLLED = 32  # unknowns. Each costs three launches.


def solve_positive_definite(matrix: Tensor, targets: Tensor) -> Tensor:
    """X with matrix @ X = targets, for [..., n, n] and [..., n, k] of one batch shape. Differentiable."""
    if matrix.is_cpu or matrix.shape[-1] > MAX_UNROLLED:
        solution: Tensor = torch.linalg.solve(matrix.cpu(), targets.cpu())
        return solution.to(matrix.device)
    return gauss_jordan(matrix, targets)


def gauss_jordan(matrix: Tensor, targets: Tensor) -> Tensor:
    """Without pivoting, which a positive definite matrix does not need."""
    count = matrix.shape[-1]
    system = torch.cat([matrix, targets], -1)
    for index, unit in enumerate(torch.eye(count, dtype=matrix.dtype, device=matrix.device)[..., None]):
        column, rest = system.split([1, system.shape[-1] - 1], -1)
        pivot_row = rest[..., index : index + 1, :] / column[..., index : index + 1, :]
        system = torch.addcmul(rest, unit - column, pivot_row)
    return system
