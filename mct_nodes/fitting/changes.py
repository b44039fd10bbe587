"""Marks what an editor changed, once its drift is out."""

import torch
from torch import Tensor

from ..ops.filters import blurred, dilated, size_of
from ..utils.tensors import linear_step
from .outliers import grown, past_the_border
from .preprocess import Pair

SLACK_PER_SLOPE = 0.6  # an edge may be rendered this many working pixels out of place
# Errors, as the largest over the channels: in a small detail, over an area, and what joins either if it touches it.
DETAIL_ERROR, AREA_ERROR, JOINED_ERROR = 0.07, 0.04, 0.014
NOISE_MARGIN, MAX_NOISE = 2.5, 0.015
AREA_SIGMA, MAX_GROWTH = 1.5, 8
CLOSING, FEATHER = 2.5, 1.0  # sigmas, in cells of the map


def changed_map(pair: Pair) -> Tensor:
    """[1, rows, columns] at half the size of the original, `pair.source`, and the corrected edit, `pair.target`."""
    original, edit, covered = pair[:3]
    height, width = size_of(original)
    size = (height + 1) // 2, (width + 1) // 2
    error = (edit - original) * covered
    greys = torch.stack([original.mean(0), edit.mean(0)])
    contrast = dilated(torch.stack([greys, -greys]), 1).sum(0).amin(0) / 2
    detail = blurred(
        (error.abs().amax(0, keepdim=True) - SLACK_PER_SLOPE * contrast).relu_().square_(), 0.5, size
    ).sqrt_()
    area = blurred(error.clamp(-2 * AREA_ERROR, 2 * AREA_ERROR), AREA_SIGMA, size).abs().amax(0, keepdim=True)
    noise = min(float(detail.flatten()[::5].quantile(0.3)), MAX_NOISE) * NOISE_MARGIN
    found = ((detail > DETAIL_ERROR + noise) | (area > AREA_ERROR + noise / 2)).float()
    if not found.any():
        return found
    found = grown(found, (detail > JOINED_ERROR + noise) | (area > JOINED_ERROR + noise / 2), MAX_GROWTH)
    # Gaps where new and old happen to have one colour are closed, and the margin is feathered outwards.
    closed = torch.maximum(dilated(found, 1), (blurred(found, CLOSING) > 0.3).float())
    return linear_step(blurred(past_the_border(closed, covered), FEATHER), 0.03, 0.7)
