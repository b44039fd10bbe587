"""The loader, the skipped step and the starting network."""

import os

import numpy as np
import pytest
import torch
from runs import ctrl_c, interfere, save, train
from support import psnr, sample

import mct_nodes
from mct_nodes.io.container import load_tensors, save_tensors
from training.data import cache, dataset
from training.engine.loop import CHECKPOINT
from training.schemes.paired import Paired, PairedL1
from training.synthesis.task import TaskConfig
from training.tasks import TASKS

pytestmark = pytest.mark.usefixtures("no_downloads")


def checkpoint_of(out):
    return load_tensors(out.with_suffix(".run") / CHECKPOINT, "checkpoint")


def test_workers_change_no_result_even_across_a_resume(photos, tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    assert train(photos, whole, steps=5) == 0
    with monkeypatch.context() as patch:
        interfere(patch, 1, ctrl_c)
        assert train(photos, broken, steps=5) == 130
    assert train(photos, broken, "--workers", 2, steps=5) == 0
    assert broken.read_bytes() == whole.read_bytes()


def test_plain_photos_are_not_all_decoded_before_the_first_step(photos, tmp_path, monkeypatch):
    for index in range(400):
        os.link(photos / "0.png", photos / f"copy{index}.png")
    read, paths, counts = cache.read_example, [], []
    monkeypatch.setattr(cache, "read_example", lambda example: paths.append(example) or read(example))
    monkeypatch.setattr(dataset, "READ_AHEAD", 8)
    interfere(monkeypatch, 0, lambda loss: counts.append(len(paths)) or ctrl_c(loss))
    assert train(photos, tmp_path / "mine.safetensors", steps=100) == 130
    assert counts[0] < 100


def test_a_small_picture_is_enlarged_smoothly():
    ramp = torch.linspace(0, 1, 8).view(1, 1, 8, 1).expand(1, 100, 8, 3)
    steps = cache.resample(ramp, 64)[0, 0, 12:-12, 0].diff()
    assert steps.min() > 0.5 * steps.mean() and steps.max() < 1.5 * steps.mean()


def test_a_window_crops_and_mirrors():
    planes = torch.arange(16.0).view(1, 1, 4, 4)
    assert dataset.crop(planes, torch.tensor([[0.5, 0.5, 1, 0, 1]]), 2).flatten().tolist() == [8, 9, 12, 13]
    assert dataset.crop(planes, torch.tensor([[0.5, 0.5, 0, 1, 0]]), 2).flatten().tolist() == [3, 2, 7, 6]


def test_a_skipped_step_changes_nothing_and_ctrl_c_on_it_saves(pairs, tmp_path, monkeypatch):
    before, after = tmp_path / "before.safetensors", tmp_path / "after.safetensors"
    for out, step, mishap in ((before, 1, ctrl_c), (after, 2, lambda loss: ctrl_c(loss) * torch.inf)):
        with monkeypatch.context() as patch:
            interfere(patch, step, mishap, PairedL1)
            assert train(pairs, out, "--backbone", "dpe", "--batch-size", 2, task="retouch", steps=100) == 130
    (expected, _), (found, description) = checkpoint_of(before), checkpoint_of(after)
    assert description["tally"]["step"] == 3 and any("running_mean" in name for name in found)
    assert all(torch.equal(found[name], tensor) for name, tensor in expected.items())


def test_a_start_model_gains_the_free_waves_of_its_new_task(photos, tmp_path):
    out, image = tmp_path / "mine.safetensors", sample("dull")
    options = "--start-from", "retouch", "--size", 128, "--learning-rate", 1e-8
    assert train(photos, out, *options, task="summer2autumn", steps=1) == 0
    model = mct_nodes.load(out)
    assert model.description["settings"]["free_waves"] == TASKS["summer2autumn"].free_waves > 0
    assert psnr(model(image), mct_nodes.load("retouch")(image)) > 50


@pytest.mark.parametrize(
    ("task", "data", "refines"),
    [("whitebalance", "photos", True), ("whitebalance", "pairs", False), ("retouch", "photos", False)],
)
def test_only_synthesised_white_balance_is_refined(request, tmp_path, task, data, refines):
    out = tmp_path / "mine.safetensors"
    assert train(request.getfixturevalue(data), out, "--start-from", "whitebalance", task=task) == 0
    assert mct_nodes.load(out).description["settings"]["refines"] is refines


def test_a_checkpoint_keeps_its_settings_when_the_defaults_change(photos, tmp_path, monkeypatch):
    out = tmp_path / "mine.safetensors"
    with monkeypatch.context() as patch:
        patch.setitem(TASKS, "whitebalance", TaskConfig(**vars(TASKS["whitebalance"]) | {"free_waves": 0}))
        interfere(patch, 1, ctrl_c)
        assert train(photos, out, task="whitebalance") == 130
    tensors, description = checkpoint_of(out)
    description["identity"]["data"] = description["identity"].pop("pictures")  # as releases 0.3 and 0.4 wrote it
    save_tensors(out.with_suffix(".run") / CHECKPOINT, "checkpoint", tensors, description)
    assert train(photos, out, task="whitebalance") == 0
    assert mct_nodes.load(out).description["settings"]["free_waves"] == 0


def test_a_checkpoint_that_lacks_a_weight_is_refused(photos, tmp_path, monkeypatch, capsys):
    out = tmp_path / "mine.safetensors"
    interfere(monkeypatch, 1, ctrl_c)
    assert train(photos, out) == 130
    tensors, description = checkpoint_of(out)
    del tensors["network.grow.weight"]
    save_tensors(out.with_suffix(".run") / CHECKPOINT, "checkpoint", tensors, description)
    assert train(photos, out) == 2 and "lacks network.grow.weight" in capsys.readouterr().err


def test_a_resume_on_other_pictures_is_refused(photos, tmp_path, monkeypatch, capsys):
    interfere(monkeypatch, 1, ctrl_c)
    assert train(photos, tmp_path / "mine.safetensors") == 130
    save(sample("wren"), photos / "0.png")
    assert train(photos, tmp_path / "mine.safetensors") == 2 and "whose pictures" in capsys.readouterr().err


def test_a_file_that_appears_at_the_output_is_kept_and_so_is_the_run(photos, tmp_path, monkeypatch, capsys):
    out = tmp_path / "mine.safetensors"
    with monkeypatch.context() as patch:
        interfere(patch, 1, lambda loss: out.write_text("precious") and loss, Paired)
        assert train(photos, out) == 2
    assert out.read_text() == "precious" and "appeared during the run" in capsys.readouterr().err
    out.unlink()
    assert train(photos, out) == 0 and "Resuming from step 4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("task", "casts", "said"),
    [
        ("whitebalance", np.eye(9, 3)[None], ""),
        ("whitebalance", np.eye(3), "[mappings, 9, 3]"),
        ("whitebalance", np.full((1, 9, 3), np.nan), "finite"),
        ("whitebalance", np.array(["text"]), "not a .npy file of numbers"),
        ("dehaze", np.eye(9, 3)[None], "only for --task whitebalance"),
    ],
)
def test_measured_casts_are_checked(photos, tmp_path, capsys, task, casts, said):
    np.save(tmp_path / "casts.npy", casts)
    status = train(photos, tmp_path / "mine.safetensors", "--casts", tmp_path / "casts.npy", task=task, steps=1)
    assert status == 2 * bool(said) and said in capsys.readouterr().err
