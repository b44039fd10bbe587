import pytest
import torch
from support import sample

from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import channels_first
from training.synthesis import exposure, white_balance
from training.synthesis.sampler import RandomParams
from training.tasks import TASKS
from training.teacher.segmentation import with_regions

REGIONS = 5


def rng_for(photos, seed=0):
    return RandomParams(photos, torch.Generator().manual_seed(seed))


def awkward_photos():
    flat = torch.tensor([(0, 0, 0), (0.5, 0.5, 0.5), (1, 1, 1), (0.2, 0.5, 0.1)]).view(4, 3, 1, 1).expand(4, 3, 32, 32)
    return torch.cat([flat, torch.rand(2, 3, 32, 32)]).repeat(8, 1, 1, 1)


def in_range(photos):
    return photos.min() >= -1e-4 and photos.max() <= 1.0001


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
@pytest.mark.parametrize("seed", range(3))
def test_synthesis_stays_in_range_on_any_photo(task, seed):
    photos = awkward_photos()
    if task.needs_regions:
        photos = with_regions(photos, torch.randint(2, (len(photos), REGIONS, 1, 1)).float().expand(-1, -1, 16, 16))
    source, target = task.synthesise(photos, rng_for(photos, seed))
    assert in_range(source) and in_range(target)
    assert (source - target).abs().mean() > 0.01 and (task.sampling_weight(photos) > 0).all()
    if task.unchanged:
        assert in_range(task.unchanged.synthesise(photos[:, :3], rng_for(photos, seed)))
        assert (task.unchanged.sampling_weight(photos) > 0).all()


def test_each_photo_gets_at_most_one_of_several_changes_by_their_shares():
    photos = torch.zeros(4000, 1, 1, 1)
    found = rng_for(photos).one_of(photos, (0.2, lambda some, _: some + 1), (0.5, lambda some, _: some + 2))
    shares = found.flatten().long().bincount() / len(photos)
    torch.testing.assert_close(shares, torch.tensor([0.3, 0.2, 0.5]), atol=0.03, rtol=0)


def test_a_region_follows_the_edge_in_the_photo_not_its_own_grid():
    photo = torch.full((1, 3, 128, 128), 0.2)
    photo[:, :, :60] = 0.9
    sky = (torch.arange(16) < 8).float().view(1, 1, 16, 1).expand(1, 1, 16, 16)
    found = with_regions(photo, torch.nn.functional.pad(sky, (0, 0, 0, 0, 0, REGIONS - 1)))[0, 3]
    assert found[:58].min() > 0.95 and found[62:].max() < 0.05


def test_more_stops_are_brighter_and_none_change_nothing():
    greys = torch.linspace(0.05, 0.8, 16).expand(20, 3, 4, 16)
    dark, same, bright = (exposure.exposed_by(greys, torch.tensor(stops), rng_for(greys)) for stops in (-1.0, 0.0, 1.0))
    torch.testing.assert_close(same, greys, atol=1e-4, rtol=0)
    assert (dark < greys).all() and (bright > greys).all()


def test_a_measured_cast_is_a_polynomial_in_the_documented_order():
    photos = channels_first(resize(sample("portrait"), 32, 32)).repeat(16, 1, 1, 1)
    products = torch.eye(9)[None, :, 6:]  # rg, rb and gb become red, green and blue
    source, target = white_balance.synthesise(photos, rng_for(photos), products)
    expected = target[:, [0, 0, 1]] * target[:, [1, 2, 2]]
    assert ((source - expected).abs().amax((1, 2, 3)) < 1e-5).sum() >= 8
