"""python -m training.convert: turns a published checkpoint into a weights file. Only tensors are read from it."""

import argparse
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from mct_nodes import InputError
from mct_nodes.backbones import PaperBackbone
from mct_nodes.backbones.paper.base import BASE, KNOTS
from mct_nodes.backbones.paper.cyclegan import CycleGAN
from mct_nodes.backbones.paper.gcanet import GCANet
from mct_nodes.io.weights import save_weights

from .engine.args import add_output_options, check_output, run_command
from .tasks import TASKS

STATISTICS = ("running_mean", "running_var", "num_batches_tracked")  # old instance norms saved them, unused


class Source(NamedTuple):
    network: Callable[[], PaperBackbone]
    layers: list[str]  # their names for our layers, in our order


def _cyclegan_layers(prefix: str, block: str, last: Sequence[int]) -> list[str]:
    blocks = [f"{index}.{block}.{place}" for index in range(10, 19) for place in (1, 5)]
    return [f"{prefix}.{name}" for name in (1, 4, 7, *blocks, *last)]


def _gcanet_layers() -> list[str]:
    layers = [f"{kind}{index}" for index in (1, 2, 3) for kind in ("conv", "norm")]
    for block in range(1, 8):
        kinds = ("pre_conv", "conv", "norm") if block < 7 else ("conv", "norm")
        layers += [f"res{block}.{kind}{half}" for half in (1, 2) for kind in kinds]
    return [*layers, "gate", "deconv3", "norm4", "deconv2", "norm5", "deconv1"]


SOURCES = {
    "MCT-CycleGAN": Source(
        lambda: CycleGAN(logits=True),
        [*_cyclegan_layers("backbone", "block", (20, 24)), "outlayer_base.1", "outlayer.0", "outlayer.2", "outlayer.4"],
    ),
    "the MCT authors' base CycleGAN": Source(
        lambda: CycleGAN(form=BASE), _cyclegan_layers("model", "block", (20, 24, 28))
    ),
    "the original CycleGAN": Source(
        lambda: CycleGAN(form=BASE, transposed=True), _cyclegan_layers("model", "conv_block", (19, 22, 26))
    ),
    "GCANet": Source(lambda: GCANet(form=BASE), _gcanet_layers()),
}


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    try:
        found = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError) as error:
        raise InputError(f"{path} is damaged, or holds more than tensors. Only a plain state dict is read.") from error
    if not isinstance(found, dict) or not all(isinstance(value, Tensor) for value in found.values()):
        raise InputError(f"{path} is not a plain state dict.")
    names = {name: str(name).removeprefix("module.") for name in found}  # DataParallel's prefix
    return {plain: found[name] for name, plain in names.items() if not plain.endswith(STATISTICS)}


def converted(tensors: dict[str, Tensor], path: Path) -> tuple[str, PaperBackbone]:
    """The kind of checkpoint, told by the names of its layers, and our network with its weights."""
    theirs = {name.rpartition(".")[0] for name in tensors}
    kind = next((kind for kind, source in SOURCES.items() if set(source.layers) == theirs), None)
    if kind is None:
        raise InputError(f"{path} has the layers of none of these generators: {', '.join(SOURCES)}.")
    network = SOURCES[kind].network()
    ours = [name for name, layer in network.named_modules() if list(layer.parameters(recurse=False))]
    renamed = dict(zip(SOURCES[kind].layers, ours, strict=True))
    try:
        network.load_state_dict(
            {
                f"{renamed[layer]}.{part}": tensors[f"{layer}.{part}"]
                for layer, part in (name.rsplit(".", 1) for name in tensors)
            }
        )
    except RuntimeError as error:
        raise InputError(f"{path} has the layers of {kind}, but not at their published sizes.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds NaN or infinite weights.")
    if network.head is not None:  # from their order, (output, input, knot), to that of Curves
        for parameter in network.head[-1].parameters():
            parameter.data = parameter.data.unflatten(0, (3, 3, KNOTS)).movedim(0, 2).flatten(0, 2)
    return kind, network


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m training.convert", description=f"Reads {', '.join(SOURCES)}.")
    parser.add_argument("checkpoint", type=Path, help="one generator's .pth file")
    parser.add_argument("--task", required=True, choices=TASKS, help="what it was trained for")
    add_output_options(parser)
    return run_command(parser, _run, argv)


def _run(arguments: argparse.Namespace) -> int:
    check_output(arguments.out, arguments.overwrite)
    kind, network = converted(read_checkpoint(arguments.checkpoint), arguments.checkpoint)
    description = {
        "task": arguments.task,
        "data": {"name": arguments.data_name, "terms": arguments.data_terms},
        "training": {"converted_from": kind},
    }
    save_weights(arguments.out, network, description, torch.float32, replace=arguments.overwrite)
    print(f"Wrote {arguments.out}, from {kind}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
