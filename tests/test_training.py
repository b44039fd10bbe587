import shutil
import signal
from itertools import count

import pytest
import torch
from support import TASKS, as_pillow, psnr, sample

import mct_nodes
from mct_nodes.backbones.mobilenet import MobileNet
from training import loop
from training.data import load_data
from training.imagenet import fold_into
from training.layouts import find_examples
from training.paired import Paired
from training.style import dinov2
from training.style.scheme import StyleScheme
from training.synthesis import flaws, haze
from training.synthesis.dice import Dice
from training.train import main


def crops():
    pictures = [sample(name, 300) for name in ("hazy", "dull", "portrait")]
    return [picture[:, 20:150, left : left + 110] for picture in pictures for left in (0, 60, 120, 180)]


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    as_pillow(image).save(path)


def warm_look(image):
    return image ** torch.tensor([0.6, 0.9, 1.4])


@pytest.fixture
def photos(tmp_path):
    for index, crop in enumerate(crops()[::3]):
        save(crop, tmp_path / "photos" / f"{index}.png")
    return tmp_path / "photos"


def train(data, out, *options, task="dehaze", steps=4):
    budget = ["--steps", steps] if steps else []
    command = ["--task", task, "--data", data, "--out", out, "--size", 32, "--batch-size", 4, *budget, *options]
    return main([str(word) for word in command])


def interfere(monkeypatch, from_step, action, scheme=Paired):
    loss, steps = scheme.loss, count()
    monkeypatch.setattr(
        scheme, "loss", lambda *given: action(loss(*given)) if next(steps) >= from_step else loss(*given)
    )


@pytest.mark.parametrize("task", TASKS)
def test_plain_photos_train_to_a_file_that_the_nodes_run(photos, tmp_path, pack, monkeypatch, task):
    out = tmp_path / "models" / "mine-lite.safetensors"
    assert train(photos, out, task=task) == 0
    assert {path.suffix for path in out.with_suffix(".run").iterdir()} == {".jpg"}
    assert tmp_path.name.encode() not in out.read_bytes()
    monkeypatch.setattr(pack.library.weights, "PRETRAINED", out.parent)
    assert 10 < psnr(pack.graph(sample("hazy"), "mine"), sample("hazy")) < 80


@pytest.fixture
def small_teacher(monkeypatch):
    """One random layer in DINOv2's layout, so that the tests download nothing."""
    parts = {f"attention.attention.{part}": (64, 64) for part in ("query", "key", "value")}
    parts |= {
        "attention.output.dense": (64, 64),
        "mlp.fc1": (64, 64),
        "mlp.fc2": (64, 64),
        "norm1": (64,),
        "norm2": (64,),
    }
    layers = {f"encoder.layer.0.{part}": shape for part, shape in parts.items()}
    layers |= {"embeddings.patch_embeddings.projection": (64, 3, 14, 14), "layernorm": (64,)}
    shapes = {f"{name}.weight": shape for name, shape in layers.items()} | {f"{name}.bias": (64,) for name in layers}
    shapes |= {f"encoder.layer.0.layer_scale{index}.lambda1": (64,) for index in (1, 2)}
    shapes |= {"embeddings.cls_token": (1, 1, 64), "embeddings.position_embeddings": (1, 10, 64)}
    weights = {name: torch.randn(shape) / 8 for name, shape in shapes.items()}
    monkeypatch.setattr(dinov2, "download", lambda: weights)


def test_style_trains_on_plain_photos_resumes_and_runs_in_the_nodes(photos, tmp_path, pack, monkeypatch, small_teacher):
    whole, broken = (tmp_path / "models" / f"{name}-lite.safetensors" for name in ("whole", "broken"))
    assert train(photos, whole, task="style") == 0
    with monkeypatch.context() as patch:
        interfere(patch, 1, ctrl_c, StyleScheme)
        assert train(photos, broken, task="style") == 130
    monkeypatch.delattr(dinov2, "download")  # what the teacher said is kept
    assert train(photos, broken, task="style") == 0 and broken.read_bytes() == whole.read_bytes()
    assert {path.suffix for path in broken.with_suffix(".run").iterdir()} == {".jpg"}

    monkeypatch.setattr(pack.library.weights, "PRETRAINED", whole.parent)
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


def ctrl_c(loss):
    signal.raise_signal(signal.SIGINT)
    return loss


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


def test_pairs_are_found_as_people_name_them(tmp_path):
    inputs = ["1400_3.png", "1400_0.8_0.2.jpg", "IMG_1.JPG", "trip/b.png", "b_2.png", "lonely.png", "twin.png"]
    targets = ["1400.png", "img_1.tif", "trip/b.png", "b.png", "b_2.png", "twin.jpg", "twin.tif"]
    for path in [tmp_path / "input" / name for name in inputs] + [tmp_path / "Target" / name for name in targets]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    pairs, problems = find_examples(tmp_path)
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
    data = load_data(tmp_path, 16, tmp_path)
    said = capsys.readouterr().out
    assert "0_broken.png" in said and "1_cropped.png" in said
    assert len(data.training) == 6 and len(data.pictures[data.validation, 1].unique(dim=0)) == 1


@pytest.mark.parametrize("synthesis", [haze, flaws])
@pytest.mark.parametrize("seed", range(3))
def test_synthesis_stays_in_range_on_any_photo(synthesis, seed):
    flat = torch.tensor([0, 0.5, 1]).view(3, 1, 1, 1).expand(3, 3, 32, 32)
    photos = torch.cat([flat, torch.rand(2, 3, 32, 32)]).repeat(8, 1, 1, 1)
    source, target = synthesis.synthesise(photos, Dice(photos, torch.Generator().manual_seed(seed)))
    assert all(side.min() >= 0 and side.max() <= 1.0001 for side in (source, target))
    assert (source - target).abs().mean() > 0.02 and (synthesis.suitability(photos) > 0).all()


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
