"""Tiny training runs, and random stand-ins for the models that training downloads."""

import signal
from itertools import count, pairwise

import torch
from support import as_pillow, sample

from training.schemes.paired import Paired
from training.train import main


def crops():
    pictures = [sample(name, 300) for name in ("hazy", "dull", "portrait")]
    return [picture[:, 20:150, left : left + 110] for picture in pictures for left in (0, 60, 120, 180)]


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    as_pillow(image).save(path)


def warm_look(image):
    return image ** torch.tensor([0.6, 0.9, 1.4])


def train(data, out, *options, task="dehaze", steps=4):
    budget = ["--steps", steps] if steps else []
    command = ["--task", task, "--data", data, "--out", out, "--size", 32, "--batch-size", 4, *budget, *options]
    return main([str(word) for word in command])


def interfere(monkeypatch, from_step, action, scheme=Paired):
    loss, steps = scheme.loss, count()
    monkeypatch.setattr(
        scheme, "loss", lambda *given: action(loss(*given)) if next(steps) >= from_step else loss(*given)
    )


def ctrl_c(loss):
    signal.raise_signal(signal.SIGINT)
    return loss


def random_vgg(depth):
    weights = {}
    for index, (inputs, outputs) in enumerate(
        pairwise([3, 64, 64, 128, 128, *[256] * {16: 3, 19: 4}[depth], 512, 512])
    ):
        weights[f"features.{2 * index}.weight"] = torch.randn(outputs, inputs, 3, 3) / (2 * inputs**0.5)
        weights[f"features.{2 * index}.bias"] = torch.rand(outputs) / 10
    return weights


def stand_in(repository):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return random_vgg(19 if "vgg19" in repository else 16)
