"""Builds the network that a run starts with: a new one, or one from a weights file."""

import inspect
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mct_nodes import InputError
from mct_nodes.backbones import Backbone, backbones_for
from mct_nodes.backbones.paper.base import BASE, MCT
from mct_nodes.io.weights import find_weights, load_weights

from ..tasks import OPPOSITES, TASKS

OPTIONS = ("size", "form", "vgg")  # the settings that the command line can give


def starting_network(
    arguments: Namespace, resumed: dict[str, Any] | None, synthesised: bool, backwards: bool = False
) -> Backbone:
    """`resumed` is the identity in the run's checkpoint. A new network's pretrained encoder is still to be loaded."""
    kind = backbones_for(arguments.task)[arguments.backbone]
    accepted = inspect.signature(kind).parameters
    given = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    if "form" in given and "form" not in accepted:
        raise InputError(f"{arguments.backbone} has no base model, so it takes no --form.")
    if "vgg" in given and "vgg" not in accepted:
        raise InputError(f"{arguments.backbone} has no VGG encoder, so it takes no --vgg.")

    start = _start_model(arguments, kind, backwards)
    settings = dict(start.settings if start else kind.training_spec.settings)
    if "free_waves" in accepted and not settings.get("free_waves"):
        settings["free_waves"] = TASKS[arguments.task].free_waves
    if "refines" in accepted:  # a look that is learned from pairs must not be applied twice
        settings["refines"] = synthesised and TASKS[arguments.task].refines
    if start and kind.training_spec.upgrades_start:
        settings |= kind.training_spec.settings
    if resumed:  # the release that began the run may have had other defaults
        settings = {name: value for name, value in resumed.items() if name in accepted}
    if start is None:
        if given.get("form") == BASE and not resumed:
            settings["size"] = kind.training_spec.base_size
        return kind(**settings | given)

    if settings.get("form") == BASE and given.setdefault("form", MCT) != BASE:
        del settings["size"]
    if settings.get("vgg") != given.get("vgg", settings.get("vgg")):
        raise InputError(f"{arguments.start_from} has a VGG-{settings['vgg']} encoder. Leave out --vgg.")
    network = kind(**settings | given)
    own = network.state_dict()  # forms differ in their head and output layer
    kept = {name: _zero_padded(tensor, own[name]) for name, tensor in start.state_dict().items() if name in own}
    network.load_state_dict(kept, strict=False)
    if arguments.head_only:
        _freeze_all_but_head(network)
    return network


def opposite_file(path: Path, task: str) -> Path | None:
    """Where the weights of the other direction go."""
    if task not in OPPOSITES:
        return None
    stem = path.stem.replace(task, OPPOSITES[task]) if task in path.stem else f"{path.stem}-{OPPOSITES[task]}"
    return path.with_name(stem + path.suffix)


def _start_model(arguments: Namespace, kind: type[Backbone], backwards: bool) -> Backbone | None:
    if not arguments.start_from:
        if arguments.head_only:
            raise InputError("--head-only needs a trained backbone: add --start-from.")
        return None
    path = find_weights(arguments.start_from)
    start, description = load_weights(path)
    if type(start) is not kind:
        raise InputError(
            f"{arguments.start_from} is a {description.get('task')}-{description['backbone']} model, "
            f"and has another network than {arguments.task}-{arguments.backbone}."
        )
    # Each direction starts from its own weights, if the two files lie together as a run leaves them.
    if description.get("task") == (arguments.task if backwards else OPPOSITES.get(arguments.task)):
        other = opposite_file(path, description["task"])
        start = load_weights(other)[0] if other and other.exists() else start
    return start


def _zero_padded(tensor: Tensor, like: Tensor) -> Tensor:
    """A head with a new setting gains outputs at its end, which start at no change."""
    return tensor if tensor.shape == like.shape else torch.cat([tensor, torch.zeros_like(like[len(tensor) :])])


def _freeze_all_but_head(network: Backbone) -> None:
    if getattr(network, "head", None) is None:
        raise InputError("A base model has no head to train. Leave out --head-only or --form.")
    network.eval()  # or batch norm would go on learning
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name.startswith("head."))
