"""The global part of a fit: the curves that best explain local contrast, whatever the local light."""

import torch
from torch import Tensor

from ..ops.filters import blurred, mean
from .least_squares import curve_basis, identity_table, normal_equations, samples, solve_change, through_table
from .preprocess import Pair

NEIGHBOUR = 2, 1  # pixels down and across
PLAIN_SHARE = 0.01  # of the plain error beside that of the differences
USUAL_ERROR, LEAST_STIFFNESS = 0.008, 0.01
BIAS_STEP, BIAS_ABSORBED, MAX_BIAS = 1.3, 8.0, 0.75


def tone_table(pair: Pair, knots: int, count: int) -> Tensor:
    """Fitted to the differences between `count` pairs of nearby pixels.

    A fit to the pixels themselves would take a lit room for a rule about its colours, and bend or reverse the curves.
    """
    planes = torch.cat([pair.source, pair.target - pair.source, pair.weights])
    (colours, change, weights), (others, other_change, other_weights) = (
        samples(each, count).split(3, 1) for each in (planes, planes.roll(NEIGHBOUR, (1, 2)))
    )
    basis = curve_basis(colours, knots)
    products = PLAIN_SHARE * normal_equations(basis, change, weights)
    products += normal_equations(basis - curve_basis(others, knots), change - other_change, weights * other_weights)
    # The worse a global grade explains the edit, the straighter its curves are kept.
    trial = solve_change(products, 1.0).double()
    residual = torch.cat([trial, -torch.eye(3, dtype=trial.dtype, device=trial.device)])
    error = float(((residual * (products @ residual)).sum() / 3).relu().sqrt())
    return identity_table(knots) + solve_change(products, (error / USUAL_ERROR) ** 4 + LEAST_STIFFNESS)


def without_averaging_bias(pair: Pair, table: Tensor, graded: Tensor) -> Pair:
    """Undoes what the target owes to being small: its pixels are means, and a curve of a mean is no mean of curves.

    The colours inside each pixel are taken to vary as its neighbours do. The error's fine part says how much of this
    effect there is, though the table has absorbed most of it.
    """
    source, shown = pair.source, graded.clamp(0, 1)
    detail = source - blurred(source, 1.0)
    grey = detail.mean(0, keepdim=True)
    deviation = blurred(detail * grey, 1.0) * (blurred(grey.square(), 1.0) + 1e-7).rsqrt()
    step = (BIAS_STEP * deviation).clamp(-source, source).clamp(source - 1, 1 - source)
    bias = (
        through_table(source + step, table).clamp(0, 1) + through_table(source - step, table).clamp(0, 1)
    ) / 2 - shown
    fine_bias, fine_error = (planes - blurred(planes, 1.5) for planes in (bias, pair.target - shown))
    amount = mean(fine_bias * fine_error, pair.weights) / (mean(fine_bias.square(), pair.weights) + 1e-12)
    return pair._replace(target=pair.target - bias * (BIAS_ABSORBED * amount).clamp(0, MAX_BIAS))
