"""Every recipe, from training through saving to the nodes."""

import shutil

import pytest
import torch
from runs import ctrl_c, interfere, train
from safetensors.torch import load_file
from support import psnr, python, sample

import mct_nodes
from training.engine.optim import Optimizer
from training.schemes.cycle import Unpaired
from training.schemes.gram_matching import GramMatching

pytestmark = pytest.mark.usefixtures("no_downloads")


@pytest.fixture
def models(tmp_path):
    yield tmp_path / "models"
    shutil.rmtree(tmp_path / "models", ignore_errors=True)  # hundreds of megabytes


def quick(data, out, backbone, *options, task="retouch", steps=1):
    return train(data, out, "--backbone", backbone, "--batch-size", 1, *options, task=task, steps=steps)


RECIPES = [
    ("day2dusk", "cyclegan", "domains", []),
    ("autumn2summer", "unit", "domains", ["--size", 64]),
    ("dusk2day", "lite", "domains", []),
    ("day2dusk", "lite", "domains", ["--recipe", "paper"]),
    ("style", "lite", "photos", []),
    ("style", "adain", "photos", []),
    ("style", "adain", "photos", ["--form", "base", "--vgg", 16]),
    ("style", "adain", "photos", ["--form", "mct", "--precision", "bfloat16"]),
    ("style", "wct2", "photos", []),
    ("dehaze", "gcanet", "photos", []),
    ("dehaze", "gcanet", "pairs", ["--form", "base"]),
    ("dehaze", "msbdn", "pairs", []),
    ("retouch", "dped", "photos", ["--form", "no-bias", "--recipe", "lite"]),
    ("day2dusk", "gcanet", "domains", ["--form", "no-bias", "--recipe", "lite", "--precision", "bfloat16"]),
    ("retouch", "dped", "pairs", []),
    ("retouch", "dpe", "pairs", ["--precision", "bfloat16"]),
    ("retouch", "dpe", "pairs", ["--precision", "float16"]),
    ("retouch", "dpe", "pairs", ["--unpaired"]),
    ("summer2autumn", "dpe", "domains", ["--form", "base"]),
]


@pytest.mark.parametrize(("task", "backbone", "data", "options"), RECIPES, ids=lambda value: str(value))
def test_a_recipe_trains_to_files_that_the_nodes_run(request, models, pack, monkeypatch, task, backbone, data, options):
    step = Optimizer.step

    def checked_step(optimizer, rate):
        # Several processes would wait for ever for a parameter that gets no gradient.
        assert all(parameter.grad is not None for parameter in optimizer.param_groups[0]["params"])
        return step(optimizer, rate)

    monkeypatch.setattr(Optimizer, "step", checked_step)
    out = models / f"{task}-{backbone}.safetensors"
    assert quick(request.getfixturevalue(data), out, backbone, *options, task=task) == 0
    both_ways = data == "domains" and ("paper" in options or "lite" not in (backbone, *options))
    written = list(models.glob("*.safetensors"))
    assert len(written) == 1 + both_ways and list(out.with_suffix(".run").glob("*.jpg"))

    monkeypatch.setattr(pack.library.io.weights, "PRETRAINED", models)
    image = sample("hazy")
    style = {"style": pack.call("MCTStyleReference", image=sample("dull"))[0]} if task == "style" else {}
    for path in written:
        described = mct_nodes.load(path).description
        assert path.stem == f"{described['task']}-{described['backbone']}"
        (curves,) = pack.call("MCTBackbone", image=pack.call("MCTDownsample", image=image)[0], model=path.name, **style)
        (result,) = pack.call("MCTCurveSlice", image=image, curves=curves)
        assert result.isfinite().all() and (result - image).abs().max() > 1e-5


@pytest.mark.parametrize(
    ("task", "backbone", "options", "reason"),
    [
        ("style", "gcanet", [], "no input for a reference"),
        ("dehaze", "wct2", [], "copying from a reference"),
        ("dehaze", "lite", ["--form", "base"], "has no base model"),
        ("dehaze", "dped", ["--head-only"], "add --start-from"),
        ("dehaze", "dped", ["--form", "base", "--recipe", "lite"], "does not make"),
        ("dehaze", "dped", ["--unpaired"], "has neither"),
        ("dehaze", "msbdn", ["--size", 16], "from 32 to"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(photos, models, capsys, task, backbone, options, reason):
    assert quick(photos, models / "no.safetensors", backbone, *options, task=task) == 2
    assert reason in capsys.readouterr().err and not models.exists()


def test_the_head_alone_is_trained_on_top_of_a_base_model(pairs, models):
    base, variant = models / "base.safetensors", models / "variant.safetensors"
    assert quick(pairs, base, "dpe", "--form", "base") == 0
    assert quick(pairs, variant, "dpe", "--start-from", base, "--head-only", "--shift", 0, steps=2) == 0
    before, after = load_file(base), load_file(variant)
    assert all(torch.equal(after[name], tensor) for name, tensor in before.items())
    assert {name.split(".")[0] for name in after.keys() - before.keys()} == {"head"} and after["head.4.weight"].any()


def test_each_direction_goes_on_from_its_own_file_and_none_is_overwritten(domains, models, capsys):
    options = "--recipe", "paper", "--learning-rate"
    assert quick(domains, models / "day2dusk.safetensors", "lite", *options, 0.01, task="day2dusk") == 0
    start = "--start-from", models / "day2dusk.safetensors"
    assert quick(domains, models / "next.safetensors", "lite", *options, 1e-9, *start, task="dusk2day") == 0
    image = sample("hazy")
    dusk, day, next_day, next_dusk = (
        mct_nodes.load(models / f"{name}.safetensors")(image)
        for name in ("day2dusk", "dusk2day", "next", "next-day2dusk")
    )
    assert torch.equal(next_day, day) and torch.equal(next_dusk, dusk) and psnr(day, dusk) < 60
    (models / "next.safetensors").unlink()
    assert quick(domains, models / "next.safetensors", "lite", *options, 0.01, task="dusk2day") == 2
    assert "next-day2dusk.safetensors exists already" in capsys.readouterr().err


@pytest.mark.parametrize(("scheme", "recipe"), [(Unpaired, "paper"), (GramMatching, "lite")])
def test_an_unpaired_run_resumes_exactly(domains, models, monkeypatch, scheme, recipe):
    whole, broken = models / "whole.safetensors", models / "broken.safetensors"
    assert quick(domains, whole, "lite", "--recipe", recipe, steps=3) == 0
    with monkeypatch.context() as patch:
        interfere(patch, 1, ctrl_c, scheme)
        assert quick(domains, broken, "lite", "--recipe", recipe, steps=3) == 130
    assert quick(domains, broken, "lite", "--recipe", recipe, steps=3) == 0
    assert broken.read_bytes() == whole.read_bytes()


# As `training.train`, but each process also leaves its own final weights and first loss.
WITNESS = """
import os, sys, torch
from training import train
from training.engine import checkpoint as state
forward, run, losses = state.State.forward, train.train, []
state.State.forward = lambda self, *given: losses.append(forward(self, *given)) or losses[-1]
def witnessed(state, *rest):
    finished = run(state, *rest)
    weights = torch.cat([each.detach().flatten() for each in state.optimizer.param_groups[0]["params"]])
    torch.save((losses[0].item(), weights), f"{sys.argv[0]}.{os.environ['RANK']}")
    return finished
train.train = witnessed
sys.exit(train.main())
"""


@pytest.mark.parametrize(("task", "backbone", "data"), [("retouch", "lite", "pairs"), ("day2dusk", "dpe", "domains")])
def test_two_processes_see_other_pictures_and_keep_the_same_weights(request, models, tmp_path, task, backbone, data):
    (script := tmp_path / "witness.py").write_text(WITNESS)
    out = models / f"{task}.safetensors"
    options = ["--task", task, "--backbone", backbone, "--data", request.getfixturevalue(data), "--out", out]
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2]
    python(*launch, script, *options, "--size", 32, "--batch-size", 2, "--steps", 3, PYTHONPATH=".")
    (first_loss, first), (second_loss, second) = (torch.load(f"{script}.{rank}") for rank in range(2))
    assert first_loss != second_loss and torch.equal(first, second)
    assert mct_nodes.load(out).description["training"]["processes"] == 2
