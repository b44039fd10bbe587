import pytest
import torch
import torch.nn.functional as F
from published import GENERATORS

import mct_nodes
from training.convert import SOURCES, main


def published(kind):
    torch.manual_seed(0)
    network = GENERATORS[kind]().requires_grad_(False)
    for parameter in network.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.02)  # or norms and smoothing kernels would all be alike
    return network


def convert(folder, content):
    torch.save(content, folder / "theirs.pth")
    return main([str(folder / "theirs.pth"), "--task", "dehaze", "--out", str(folder / "ours.safetensors")])


@pytest.mark.parametrize("kind", SOURCES)
def test_a_converted_checkpoint_gives_the_picture_of_the_published_network(tmp_path, kind):
    network, image = published(kind), torch.rand(1, 32, 32, 3)
    saved = {f"module.{name}": tensor for name, tensor in network.state_dict().items()}
    assert convert(tmp_path, saved | {"model.2.running_mean": torch.zeros(64)}) == 0
    model = mct_nodes.load(tmp_path / "ours.safetensors")
    assert model.description["training"]["converted_from"] == kind
    expected = network(image.movedim(-1, 1)).movedim(1, -1)
    torch.testing.assert_close(model.network.base_model(image), expected, atol=5e-5, rtol=0)


def test_the_authors_curves_are_read_in_their_channel_order_with_tanh_after_the_sum(tmp_path):
    network, image = published("MCT-CycleGAN"), torch.rand(1, 32, 32, 3)
    assert convert(tmp_path, network.state_dict()) == 0
    features = network.backbone(image.movedim(-1, 1) * 2 - 1)
    # Channel 24 q + 8 p + k is knot k of the curve from colour p to colour q.
    curves = network.outlayer(features).view(3, 3, 8, 32, 32)
    hat_basis = F.relu(1 - (7 * image[0].movedim(-1, 0)[:, None] - torch.arange(8).view(8, 1, 1)).abs())
    expected = (1 + ((curves * hat_basis).sum((1, 2)) + network.outlayer_base(features)[0]).tanh()) / 2
    ours = mct_nodes.load(tmp_path / "ours.safetensors").predict(image, keep_size=True)
    torch.testing.assert_close(mct_nodes.slice_curves(image, ours)[0], expected.movedim(0, -1), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: torch.nn.Linear(2, 2), "more than tensors"),
        (lambda: {"a": {"weight": torch.ones(1)}}, "not a plain state dict"),
        (lambda: {"model.0.weight": torch.ones(1)}, "none of these generators"),
        (lambda: published("GCANet").state_dict() | {"gate.bias": torch.ones(5)}, "not at their published sizes"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, capsys, content, cause):
    assert convert(tmp_path, content()) == 2 and not (tmp_path / "ours.safetensors").exists()
    said = capsys.readouterr().err
    assert "theirs.pth" in said and cause in said


@pytest.mark.parametrize("content", [b"", b"<html>Quota exceeded</html>", b"PK\x03\x04 cut short"])
def test_a_failed_download_is_named(tmp_path, capsys, content):
    (path := tmp_path / "theirs.pth").write_bytes(content)
    assert main([str(path), "--task", "dehaze", "--out", str(tmp_path / "ours.safetensors")]) == 2
    assert "theirs.pth is damaged" in capsys.readouterr().err
