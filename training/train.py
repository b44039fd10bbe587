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
from mct_nodes.backbones import BACKBONES, STYLE_BACKBONES, Backbone
from mct_nodes.backbones.paper.base import BASE, FORMS
from mct_nodes.backbones.paper.vgg import THIRD_STAGE
from mct_nodes.io.weights import save_weights

from . import distributed
from .data.dataset import load_data
from .data.discovery import Layout, find_examples
from .engine.args import add_output_options, check_output, run_command, within
from .engine.build import opposite_file, starting_network
from .engine.checkpoint import State, read_checkpoint
from .engine.loop import CHECKPOINT, RunConfig, train
from .models.pretrained import start_encoder
from .recipes import LITE, RECIPES, Supervision, check_suits, recipe_for
from .schemes.base import SchemeContext
from .schemes.cycle import GeneratorPair
from .synthesis.white_balance import with_casts
from .tasks import BACKWARDS, OPPOSITES, TASK_NAMES, TASKS

DEFAULT_MINUTES = 10.0
GPU_WORKERS = 4
PRECISIONS = ("float32", "bfloat16", "float16")
Description = dict[str, Any]


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m training.train", description="Train MCT weights.")
    add = parser.add_argument
    add("--task", required=True, choices=TASK_NAMES)
    add("--backbone", default="lite", choices=BACKBONES | STYLE_BACKBONES)
    add("--data", required=True, type=Path, metavar="DIR", help="photos, input/ and target/, or trainA/ and trainB/")
    add_output_options(parser)
    budget = parser.add_mutually_exclusive_group().add_argument
    budget("--steps", type=within(int, 1), metavar="N")
    budget("--minutes", type=within(float, 0.001), metavar="M", help=f"default: {DEFAULT_MINUTES:g}")
    add("--size", type=int, metavar="PX", help="what the network sees (lite: 128, dped: 32, the others: 256)")
    add("--batch-size", type=within(int, 1), metavar="N", help="for each process; default: the recipe's")
    add("--learning-rate", type=within(float, 1e-9), metavar="RATE", help="default: the recipe's")
    add("--seed", type=within(int, 0, 2**32), default=0, metavar="N")
    add("--workers", type=within(int, 0), metavar="N", help=f"that read pictures (CUDA: {GPU_WORKERS}, CPU: 0)")
    add("--start-from", metavar="MODEL", help="a task or a weights file to go on from, a base model's too")
    add("--head-only", action="store_true", help="leave the rest of that model as it is")
    add("--unpaired", action="store_true", help="use half the inputs and the other half of the targets, as two sets")
    add("--casts", type=Path, metavar="FILE", help="for whitebalance: a .npy file of measured colour casts")
    paper = parser.add_argument_group("for the paper's backbones").add_argument
    paper("--form", choices=FORMS, help="base: the plain base model; no-bias: curves without the base output")
    paper("--recipe", choices=RECIPES, help="whose losses and optimizer to use; default: the backbone's")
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
    with distributed.init_distributed() as device:
        is_main, checkpoint = distributed.is_main_process(), read_checkpoint(folder / CHECKPOINT)
        state, config, description = _prepare(arguments, device, folder, checkpoint and checkpoint[1]["identity"])
        if checkpoint:
            state.restore(checkpoint, folder / CHECKPOINT)
            del checkpoint
            if is_main:
                print(f"Resuming from step {state.progress.step}.")
        finished = train(state, config, folder)
    if is_main and not finished:
        print(f"Stopped at step {state.progress.step}. Run the same command to resume.")
    elif is_main:
        _write(arguments, state, description)
        del state  # Windows cannot remove a file that is still mapped
        for path in (folder / CHECKPOINT, *folder.glob("*.cache")):
            path.unlink(missing_ok=True)
        print(f"Look at the contact sheets in {folder}.")
    return 0 if finished else 130


def _prepare(
    arguments: argparse.Namespace, device: torch.device, folder: Path, resumed: dict[str, Any] | None
) -> tuple[State, RunConfig, Description]:
    torch.manual_seed(arguments.seed)
    layout = _layout(arguments, folder)
    supervision = Supervision.PAIRS if layout.examples.paired else Supervision.PHOTOS
    supervision = supervision if layout.goal is None else Supervision.DOMAINS
    networks = [network := starting_network(arguments, resumed, supervision is Supervision.PHOTOS)]
    precision = _precision(arguments, network, device)
    recipe_name = arguments.recipe or network.training_spec.recipe
    if recipe_name == LITE and network.settings.get("form") == BASE:
        raise InputError("lite's recipe works on curves, which a base model does not make. Leave out --recipe.")
    task = TASKS.get(arguments.task)
    if arguments.casts:
        task = with_casts(task, arguments.casts)
    recipe = recipe_for(task, network.training_spec, supervision, recipe_name)
    if recipe.both_ways:
        networks.append(starting_network(arguments, resumed, synthesised=False, backwards=True))
        if other := opposite_file(arguments.out, arguments.task):
            check_output(other, arguments.overwrite)

    size = network.picture_size
    data = load_data(layout.examples, size, folder)
    goal, photos = (
        None if examples is None else load_data(examples, size, folder)
        for examples in (layout.goal, layout.photos if recipe_name == LITE else None)
    )
    sets = [each for each in (data, goal, photos) if each is not None]
    if not arguments.start_from:
        for each in networks:
            start_encoder(each, data)

    optim = replace(recipe.optim_config, learning_rate=arguments.learning_rate or recipe.optim_config.learning_rate)
    settings = {
        "recipe": recipe_name,
        "batch_size": arguments.batch_size or (resumed or {}).get("batch_size", recipe.batch_size),
        "shift": recipe.shift if arguments.shift is None else arguments.shift,
        "seed": arguments.seed,
        "start_from": arguments.start_from and Path(arguments.start_from).name,
        "head_only": arguments.head_only,
    }
    context = SchemeContext(data, goal, photos, size, settings["batch_size"], settings["shift"], device, folder)
    trained, scheme = GeneratorPair(*networks) if recipe.both_ways else network, recipe.scheme(context)
    for module in (trained, scheme):
        _move(module, device)
    identity = {"task": arguments.task, "backbone": arguments.backbone, "pictures": [each.fingerprint for each in sets]}
    state = State(trained, scheme, optim, identity | network.settings | settings)

    minutes = None if arguments.steps else arguments.minutes or DEFAULT_MINUTES
    workers = GPU_WORKERS * (device.type == "cuda") if arguments.workers is None else arguments.workers
    warm_up = recipe.both_ways and bool(arguments.start_from)
    source = {"name": arguments.data_name, "terms": arguments.data_terms, "pairs": supervision.value}
    description = {
        "data": source | {"examples": sum(len(each.pictures) for each in sets)},
        "training": settings | {"learning_rate": optim.learning_rate, "processes": distributed.size()},
    }
    return state, RunConfig(arguments.steps, minutes, optim, arguments.seed, precision, warm_up, workers), description


def _move(module: torch.nn.Module, device: torch.device) -> None:
    module.to(device)
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        for layer in module.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):  # the layout of tensor cores
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)


def _layout(arguments: argparse.Namespace, folder: Path) -> Layout:
    layout = find_examples(
        arguments.data, unpaired=arguments.unpaired, without=folder, backwards=arguments.task in BACKWARDS
    )
    if distributed.is_main_process():
        for problem in layout.problems:
            tqdm.write(f"Skipped: {problem}")
    return layout


def _precision(arguments: argparse.Namespace, network: Backbone, device: torch.device) -> torch.dtype:
    name, allowed = arguments.precision, network.training_spec.precisions
    if name and name not in allowed:
        raise InputError(f"{arguments.backbone} trains only in {' or '.join(allowed)}. Leave out --precision.")
    if not name and device.type == "cuda":
        name = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    dtype: torch.dtype = getattr(torch, name if name in allowed else "float32")
    return dtype


def _write(arguments: argparse.Namespace, state: State, description: Description) -> None:
    """If a file has appeared at an output meanwhile, this fails and the checkpoint stays."""
    progress, best, task = state.progress, state.best, arguments.task
    description["training"] |= {"steps": progress.step, "kept": progress.best_step}
    description["scores"] = {name: round(score, 2) for name, score in progress.scores.items()}
    files: list[tuple[Path, str, Any]] = [(arguments.out, task, getattr(best, "there", best))]
    if isinstance(best, GeneratorPair) and (other := opposite_file(arguments.out, task)):
        files.append((other, OPPOSITES[task], best.back))
    if taken := [path for path, *_ in files if path.exists() and not arguments.overwrite]:
        raise InputError(f"{taken[0]} appeared during the run. Move it away, then repeat the command to finish.")
    for path, name, network in files:
        save_weights(path, network, {"task": name, **description}, replace=arguments.overwrite)
        print(f"Wrote {path}, from step {progress.best_step}.")


if __name__ == "__main__":
    sys.exit(main())
