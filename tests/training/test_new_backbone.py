"""A backbone is one class and one row of a table."""

import torch
from runs import train, warm_look
from support import psnr, sample

import mct_nodes
from mct_nodes.backbones import BACKBONES, Backbone
from mct_nodes.backbones.base import TrainingSpec
from training.models import pretrained


class Toy(Backbone):
    """One set of curves for every picture, and a frozen offset that stands for a pretrained encoder."""

    training_spec = TrainingSpec("paper", precisions=("float32", "bfloat16"), learning_rate=0.01, settings={"knots": 4})

    def __init__(self, size=32, knots=2):
        super().__init__(size, knots=knots)
        self.knots = torch.nn.Parameter(mct_nodes.Curves.identity(knots).knots)
        self.register_buffer("offset", torch.zeros(()))

    def load_encoder(self, fetch, photos):
        self.offset.copy_(fetch("toys/encoder")["offset"])

    def forward(self, image):
        return mct_nodes.Curves((self.knots + self.offset).expand(len(image), 2, 2, -1, -1, -1))


def test_a_toy_backbone_trains_as_it_declares_saves_and_runs(pairs, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(BACKBONES, "toy", Toy)
    monkeypatch.setattr(pretrained, "download", {"toys/encoder": {"offset": torch.tensor(0.125)}}.get)
    out, image = tmp_path / "retouch-toy.safetensors", sample("portrait")
    assert train(pairs, out, "--backbone", "toy", "--precision", "float16", task="retouch") == 2
    assert "toy trains only in float32 or bfloat16" in capsys.readouterr().err
    assert train(pairs, out, "--backbone", "toy", "--precision", "bfloat16", task="retouch", steps=80) == 0
    model = mct_nodes.load(out)
    assert model.network.offset == 0.125 and model.description["settings"] == {"size": 32, "knots": 4}
    assert model.description["training"].items() >= {"recipe": "paper", "learning_rate": 0.01}.items()
    assert psnr(model(image), warm_look(image)) > psnr(image, warm_look(image)) + 5
