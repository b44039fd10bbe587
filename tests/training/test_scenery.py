"""The teacher's labels, and the syntheses of day, dusk and the seasons that rest on them."""

import pytest
import torch
import torch.nn.functional as F
from support import sample, smooth_sky
from teachers import small_dinov2

from mct_nodes.ops.resize import resize
from training.data.dataset import load_data
from training.data.discovery import find_examples
from training.synthesis import day2dusk
from training.synthesis.sampler import RandomParams
from training.synthesis.scenery import as_scene
from training.tasks import TASKS
from training.teacher import dinov2, fit_probe, labels
from training.teacher.kmeans import cluster_centres, nearest_centre
from training.teacher.segmentation import upsample_maps, with_regions

SCENERY = [name for name, task in TASKS.items() if task.needs_regions]


def scene(top, bottom, top_region="sky", bottom_region="plants", face=None):
    """Two colours or pictures, one above the other, with their regions and perhaps a face in the lower half."""
    photo = torch.zeros(1, 3 + len(labels.REGIONS), 64, 64)
    for rows, colour, region in ((slice(32), top, top_region), (slice(32, 64), bottom, bottom_region)):
        photo[:, :3, rows] = colour if isinstance(colour, torch.Tensor) else torch.tensor(colour)[:, None, None]
        photo[:, 3 + labels.REGIONS.index(region), rows] = 1
    if face:
        photo[0, :, 40:56, 24:40] = torch.tensor([*face, 0, 0, 0, 1, 1])[:, None, None]
    return photo


def synthesise(task, photos):
    return TASKS[task].synthesise(photos, RandomParams(photos, torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("task", SCENERY)
def test_any_photo_gives_a_pair_in_range_and_a_positive_weight(task):
    photos = torch.cat([torch.rand(4, 8, 32, 32), torch.zeros(1, 8, 32, 32), torch.ones(1, 8, 32, 32)])
    photos = torch.cat([photos, F.pad(photos[:, :3], (0, 0, 0, 0, 0, 5)), F.pad(photos[:, 3:], (0, 0, 0, 0, 3, 0))])
    assert all(((side > -1e-6) & (side < 1 + 1e-6)).all() for side in synthesise(task, photos))
    assert (TASKS[task].sampling_weight(photos) > 0).all()


@pytest.mark.parametrize("task", SCENERY)
def test_synthesis_reads_nothing_back_from_the_device(task):
    photos = with_regions(torch.empty(2, 3, 64, 64, device="meta"), torch.empty(2, 5, 16, 16, device="meta"))
    assert all(side.is_meta and side.shape == (2, 3, 64, 64) for side in synthesise(task, photos))


@pytest.mark.parametrize("face", [(0.85, 0.68, 0.6), (0.3, 0.19, 0.13)])
def test_painted_dusk_dims_the_ground_and_keeps_a_face_lit(face):
    day, dusk = synthesise("day2dusk", scene((0.4, 0.6, 0.9), (0.4, 0.5, 0.3), face=face))
    gains = dusk / day
    assert gains[0, :, 48, 32].tolist() == pytest.approx(day2dusk.RANGES.skin_gain)
    assert gains[0, :, 48, 4].mean() < 0.7


def test_the_photo_chooses_its_evening():
    blue, grass = (0.3, 0.55, 0.9), (0.3, 0.45, 0.2)
    clouds = torch.lerp(torch.tensor(blue)[:, None, None], torch.ones(()), (torch.arange(64) // 4 % 2).float())
    photos = {
        "clear": scene(blue, grass),
        "fiery": scene(clouds, grass),
        "overcast": scene((0.6, 0.6, 0.6), grass),
        "violet": scene(blue, (0.1, 0.3, 0.5), bottom_region="water"),
        "amber": scene((0.88, 0.88, 0.88), (0.7, 0.55, 0.4)),
    }
    chosen = day2dusk.sky_logits(as_scene(torch.cat(list(photos.values())))).flatten(1).argmax(1)
    assert [list(day2dusk.SKIES)[index] for index in chosen] == list(photos)


@pytest.mark.parametrize(("task", "leaves"), [("summer2autumn", (0.3, 0.5, 0.15)), ("autumn2summer", (0.7, 0.4, 0.1))])
def test_a_painted_season_turns_leaves_and_neither_sky_nor_skin(task, leaves):
    source, target = synthesise(task, scene((0.4, 0.6, 0.9), leaves, face=(0.7, 0.45, 0.25)))
    change = (target - source)[0].abs().amax(0)
    assert change[:32].max() < 1e-6 and change[48, 32] < 1e-6 and change[48, 4] > 0.1


def test_upsampled_maps_follow_the_edges_of_the_photo():
    inside = (torch.arange(128) < 61).float().expand(1, 1, 128, 128)
    found = upsample_maps(0.2 + 0.5 * inside.expand(-1, 3, -1, -1), F.avg_pool2d(inside, 8))
    assert found[..., :58].min() > 0.9 and found[..., 64:].max() < 0.1


def test_kmeans_keeps_distinct_directions_apart():
    points = F.normalize(torch.eye(3).repeat(50, 1) + 0.02 * torch.randn(150, 3))
    centres = cluster_centres(points, 24)
    assert (centres[nearest_centre(points, centres)] * points).sum(1).min() > 0.99


def test_a_box_covers_the_patches_whose_centres_it_holds():
    boxes = torch.tensor([[[0.25, 0.5, 0.5, 0.25], [0.5, 0.5, 1, 1]]])
    inside = fit_probe.inside_boxes(boxes, torch.tensor([[True, False]]))[0]
    assert inside[6:10, :8].all() and inside.sum() == 32


def test_a_fitted_probe_finds_the_person_and_the_skin():
    photos = torch.cat([resize(each, 32, 32) for each in (smooth_sky(0), sample("pines"))]).repeat(2, 1, 1, 1)
    photos[:2, 8:24, 8:24], photos[:2, 8:16, 8:24] = torch.tensor([0.1, 0.2, 0.5]), torch.tensor([0.5, 0.33, 0.25])
    features = torch.randn(4, 16, 16, 40)
    features[:2, 4:12, 4:12, 0] += 12
    features[:2, 4:8, 4:12, 1] += 12
    scores, boxes = torch.tensor([[1.0], [1], [0], [0]]), torch.full((4, 1, 4), 0.5)
    probe = fit_probe.fit(photos, features.flatten(1, 2), scores, boxes)
    found = labels.regions(labels.apply_probe(probe, features.flatten(1, 2))) > 0.5
    assert torch.equal(found[:, labels.PERSON], features[..., 0] > 6)
    assert torch.equal(found[:, labels.SKIN], features[..., 1] > 6)


def test_labels_are_computed_once_for_a_run(photos, tmp_path, monkeypatch):
    data, cpu = load_data(find_examples(photos).examples, 32, tmp_path), torch.device("cpu")
    monkeypatch.setattr(dinov2, "load", small_dinov2)
    first = labels.load_labels(data, tmp_path, cpu)
    monkeypatch.setattr(dinov2, "load", None)
    assert torch.equal(labels.load_labels(data, tmp_path, cpu), first)
    torch.testing.assert_close(labels.embeddings(first.float()).norm(dim=2), torch.ones(len(first), 256))
