import os

import pytest
import torch
from runs import save, train

from mct_nodes import InputError
from training.data import cache
from training.data import dataset as data_module
from training.data.dataset import load_data
from training.data.discovery import find_examples


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def names(examples):
    return [tuple(path.relative_to(examples.folder).as_posix() for path in example) for example in examples]


def test_pairs_are_found_as_people_name_them(tmp_path):
    inputs = ["1400_3.png", "1400_0.8_0.2.jpg", "IMG_1.JPG", "trip/b.png", "b_2.png", "lonely.png", "twin.png"]
    targets = ["1400.png", "img_1.tif", "trip/b.png", "b.png", "b_2.png", "twin.jpg", "twin.tif"]
    for path in [tmp_path / "input" / name for name in inputs] + [tmp_path / "Target" / name for name in targets]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    pairs, problems, *_ = find_examples(tmp_path)
    assert {source.name: target.name for source, target in pairs} == {
        "1400_3.png": "1400.png",
        "1400_0.8_0.2.jpg": "1400.png",
        "IMG_1.JPG": "img_1.tif",
        "b.png": "b.png",
        "b_2.png": "b_2.png",
    }
    assert "lonely.png has no partner" in problems[0] and "twin.jpg, twin.tif" in problems[1]


def test_bad_pictures_are_named_and_one_scene_stays_on_one_side_of_the_split(tmp_path, capsys):
    for scene, side in enumerate([1, 7, 200]):
        save(torch.rand(1, side, side, 3), tmp_path / "target" / f"{scene}.png")
        for version in range(3):
            save(torch.rand(1, 2 * side, 2 * side, 3), tmp_path / "input" / f"{scene}_{version}.png")
    (tmp_path / "input" / "0_broken.png").write_text("no picture")
    save(torch.rand(1, 10, 30, 3), tmp_path / "input" / "1_cropped.png")
    data = load_data(find_examples(tmp_path).examples, 16, tmp_path)
    said = capsys.readouterr().out
    assert "0_broken.png" in said and "1_cropped.png" in said
    assert len(data.training) == 6 and len(data.pictures[data.validation][:, 1].unique(dim=0)) == 1


@pytest.mark.parametrize(
    ("source", "target", "others"),
    [
        (
            "ITS/hazy/1_1_0.90179.png",
            "ITS/clear/1.png",
            ["ITS/trans/1_1.png", "SOTS/indoor/hazy/9_1.png", "SOTS/indoor/gt/9.png"],
        ),
        ("OTS_BETA/haze/part1/0025_0.8_0.04.jpg", "OTS_BETA/clear/0025.jpg", []),
        ("train/hazy/1.jpg", "train/GT/1.jpg", ["test/hazy/2.jpg", "test/GT/2.jpg"]),
        ("input/JPG/480p/a0001.jpg", "expertC/JPG/480p/a0001.jpg", []),
        ("raw/a0001-jmac_DSC1459.jpg", "c/a0001-jmac_DSC1459.jpg", ["a/a0001-jmac_DSC1459.jpg"]),
    ],
)
def test_reside_and_fivek_are_read_as_they_come(tmp_path, source, target, others):
    touch(tmp_path, source, target, *others)
    layout = find_examples(tmp_path)
    assert names(layout.examples) == [(source, target)] and not layout.problems


def test_test_splits_are_scored_and_never_trained_on(tmp_path):
    touch(tmp_path, *(f"{side}/{name}.jpg" for side in ("input", "expertC") for name in ("a1", "a2")))
    (tmp_path / "test.txt").write_bytes(b"\xef\xbb\xbfa2\r\n")
    assert names(find_examples(tmp_path).examples) == [("input/a1.jpg", "expertC/a1.jpg")]
    assert names(find_examples(tmp_path, test=True).examples) == [("input/a2.jpg", "expertC/a2.jpg")]
    touch(tmp_path, "only/SOTS/hazy/1_1.png", "only/SOTS/gt/1.png")
    with pytest.raises(InputError, match="not for training"):
        find_examples(tmp_path / "only")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "line",
    [
        "Café 2  ",
        "CAFÉ 2.JPG",
        "Cafe\u0301 2",
        "input/Café 2.jpg",
        "D:\\sets\\raw\\café 2.dng",
        '"./target/café 2.tif"',
    ],
)
def test_a_test_list_is_understood_however_it_is_written(tmp_path, encoding, line):
    touch(tmp_path, *(f"set/{side}/{name}.jpg" for side in ("input", "target") for name in ("a", "Café 2")))
    (tmp_path / "set" / "Test.TXT").write_text(f"{line}\r\n\r\n", encoding)
    training, test = find_examples(tmp_path), find_examples(tmp_path, test=True)
    assert [source.stem for source, _ in training.examples] == ["a"] and not training.problems
    assert [source.stem for source, _ in test.examples] == ["Café 2"]


def test_a_list_holds_out_whole_scenes_and_names_what_it_cannot_find(tmp_path):
    inputs = ["x/1_0.8.png", "x/1_0.9.png", "x/2_0.8.png", "x/3_0.8.png", "y/3_0.8.png"]
    touch(tmp_path, *(f"hazy/{name}" for name in inputs), *(f"gt/{name[:3]}.png" for name in inputs))
    (tmp_path / "val.txt").write_text("1_0.8\nhazy/x/3_0.8.png,gt/x/3.png\nmistyped")
    layout = find_examples(tmp_path)
    assert [source for source, _ in names(layout.examples)] == ["hazy/x/2_0.8.png", "hazy/y/3_0.8.png"]
    assert len(layout.problems) == 1 and "'mistyped'" in layout.problems[0]


@pytest.mark.parametrize("split", ["test", "Test_Set", "val2017", "eval15", "fivek-test", "old/testing"])
def test_a_test_folder_is_held_out_at_any_depth(tmp_path, split):
    touch(tmp_path, "same/input/latest/a.jpg", "same/target/latest/a.jpg")
    touch(tmp_path, f"same/input/{split}/b.jpg", f"same/target/{split}/b.jpg")
    touch(tmp_path, "flat/input/a.jpg", f"flat/input/{split}/b.jpg", "flat/target/a.jpg", "flat/target/b.jpg")
    touch(tmp_path, "plain/Val Gardena/a.jpg", f"plain/{split}/b.jpg")
    for kind in ("same", "flat", "plain"):
        assert [example[0].stem for example in find_examples(tmp_path / kind).examples] == ["a"]
    assert [source.stem for source, _ in find_examples(tmp_path / "flat", test=True).examples] == ["b"]
    assert "b.jpg" in find_examples(tmp_path / "plain").problems[0]


def test_another_picture_of_a_like_name_is_not_given_the_same_target(tmp_path):
    doubtful = ["100/IMG_1.jpg", "101/IMG_1.jpg", "beach_2.jpg", "dunes_2.jpg", "7_2.jpg"]
    touch(tmp_path, *(f"input/{name}" for name in [*doubtful, "beach.jpg", "7.jpg"]))
    touch(tmp_path, *(f"target/{name}.jpg" for name in ("IMG_1", "beach", "dunes", "7")))
    layout = find_examples(tmp_path)
    assert [source.name for source, _ in layout.examples] == ["7.jpg", "beach.jpg"]
    assert all(any(str(tmp_path / "input" / name) in said for said in layout.problems) for name in doubtful)


def test_two_domains_are_read_in_either_direction(tmp_path):
    touch(tmp_path, "trainA/day.jpg", "trainB/dusk.jpg", "testA/x.jpg")
    forwards, backwards = find_examples(tmp_path), find_examples(tmp_path, backwards=True)
    assert names(forwards.examples) == names(backwards.goal) == [("day.jpg",)]
    assert names(forwards.goal) == names(backwards.examples) == [("dusk.jpg",)]
    with pytest.raises(InputError, match="lacks testB/"):
        find_examples(tmp_path, test=True)


def test_unpaired_sets_made_of_pairs_share_no_scene(tmp_path):
    touch(tmp_path, *(f"{side}/{index}.jpg" for side in ("input", "target") for index in range(4)))
    layout = find_examples(tmp_path, unpaired=True)
    assert names(layout.examples) == [("input/1.jpg",), ("input/3.jpg",)]
    assert names(layout.goal) == [("target/0.jpg",), ("target/2.jpg",)]


def test_raw_files_are_explained(tmp_path):
    touch(tmp_path, "raw/a0001.dng", "c/a0001.tif")
    with pytest.raises(InputError, match="Export them"):
        find_examples(tmp_path)


def test_the_border_of_reside_indoor_targets_is_removed(tmp_path):
    clear = torch.rand(1, 480, 640, 3)
    save(clear, tmp_path / "gt.png")
    save(clear[:, 10:-10, 10:-10], tmp_path / "hazy.png")
    assert torch.equal(*cache.read_example((tmp_path / "hazy.png", tmp_path / "gt.png")))


def test_a_bad_picture_met_during_training_is_named_once(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(data_module, "READ_AHEAD", 3)
    (photos / "z.png").write_text("no picture")
    assert train(photos, tmp_path / "mine.safetensors") == 0
    assert capsys.readouterr().out.count("z.png cannot be read") == 1


def test_a_full_disk_changes_no_result(pairs, tmp_path, monkeypatch):
    kept, streamed = tmp_path / "kept.safetensors", tmp_path / "streamed.safetensors"
    assert train(pairs, kept) == 0
    monkeypatch.setattr(cache, "DISK_SHARE", 0)
    assert train(pairs, streamed) == 0 and streamed.read_bytes() == kept.read_bytes()


def test_a_large_set_is_neither_read_ahead_nor_held(pairs, tmp_path, monkeypatch):
    for side in ("input", "target"):
        for index in range(500):
            os.link(pairs / side / "0.png", pairs / side / f"copy{index}.png")
    read, paths = cache.read_example, []
    monkeypatch.setattr(cache, "read_example", lambda example: paths.append(str(example[0])) or read(example))
    monkeypatch.setattr(data_module, "READ_AHEAD", 8)
    data = load_data(find_examples(pairs).examples, 16, tmp_path)
    assert len(data.pictures) == 504 and len(paths) == 8
    first = data.pictures[torch.tensor([400, 400])]
    assert torch.equal(data.pictures[torch.tensor([400])][0], first[1]) and len(paths) == 9
