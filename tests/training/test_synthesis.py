import pytest
import torch

from training.recipes import TASKS
from training.synthesis.sampler import RandomParams
from training.teacher.segmentation import with_regions


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
@pytest.mark.parametrize("seed", range(3))
def test_synthesis_stays_in_range_on_any_photo(task, seed):
    flat = torch.tensor([(0, 0, 0), (0.5, 0.5, 0.5), (1, 1, 1), (0.2, 0.5, 0.1)]).view(4, 3, 1, 1).expand(4, 3, 32, 32)
    photos = torch.cat([flat, torch.rand(2, 3, 32, 32)]).repeat(8, 1, 1, 1)
    if task.needs_regions:
        photos = with_regions(photos, torch.randint(2, (len(photos), 4, 1, 1)).float().expand(-1, -1, 16, 16))
    source, target = task.synthesise(photos, RandomParams(photos, torch.Generator().manual_seed(seed)))
    assert all(side.min() >= -1e-4 and side.max() <= 1.0001 for side in (source, target))
    assert (source - target).abs().mean() > 0.01 and (task.sampling_weight(photos) > 0).all()


def test_a_region_follows_the_edge_in_the_photo_not_its_own_grid():
    photo = torch.full((1, 3, 128, 128), 0.2)
    photo[:, :, :60] = 0.9
    sky = (torch.arange(16) < 8).float().view(1, 1, 16, 1).expand(1, 1, 16, 16)
    found = with_regions(photo, sky)[0, 3]
    assert found[:58].min() > 0.95 and found[62:].max() < 0.05
