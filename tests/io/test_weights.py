import json

import pytest
import safetensors.torch
import torch
from support import ROOT

from mct_nodes import InputError, load, slice_curves
from mct_nodes.backbones import BACKBONES, PaperBackbone
from mct_nodes.io.weights import save_weights, shipped

each_backbone = pytest.mark.parametrize("backbone", BACKBONES.values())


@each_backbone
def test_a_new_network_without_a_base_output_starts_at_the_identity(backbone):
    image = torch.rand(2, 64, 48, 3)
    network = backbone(form="no-bias") if issubclass(backbone, PaperBackbone) else backbone(free_waves=3)
    torch.testing.assert_close(slice_curves(image, network(image)), image, atol=1e-5, rtol=0)


@each_backbone
def test_saved_weights_reload_with_their_settings(backbone, tmp_path):
    network, image = backbone(size=64).eval().requires_grad_(False), torch.rand(1, 64, 64, 3)
    for parameter in network.parameters():
        parameter.copy_((parameter + 0.002 * torch.randn_like(parameter)).half())
    save_weights(tmp_path / "mine.safetensors", network, {"task": "retouch"})
    seed = torch.get_rng_state()
    model = load(tmp_path / "mine.safetensors")
    assert torch.equal(torch.get_rng_state(), seed)
    assert model.description["task"] == "retouch" and model.network.size == 64
    torch.testing.assert_close(model.predict(image).knots, network(image).knots)


@pytest.mark.parametrize("path", shipped().values(), ids=shipped())
def test_shipped_files_are_small_and_describe_themselves(path):
    described = load(path).description
    assert path.stem == f"{described['task']}-{described['backbone']}"
    assert "not stated" not in described["data"].values()
    scores = described["scores"]
    (psnr,) = (scores[name] for name in ("validation_psnr", "synthesised_psnr", "related_psnr") if name in scores)
    assert psnr > scores["untouched_psnr"] + 3
    assert path.stat().st_size < 4e6
    assert {tensor.dtype for tensor in safetensors.torch.load_file(path).values()} == {torch.float16}
    assert path.name in (ROOT / "pretrained" / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "newer format"),
        ({"format_version": "one"}, "no MCT description"),
        ({"kind": "checkpoint"}, "where a weights file is needed"),
        ({"backbone": "future"}, "needs the backbone 'future'"),
        ({"settings": {"depth": 3}}, "does not hold the lite network"),
        ({"settings": {"size": 100}}, "multiple of 16"),
        ({"settings": {"knots": 1}}, "knots"),
    ],
)
def test_a_wrong_description_names_the_file_and_the_cause(tmp_path, change, cause):
    description = {"kind": "weights", "format_version": 1, "backbone": "lite", "settings": {}, **change}
    path = tmp_path / "odd.safetensors"
    safetensors.torch.save_file(BACKBONES["lite"]().state_dict(), path, {"mct": json.dumps(description)})
    with pytest.raises(InputError, match=rf"odd\.safetensors.*{cause}"):
        load(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: shipped()["dehaze-lite.safetensors"].read_bytes()[:-100], "cut short"),
        (lambda: b"", "cut short"),
        (lambda: b"<html>Not Found</html>", "not a safetensors file"),
        (lambda: safetensors.torch.save({"weight": torch.zeros(1)}), "not made by ComfyUI-MCT"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(tmp_path, content, cause):
    path = tmp_path / "bad.safetensors"
    path.write_bytes(content())
    with pytest.raises(InputError, match=rf"bad\.safetensors.*{cause}"):
        load(path)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(InputError, match=r"dehaze, .*retouch"):
        load("dehazing")
