"""Known values of the paper's losses, and its schemes on a device that holds no values."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from mct_nodes import Curves
from mct_nodes.backbones import BACKBONES, STYLE_BACKBONES
from training.models.discriminators import POOL_SIZE, Discriminator, Pool, patch_discriminator
from training.recipes import SCHEMES
from training.schemes import wct2
from training.schemes.adain import gradient_loss
from training.schemes.base import SchemeContext
from training.schemes.cycle import GeneratorPair, cycle_loss, reconstruction_loss
from training.schemes.forward import Rendering, random_shift


def grey(level, side=4):
    return torch.full((2, side, side, 3), level)


def of_form(form):
    return SimpleNamespace(settings={"form": form})


def test_equation_11_is_the_l1_error_of_the_returned_base_output():
    returned = Rendering(grey(0.55), grey(0.2, side=2), None)
    # From -1 to 1, the main output is 0.1 off and the base output 0.6.
    assert cycle_loss(of_form("mct"), returned, grey(0.5), base_weight=1) == pytest.approx(10 * 0.1 + 0.6)
    assert cycle_loss(of_form("mct"), returned, grey(0.5), base_weight=10) == pytest.approx(10 * 0.1 + 6)
    assert cycle_loss(of_form("base"), returned._replace(base=None), grey(0.5), base_weight=1) == pytest.approx(1)


def test_equation_12_is_the_squared_error_of_both_gradients():
    source, steps = torch.rand(2, 4, 4, 3), torch.arange(4.0)
    ramp = 0.1 * steps[:, None, None] + 0.2 * steps[:, None]
    assert gradient_loss(source + ramp + 0.3, source) == pytest.approx(0.1**2 + 0.2**2)


def test_equation_13_adds_the_reconstruction_errors_of_both_outputs():
    def encoder(planes):
        return [2 * planes, 4 * planes[:, :, ::2]]

    per_square = 1 + (2**2 + 4**2) / 2
    both, main = (Rendering(grey(0.6), base, None) for base in (grey(0.3), None))
    assert wct2.reconstruction_loss(encoder, both, grey(0.5)) == pytest.approx(per_square * (0.1**2 + 0.2**2))
    assert wct2.reconstruction_loss(encoder, main, grey(0.5)) == pytest.approx(per_square * 0.1**2)


def test_the_gan_losses_are_least_squares_summed_over_scales():
    discriminator = Discriminator(nn.Identity(), nn.Identity())  # a score is the pixel, from -1 to 1
    reals, fakes = grey(0.9), grey(0.7)
    assert discriminator.generator_loss(fakes) == pytest.approx(2 * (0.4 - 1) ** 2)
    assert discriminator.discriminator_loss(reals, fakes) == pytest.approx(2 * ((0.8 - 1) ** 2 + 0.4**2))


@pytest.mark.parametrize(("form", "slope"), [("mct", 2), ("no-bias", 0.01), (None, 0.01)])
def test_a_generator_that_starts_as_the_identity_is_not_held_there(form, slope):
    error = torch.tensor(0.001, requires_grad=True)
    reconstruction_loss(of_form(form), grey(0.5) + error, grey(0.5)).backward()
    assert error.grad == pytest.approx(slope, rel=1e-3)


def test_the_pool_fills_and_then_swaps_half_of_the_fakes():
    pool, generator = Pool(1), torch.Generator().manual_seed(0)
    numbered = torch.arange(1.0, 801).view(-1, 1, 1, 1).expand(-1, 1, 1, 3)
    shown = torch.cat([pool(some, generator) for some in numbered.split(8)])
    assert torch.equal(shown[:POOL_SIZE], numbered[:POOL_SIZE]) and (shown <= numbered).all() and shown.min() == 1
    assert (shown < numbered)[POOL_SIZE:].float().mean() == pytest.approx(0.5, abs=0.06)
    assert len(shown[shown < numbered].unique()) == (shown < numbered).sum() // 3  # none comes back twice


def test_one_backward_pass_keeps_generator_and_discriminator_apart():
    discriminator, fakes = Discriminator(patch_discriminator(4)), torch.rand(1, 32, 32, 3, requires_grad=True)
    discriminator.discriminator_loss(torch.rand(1, 32, 32, 3), fakes).backward()
    assert fakes.grad is None
    discriminator.zero_grad()
    discriminator.generator_loss(fakes).backward()
    assert fakes.grad.any() and all(parameter.grad is None for parameter in discriminator.parameters())


def test_unaligned_curves_are_a_random_crop_of_the_padded_grid():
    knots, generator = torch.rand(1, 5, 6, 3, 2, 3), torch.Generator().manual_seed(0)
    padded = torch.nn.functional.pad(knots.flatten(3).movedim(-1, 1), (1, 1, 1, 1), "replicate").movedim(1, -1)
    crops = {(top, left): padded[:, top : top + 5, left : left + 6] for top in range(3) for left in range(3)}
    drawn = (random_shift(Curves(knots), 1, generator).knots.flatten(3) for _ in range(60))
    assert {next(at for at, crop in crops.items() if torch.equal(crop, each)) for each in drawn} == crops.keys()


@pytest.mark.parametrize("name", ["cyclegan", "unit", "adain", "wct2"])
def test_a_step_reads_no_value_and_leaves_no_tensor_on_the_cpu(name):
    recipe, kind, data = SCHEMES[name], (BACKBONES | STYLE_BACKBONES)[name], SimpleNamespace(sample=print)
    with torch.device("meta"):
        networks = [kind(size=64, **kind.training_spec.settings) for _ in range(1 + recipe.both_ways)]
        scheme = recipe.scheme(SchemeContext(data, data, None, 64, 2, 1, torch.device("meta"), None))
        pictures = torch.rand(2, 64, 64, 3)
    network, batch = (GeneratorPair(*networks), [pictures] * 2) if recipe.both_ways else (networks[0], pictures)
    scheme.loss(network, batch, torch.Generator()).backward()
    assert all(each.grad.is_meta for each in network.parameters() if each.requires_grad)
