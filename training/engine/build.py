"""Builds the network that a run starts with: a new one, or one from a weights file."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from mct_nodes import InputError
from mct_nodes.backbones import Backbone, PaperBackbone, StyleBackbone, backbones_for
from mct_nodes.backbones.lite import Lite
from mct_nodes.backbones.paper.base import BASE, MCT
from mct_nodes.io.weights import find_weights, load_weights

from ..recipes import OPPOSITES, TASKS


def starting_network(arguments: Namespace, backwards: bool = False) -> Backbone:
    """A new network's ImageNet encoder, if it has one, is still to be filled in."""
    kind = backbones_for(arguments.task)[arguments.backbone]
    settings = _given_settings(arguments, kind)
    if not arguments.start_from:
        if arguments.head_only:
            raise InputError("--head-only needs a trained backbone: add --start-from.")
        if kind is Lite:
            settings["free_waves"] = TASKS[arguments.task].free_waves
        return kind(**settings)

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
    kept = dict(start.settings)
    if kept.get("form") == BASE and settings.setdefault("form", MCT) != BASE:
        del kept["size"]
    if kept.get("vgg") != settings.get("vgg", kept.get("vgg")):
        raise InputError(f"{arguments.start_from} has a VGG-{kept['vgg']} encoder. Leave out --vgg.")
    network = kind(**kept | settings)
    network.load_state_dict(start.state_dict(), strict=False)  # forms differ in their head and output layer
    if arguments.head_only:
        _freeze_all_but_head(network)
    return network


def opposite_file(path: Path, task: str) -> Path | None:
    """Where the weights of the other direction go."""
    if task not in OPPOSITES:
        return None
    stem = path.stem.replace(task, OPPOSITES[task]) if task in path.stem else f"{path.stem}-{OPPOSITES[task]}"
    return path.with_name(stem + path.suffix)


def _given_settings(arguments: Namespace, kind: type[Backbone]) -> dict[str, Any]:
    settings = {name: value for name in ("size", "form", "vgg") if (value := getattr(arguments, name)) is not None}
    if not issubclass(kind, PaperBackbone):
        if settings.keys() & {"form", "vgg"}:
            raise InputError(f"{arguments.backbone} has no base model, so it takes no --form or --vgg.")
    elif "vgg" in settings and not issubclass(kind, StyleBackbone):
        raise InputError(f"{arguments.backbone} has no VGG encoder, so it takes no --vgg.")
    elif settings.get("form") == BASE and not arguments.start_from:
        settings.setdefault("size", kind.base_size)
    return settings


def _freeze_all_but_head(network: Backbone) -> None:
    if network.head is None:
        raise InputError("A base model has no head to train. Leave out --head-only or --form.")
    network.eval()  # or batch norm would go on learning
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name.startswith("head."))
