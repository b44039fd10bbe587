"""A step of every recipe on the stand-in device, where a tensor left on the CPU raises."""

import contextlib

import pytest
import torch
from runs import train
from stand_in_device import DEVICE, stand_in_device

from training import distributed
from training import train as command
from training.data.dataset import to_device
from training.tasks import TASKS

RECIPES = [
    *((task, "lite", "photos", []) for task in (*TASKS, "style")),
    ("retouch", "lite", "pairs", []),
    ("dusk2day", "lite", "domains", []),
    ("dehaze", "gcanet", "photos", []),
    ("retouch", "dped", "photos", ["--form", "no-bias", "--recipe", "lite"]),
    ("day2dusk", "cyclegan", "domains", []),
    ("day2dusk", "unit", "domains", ["--size", 64]),
    ("style", "adain", "photos", ["--vgg", 16]),
    ("style", "wct2", "photos", ["--vgg", 16]),
]


@pytest.mark.usefixtures("no_downloads")
@pytest.mark.parametrize(("task", "backbone", "data", "options"), RECIPES, ids=str)
def test_a_step_stays_on_its_device(request, tmp_path, monkeypatch, task, backbone, data, options):
    gradients = []

    def one_step(state, config, folder):
        generator = torch.Generator().manual_seed(0)
        sample = to_device(state.scheme.sampler(generator), DEVICE)
        with torch.no_grad():
            batch = state.scheme.prepare(state.network, sample, generator)
        state(batch, generator).backward()
        gradients.extend(each.grad for each in state.network.parameters() if each.requires_grad)
        return False

    monkeypatch.setattr(distributed, "init_distributed", lambda: contextlib.nullcontext(DEVICE))
    monkeypatch.setattr(command, "train", one_step)
    folder, out = request.getfixturevalue(data), tmp_path / "a.safetensors"
    with stand_in_device():
        train(folder, out, "--backbone", backbone, "--batch-size", 2, *options, task=task)
        assert gradients and all(each.device == DEVICE and each.cpu().isfinite().all() for each in gradients)
