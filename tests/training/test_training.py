import shutil

import pytest
import torch
from runs import crops, ctrl_c, interfere, save, train, warm_look
from support import psnr, python, sample

import mct_nodes
from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.io.container import load_tensors, save_tensors
from training.engine import loop
from training.models import pretrained
from training.models.pretrained import fold_into
from training.schemes.lite_style import StyleScheme
from training.tasks import TASKS
from training.train import main

pytestmark = pytest.mark.usefixtures("no_downloads")


@pytest.mark.parametrize("task", TASKS)
def test_plain_photos_train_to_a_file_that_the_nodes_run(photos, tmp_path, pack, monkeypatch, task):
    out = tmp_path / "models" / "mine-lite.safetensors"
    assert train(photos, out, task=task) == 0
    assert {path.suffix for path in out.with_suffix(".run").iterdir()} == {".jpg"}
    assert tmp_path.name.encode() not in out.read_bytes()
    monkeypatch.setattr(pack.library.io.weights, "PRETRAINED", out.parent)
    image = sample("hazy")
    result = pack.graph(image, "mine")
    assert torch.equal(result, mct_nodes.load(out)(image)) and not torch.allclose(result, image, atol=1e-4)
    assert result.min() >= 0 and result.max() <= 1


def test_style_trains_on_plain_photos_resumes_and_runs_in_the_nodes(photos, tmp_path, pack, monkeypatch):
    whole, broken = (tmp_path / "models" / f"{name}-lite.safetensors" for name in ("whole", "broken"))
    assert train(photos, whole, task="style") == 0
    with monkeypatch.context() as patch:
        interfere(patch, 1, ctrl_c, StyleScheme)
        assert train(photos, broken, task="style") == 130
    monkeypatch.delattr(pretrained, "download")  # what the teacher said is kept
    assert train(photos, broken, task="style") == 0 and broken.read_bytes() == whole.read_bytes()
    assert {path.suffix for path in broken.with_suffix(".run").iterdir()} == {".jpg"}

    monkeypatch.setattr(pack.library.io.weights, "PRETRAINED", whole.parent)
    image = sample("hazy")
    (style,) = pack.call("MCTStyleReference", image=warm_look(image))
    assert psnr(pack.graph(image, "whole", style=style), warm_look(image)) > psnr(image, warm_look(image)) + 6


def test_mixing_up_style_and_pairs_is_explained(photos, tmp_path, capsys):
    out = tmp_path / "mine.safetensors"
    assert train(photos, out, "--start-from", "style", task="retouch") == 2
    assert "another network than retouch-lite" in capsys.readouterr().err
    for side in ("input", "target"):
        shutil.copytree(photos, tmp_path / "pairs" / side)
    assert train(tmp_path / "pairs", out, task="style") == 2 and "use --task retouch" in capsys.readouterr().err


def test_pairs_teach_a_look_that_holds_on_an_unseen_picture(tmp_path):
    *seen, unseen = crops()
    for index, crop in enumerate(seen):
        save(crop, tmp_path / "pairs" / "input" / f"{index}.tif")
        save(warm_look(crop), tmp_path / "pairs" / "target" / f"{index}.png")
    assert train(tmp_path / "pairs", tmp_path / "look.safetensors", task="retouch", steps=60) == 0
    result = mct_nodes.load(tmp_path / "look.safetensors")(unseen)
    assert psnr(result, warm_look(unseen)) > psnr(unseen, warm_look(unseen)) + 8


def test_starting_from_a_model_keeps_what_it_knew(photos, tmp_path):
    out, image = tmp_path / "tuned.safetensors", sample("hazy")
    assert train(photos, out, "--start-from", "dehaze", "--size", 128, "--learning-rate", 1e-7, steps=1) == 0
    assert psnr(mct_nodes.load(out)(image), mct_nodes.load("dehaze")(image)) > 50


def test_a_time_budget_ends_the_run(photos, tmp_path):
    assert train(photos, tmp_path / "timed.safetensors", "--minutes", 0.002, steps=None) == 0
    assert mct_nodes.load(tmp_path / "timed.safetensors").description["training"]["steps"] >= 1


def crash(loss):
    raise OSError("power cut")


@pytest.mark.parametrize(("mishap", "status"), [(ctrl_c, 130), (crash, 2), (lambda loss: loss * torch.nan, 2)])
def test_a_stopped_run_resumes_exactly(photos, tmp_path, monkeypatch, capsys, mishap, status):
    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    monkeypatch.setattr(loop, "MAX_BAD_STEPS", 2)
    assert train(photos, whole, steps=7) == 0
    with monkeypatch.context() as patch:
        interfere(patch, 3, mishap)
        assert train(photos, broken, steps=7) == status and not broken.exists()
    assert train(photos, broken, "--seed", 1, steps=7) == 2 and "seed was 0, not 1" in capsys.readouterr().err
    assert train(photos, broken, steps=7) == 0 and "Resuming from step" in capsys.readouterr().out
    assert broken.read_bytes() == whole.read_bytes()


def test_a_checkpoint_of_release_0_2_resumes(photos, tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    assert train(photos, whole) == 0
    with monkeypatch.context() as patch:
        interfere(patch, 1, ctrl_c)
        assert train(photos, broken) == 130
    path = broken.with_suffix(".run") / loop.CHECKPOINT
    tensors, described = load_tensors(path, "checkpoint")
    assert {name.split(".")[0] for name in tensors} == {"network", "average", "best", "muon", "adam"}
    identity = {"task": "dehaze", "backbone": "lite", "data_fingerprint": "0f", "size": 32, "knots": 17}
    identity |= {"batch_size": 4, "seed": 0, "start_from": None}
    tally = described["tally"]
    tally["best_psnr"], tally["untouched_psnr"] = tally.pop("scores").values()
    save_tensors(path, "checkpoint", tensors, {"identity": identity, "tally": tally})
    assert train(photos, broken) == 0 and broken.read_bytes() == whole.read_bytes()


def test_a_run_kept_among_its_photos_resumes_and_can_be_cut_short(photos, monkeypatch):
    out = photos / "mine.safetensors"
    with monkeypatch.context() as patch:
        interfere(patch, 3, ctrl_c)
        assert train(photos, out, steps=20) == 130
    assert train(photos, out, steps=2) == 0
    described = mct_nodes.load(out).description
    assert described["data"]["examples"] == 4 and described["training"]["steps"] == 4


def test_existing_weights_are_not_overwritten(photos, tmp_path, capsys):
    (out := tmp_path / "mine.safetensors").write_text("precious")
    assert train(photos, out) == 2
    assert out.read_text() == "precious" and "--overwrite" in capsys.readouterr().err


def test_too_little_data_is_explained(tmp_path, capsys):
    save(sample("hazy"), tmp_path / "one" / "a.png")
    assert train(tmp_path / "one", tmp_path / "mine.safetensors") == 2
    assert "at least two usable" in capsys.readouterr().err


def test_folding_batch_norm_changes_no_result():
    encoder, published = MobileNet(), {}
    parts = [("dw_start", "pw_exp", "dw_mid", "pw_proj"), *[("pw_exp", "dw_mid", "pw_proj")] * 4]
    parts.append(("dw_start", "pw_exp", "pw_proj"))
    names = [("conv_stem", "bn1"), *((f"blocks.{at}.conv", f"blocks.{at}.bn1") for at in ("0.0", "0.1", "1.0", "1.1"))]
    names += [(f"blocks.2.{i}.{part}.conv", f"blocks.2.{i}.{part}.bn") for i in range(6) for part in parts[i]]
    layers = [layer for layer in encoder.modules() if isinstance(layer, torch.nn.Conv2d)]
    for layer, (conv, norm) in zip(layers, names, strict=True):
        published[f"{conv}.weight"] = layer.weight.detach().clone()
        for field in ("running_mean", "running_var", "weight", "bias"):
            published[f"{norm}.{field}"] = torch.rand(layer.out_channels) + 0.5
    fold_into(encoder, published)
    features, (conv, norm) = torch.rand(1, 384, 2, 2), names[-1]
    statistics = (published[f"{norm}.{field}"] for field in ("running_mean", "running_var", "weight", "bias"))
    expected = torch.nn.functional.batch_norm(torch.conv2d(features, published[f"{conv}.weight"]), *statistics)
    torch.testing.assert_close(layers[-1](features), expected, atol=3e-3, rtol=0)


KILLED_WHILE_SAVING = """
import os, pathlib, sys
from training import train
write, written = pathlib.Path.write_bytes, []
def cut_short(path, content):
    if b"checkpoint" not in content:  # a contact sheet
        return write(path, content)
    written.append(write(path, content[: len(content) // 2] if len(written) == 2 else content))
    if len(written) == 3:
        os._exit(0)
pathlib.Path.write_bytes = cut_short
train.main()
"""


def test_a_run_killed_while_it_saves_resumes_from_the_checkpoint_before(photos, tmp_path, capsys):
    command = ["--task", "dehaze", "--data", photos, "--out", tmp_path / "a.safetensors", "--size", 32, "--steps", 5]
    python("-c", KILLED_WHILE_SAVING, *command)
    assert main(list(map(str, command))) == 0 and "Resuming from step 2." in capsys.readouterr().out
