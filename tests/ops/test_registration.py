"""The affine aligner and its band-pass."""

import torch
from support import sample

from mct_nodes.ops import registration
from mct_nodes.ops.filters import local_contrast
from mct_nodes.utils.tensors import channels_first

SIZE = 64, 64


def test_each_pair_of_a_batch_is_placed_to_a_tenth_of_a_pixel():
    grey = channels_first(sample("portrait")).mean(1, keepdim=True)
    wanted = registration.identity(3) + 0.015 * torch.randn(3, 2, 3)
    wanted[:, :, 2] = torch.tensor([[0.2, -0.1], [0, 0], [-0.15, 0.25]])
    moved, inside = registration.warp(grey, registration.sampling_grid(wanted, (256, 256)))
    source, target = local_contrast(0.4 * moved + 0.1, size=SIZE), local_contrast(grey, size=SIZE)
    found = registration.refine_affine(source, target, registration.find_shift(source, target), steps=8)
    assert (found - wanted).abs().max() * 32 < 0.1 and inside[0].mean() < 0.9
    assert registration.correlation(source, target, registration.sampling_grid(found, SIZE)).min() > 0.85


def test_flat_pictures_stay_in_place_and_do_not_correlate():
    flat = local_contrast(torch.full((2, 1, *SIZE), 0.5))
    found = registration.refine_affine(flat, flat, registration.identity(2))
    assert torch.equal(found, registration.identity(2))
    assert registration.correlation(flat, flat, registration.sampling_grid(found, SIZE)).abs().max() < 1e-3
