"""Measures the step in colour at an inpaint's border, from the inside: all there is to see once it has been pasted."""

import torch
from torch import Tensor

from ..ops.filters import Size, blurred, dilated
from ..utils.tensors import linear_step
from .drift_model import Drift, estimate_drift, local_drift
from .guided_filter import local_knots
from .least_squares import identity_table, through_table
from .preprocess import Pair

KNOTS = 2  # a rim has too few colours for more than an affine map
RIM_WIDTH, RIM_SIGMA = 3, 1.5  # in working pixels
SIGNIFICANT = 0.6, 1.3  # the step over the scatter that it leaves: not corrected, and fully corrected
FAINTEST_STEP, LARGEST_STEP = 0.004, 0.14


def seam_change(pair: Pair, corrected: Tensor, mask: Tensor, grid: Size) -> tuple[Tensor | None, float]:
    """What to add to the knots inside the mask, [rows, columns, 3, KNOTS, 3], or None, and the step's RMS.

    The pair is the original and the edit. `corrected` is the edit less the drift that shows outside the mask.
    """
    original, edit, covered = pair[:3]
    inside, outside = (mask > 0.95 * mask.max()) * covered, (mask < 0.5 * mask.max()) * covered
    rim = inside * dilated((1 - inside) * covered, RIM_WIDTH)
    pixels = rim[0] > 0
    if not pixels.any():
        return None, 0
    colours, found, under = _mean_within(torch.cat([edit, corrected, original]), rim).split(3)
    beside = _mean_within(original, outside)

    def step_to(reference: Tensor) -> tuple[Drift, float]:
        given, wanted = colours[:, pixels], (colours + reference - found)[:, pixels]
        weights = torch.ones_like(given[:1])
        drift = estimate_drift(given, wanted, weights, weights, KNOTS)
        return drift, float((wanted - through_table(given, drift.table)).square().mean(0).median().sqrt())

    # An inpaint continues its surroundings, and the original under the rim shows how. Where that was blanked, as for
    # an outpaint, or where the mask hugs the thing that was removed, only the pixels beside the rim can say.
    (drift, scatter), (other, other_scatter), reference = step_to(under), step_to(beside), under
    original_step = float((under - beside)[:, pixels].median(1).values.square().mean().sqrt())
    if other_scatter < scatter + original_step / 2:
        drift, scatter, reference = other, other_scatter, beside
    share = float(linear_step(torch.tensor(drift.size / (scatter + 1e-6)), *SIGNIFICANT))
    if not share or not FAINTEST_STEP < drift.size < LARGEST_STEP:
        return None, 0
    field = local_drift(through_table(colours, drift.table), colours + reference - found, rim, grid)
    return share * (local_knots(drift.table, field)[0] - identity_table(KNOTS).view(3, KNOTS, 3)), share * drift.size


def _mean_within(planes: Tensor, where: Tensor) -> Tensor:
    sums = blurred(torch.cat([planes * where, where]), RIM_SIGMA)
    return sums[:-1] / (sums[-1:] + 1e-12)
