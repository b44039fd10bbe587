"""python -m training.train: makes a weights file. Running the same command again resumes it."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from mct_nodes import InputError
from mct_nodes.backbones import BACKBONES, STYLE_BACKBONES, Backbone, PaperBackbone
from mct_nodes.backbones.lite import Lite
from mct_nodes.backbones.paper.base import BASE, FORMS
from mct_nodes.backbones.paper.vgg import THIRD_STAGE
from mct_nodes.io.weights import save_weights

from .data.dataset import load_data
from .data.discovery import Layout, find_examples
from .engine import distributed
from .engine.args import add_output_options, check_output, run_command, within
from .engine.build import opposite_file, starting_network
from .engine.checkpoint import State
from .engine.loop import CHECKPOINT, RunConfig, train
from .models.pretrained import start_encoder
from .recipes import BACKWARDS, DOMAINS, OPPOSITES, PAIRS, PHOTOS, TASK_NAMES, check_suits, recipe_for
from .schemes.base import SchemeContext
from .schemes.cycle import GeneratorPair

DEFAULT_MINUTES = 10.0
PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
Description = dict[str, Any]


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m training.train", description="Train MCT weights.")
    add = parser.add_argument
    add("--task", required=True, choices=TASK_NAMES)
    add("--backbone", default="lite", choices=BACKBONES | STYLE_BACKBONES)
    add(
        "--data",
        required=True,
        type=Path,
        metavar="DIR",
        help="photos, input/ and target/, or trainA/ and trainB/",
    )
    add_output_options(parser)
    budget = parser.add_mutually_exclusive_group().add_argument
    budget("--steps", type=within(int, 1), metavar="N")
    budget("--minutes", type=within(float, 0.001), metavar="M", help=f"default: {DEFAULT_MINUTES:g}")
    add("--size", type=int, metavar="PX", help="what the network sees (lite: 128, dped: 32, the others: 256)")
    add("--batch-size", type=within(int, 1), metavar="N", help="for each process; default: the recipe's")
    add("--learning-rate", type=within(float, 1e-9), metavar="RATE", help="default: the recipe's")
    add("--seed", type=within(int, 0, 2**32), default=0, metavar="N")
    add("--start-from", metavar="MODEL", help="a task or a weights file to go on from, a base model's too")
    add("--head-only", action="store_true", help="leave the rest of that model as it is")
    add("--unpaired", action="store_true", help="use half the inputs and the other half of the targets, as two sets")
    paper = parser.add_argument_group("for the paper's backbones").add_argument
    paper("--form", choices=FORMS, help="base: the plain base model; no-bias: curves without the base output")
    paper("--recipe", choices=("paper", "lite"), help="whose losses and optimizer to use; default: the backbone's")
    paper("--shift", type=within(int, 0, 64), metavar="CELLS", help="for pixel-unaligned training (1; dpe: 8)")
    paper("--vgg", type=int, choices=THIRD_STAGE, help="the encoder of adain and wct2; default: 19")
    paper("--precision", choices=PRECISIONS, help="default: mixed on CUDA, float32 on the CPU")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(parser(), _run, argv)


def _run(arguments: argparse.Namespace) -> int:
    check_suits(arguments.task, arguments.backbone)
    check_output(arguments.out, arguments.overwrite)
    folder = arguments.out.with_suffix(".run")
    with distributed.joined() as device:
        state, schedule, description = _prepare(arguments, device, folder)
        if state.restore(folder / CHECKPOINT) and distributed.is_main_process():
            print(f"Resuming from step {state.tally.step}.")
        finished, is_main_process = train(state, schedule, folder), distributed.is_main_process()
    if is_main_process and not finished:
        print(f"Stopped at step {state.tally.step}. Run the same command to resume.")
    elif is_main_process:
        _write(arguments, state, description)
        del state  # Windows cannot remove a file that is still mapped
        for path in (folder / CHECKPOINT, *folder.glob("*.cache")):
            path.unlink(missing_ok=True)
        print(f"Look at the contact sheets in {folder}.")
    return 0 if finished else 130


def _prepare(arguments: argparse.Namespace, device: torch.device, folder: Path) -> tuple[State, RunConfig, Description]:
    torch.manual_seed(arguments.seed)
    networks = [network := starting_network(arguments)]
    precision = _precision(arguments.precision, network, device)
    layout = _layout(arguments, folder)
    pairs = DOMAINS if layout.goal is not None else PAIRS if layout.examples.paired else PHOTOS
    ours = (arguments.recipe or arguments.backbone) == "lite"
    if ours and network.settings.get("form") == BASE:
        raise InputError("lite's recipe works on curves, which a base model does not make. Leave out --recipe.")
    recipe = recipe_for(arguments.task, arguments.backbone, pairs, ours)
    if recipe.both_ways:
        networks.append(starting_network(arguments, backwards=True))
        if other := opposite_file(arguments.out, arguments.task):
            check_output(other, arguments.overwrite)

    size = network.picture_size
    data = load_data(layout.examples, size, folder)
    goal, photos = (
        None if examples is None else load_data(examples, size, folder)
        for examples in (layout.goal, layout.photos if ours else None)
    )
    sets = [each for each in (data, goal, photos) if each is not None]
    if not arguments.start_from:
        for each in networks:
            start_encoder(each, data)

    optim_config = replace(
        recipe.optim_config, learning_rate=arguments.learning_rate or recipe.optim_config.learning_rate
    )
    settings = {
        "recipe": "lite" if ours else "paper",
        "batch_size": arguments.batch_size or recipe.batch_size,
        "shift": recipe.shift if arguments.shift is None else arguments.shift,
        "seed": arguments.seed,
        "start_from": arguments.start_from and Path(arguments.start_from).name,
        "head_only": arguments.head_only,
    }
    scheme = recipe.scheme(
        SchemeContext(data, goal, photos, size, settings["batch_size"], settings["shift"], device, folder)
    )
    identity = {"task": arguments.task, "backbone": arguments.backbone, "data": [each.fingerprint for each in sets]}
    trained = GeneratorPair(*networks) if recipe.both_ways else network
    state = State(trained.to(device), scheme.to(device), optim_config, identity | network.settings | settings)

    minutes = None if arguments.steps else arguments.minutes or DEFAULT_MINUTES
    critics_first = recipe.both_ways and bool(arguments.start_from)
    examples = sum(len(each.pictures) for each in sets)
    description = {
        "data": {"name": arguments.data_name, "terms": arguments.data_terms, "examples": examples, "pairs": pairs},
        "training": settings | {"learning_rate": optim_config.learning_rate, "processes": distributed.size()},
    }
    # Lite learns from a batch in about the time it takes to make one. The other networks take far longer.
    drawing_share = 1 if device.type != "cpu" else 0.5 if isinstance(network, Lite) else 0
    schedule = RunConfig(
        arguments.steps, minutes, optim_config, arguments.seed, precision, critics_first, drawing_share
    )
    return state, schedule, description


def _layout(arguments: argparse.Namespace, folder: Path) -> Layout:
    layout = find_examples(
        arguments.data, unpaired=arguments.unpaired, without=folder, backwards=arguments.task in BACKWARDS
    )
    if distributed.is_main_process():
        for problem in layout.problems:
            tqdm.write(f"Skipped: {problem}")
    return layout


def _precision(name: str | None, network: Backbone, device: torch.device) -> torch.dtype:
    if not isinstance(network, PaperBackbone):
        if name not in (None, "float32"):
            raise InputError("lite measures colours more finely than 16 bits allow. Leave out --precision.")
        return torch.float32
    if name or device.type != "cuda":
        return PRECISIONS[name or "float32"]
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def _write(arguments: argparse.Namespace, state: State, description: Description) -> None:
    tally, best, task = state.tally, state.best, arguments.task
    description["training"] |= {"steps": tally.step, "kept": tally.best_step}
    description["scores"] = {name: round(score, 2) for name, score in tally.scores.items()}
    files: list[tuple[Path, str, Any]] = [
        (arguments.out, task, best.there if isinstance(best, GeneratorPair) else best)
    ]
    if isinstance(best, GeneratorPair) and (other := opposite_file(arguments.out, task)):
        files.append((other, OPPOSITES[task], best.back))
    for path, name, network in files:
        save_weights(path, network, {"task": name, **description})
        print(f"Wrote {path}, from step {tally.best_step}.")


if __name__ == "__main__":
    sys.exit(main())
