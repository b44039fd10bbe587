import json

import pytest
import torch
from runs import save
from support import psnr, read

import mct_nodes
from mct_nodes.backbones import BACKBONES
from mct_nodes.io.weights import save_weights
from training.evaluate import main
from training.metrics import scores as measures


@pytest.fixture
def evaluate(tmp_path, capsys, monkeypatch, no_downloads):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([*map(str, words), "--json"])
        said = capsys.readouterr()
        return (json.loads(said.out) if status == 0 else None), said.err

    return run


def test_pairs_are_scored_as_the_model_runs_and_a_bad_one_is_named(evaluate, pairs, tmp_path):
    model = mct_nodes.load("retouch")
    expected = [psnr(model(read(path)), read(pairs / "target" / path.name)) for path in (pairs / "input").iterdir()]
    for side in ("input", "target"):
        (pairs / side / "bad.png").write_text("no picture")
    scores, said = evaluate("retouch", "--data", pairs)
    assert scores["model"]["psnr"] == pytest.approx(sum(expected) / 4, abs=1e-3) and "bad.png" in said
    evaluate("retouch", "--data", pairs)
    assert {path.name for path in tmp_path.glob("*.jpg")} == {
        "retouch-lite-on-pairs.jpg",
        "retouch-lite-on-pairs-2.jpg",
    }


def test_a_style_model_takes_each_target_as_its_reference(evaluate, pairs):
    scores, _ = evaluate("style", "--data", pairs)
    assert scores["model"]["psnr"] > scores["untouched"]["psnr"] + 6
    assert scores["model"]["delta_e"] < scores["untouched"]["delta_e"] / 2


def test_a_base_model_runs_on_every_pixel(evaluate, pairs, tmp_path):
    save_weights(path := tmp_path / "mine.safetensors", BACKBONES["dped"](), {"task": "retouch"})
    base, variant = (evaluate(path, "--data", pairs, *option)[0]["model"] for option in (["--base"], []))
    assert base["ssim"] < variant["ssim"]  # untrained, it draws grey, and only its variant keeps the detail
    assert "has no base model" in evaluate("retouch", "--data", pairs, "--base")[1]


def test_unpaired_sets_get_fid_and_kid(evaluate, domains, photos):
    apart, _ = evaluate("retouch", "--data", domains, "--features", "dinov2")
    for path in (domains / "testB").iterdir():
        path.unlink()
    for path in (domains / "testA").iterdir():
        save(read(path), domains / "testB" / path.name)
    same, _ = evaluate("retouch", "--data", domains, "--features", "dinov2")
    assert abs(same["untouched"]["fid"]) < 1e-3 < apart["untouched"]["fid"] and "kid" in apart["model"]
    assert "nothing to score against" in evaluate("retouch", "--data", photos)[1]


def test_inception_is_given_every_pixel_to_resize_in_its_own_way(monkeypatch):
    monkeypatch.setattr("torchmetrics.image.fid.NoTrainInceptionV3", lambda *_: torch.nn.Identity())
    pixels = torch.randint(256, (1, 40, 500, 3), dtype=torch.uint8)
    seen = measures.feature_extractor("inception", torch.device("cpu"))(pixels / 255)
    assert torch.equal(seen, pixels.movedim(-1, 1))


def test_measures_have_their_known_values_in_bands_of_any_height(monkeypatch):
    black, image = torch.zeros(1, 40, 20, 3), torch.rand(1, 40, 20, 3)
    assert measures.against_target(image, image) == pytest.approx({"psnr": 50, "ssim": 1, "delta_e": 0}, abs=1e-4)
    assert measures.against_target(black, 1 - black)["delta_e"] == pytest.approx(100, abs=0.01)
    whole = measures.against_target(image, image**2)
    monkeypatch.setattr(measures, "BAND_PIXELS", 7 * 20)
    assert measures.against_target(image, image**2) == pytest.approx(whole, rel=1e-4)
