"""The pixel losses, on values worked by hand."""

import pytest
import torch

from mct_nodes import Curves
from training.losses import pixel, regularizers


def grey(*row):
    """A picture of three equal rows."""
    return torch.tensor(row, dtype=torch.float32).view(1, 1, -1, 1).expand(1, 3, -1, 3)


def test_overshooting_a_black_or_white_target_costs_nothing():
    found = pixel.clipped_residual(grey(-0.2, 1.3, -0.2, 1.3, 0.1), grey(0, 1, 0.5, 0.5, 0))
    torch.testing.assert_close(found, grey(0, 0, -0.7, 0.8, 0.1))


def test_charbonnier_is_taken_for_each_picture_and_then_averaged():
    residual = torch.cat([grey(0.3, -0.3), grey(0, 0)])
    assert pixel.charbonnier(residual, 0.4).item() == pytest.approx((0.5 + 0.4) / 2)


def test_a_step_in_the_residual_counts_only_where_the_source_is_smooth():
    step = grey(0, 0, 0.2)
    assert pixel.edge_aware_variation(grey(0.5, 0.5, 0.5), step).item() == pytest.approx(0.1)
    assert pixel.edge_aware_variation(grey(0, 0, 1), step).item() == pytest.approx(0, abs=1e-9)


def test_a_gradient_has_no_curvature_and_a_halo_has():
    flat = grey(0.5, 0.5, 0.5)
    assert pixel.edge_aware_curvature(flat, grey(0.25, 0.5, 0.75)).item() == 0
    assert pixel.edge_aware_curvature(flat, grey(0.5, 0.6, 0.5)).item() == pytest.approx(0.2)


def test_roughness_counts_kinks_and_differences_between_cells():
    knots = Curves.identity(3).knots.repeat(1, 2, 2, 1, 1, 1)
    assert pixel.roughness(Curves(knots), 1, 1).item() == 0
    knots[:, 0, :, 0, 1] += 0.3  # the middle knot of the upper cells
    assert pixel.roughness(Curves(knots), 1, 0).item() == pytest.approx(0.6 / 2)
    assert pixel.roughness(Curves(knots), 0, 1).item() == pytest.approx(0.3 / 3)


def test_dimming_a_texture_is_free_and_flattening_one_channel_is_not():
    texture = torch.rand(1, 32, 33, 1).expand(-1, -1, -1, 3)
    assert regularizers.flattened_detail(texture, texture * 0.3) == 0
    flat_green = regularizers.flattened_detail(texture, texture * torch.tensor([0.3, 0, 0.3]))
    assert flat_green.item() == pytest.approx(regularizers.MIN_DETAIL / 3, rel=0.01)
