"""python -m training.train: makes a weights file. Running the same command again resumes it."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from mct_nodes import InputError
from mct_nodes.backbones import BACKBONES, STYLE_BACKBONES, Backbone, backbones_for
from mct_nodes.weights import SUFFIX, find_weights, load_weights, save_weights

from .data import load_data
from .imagenet import start_encoder
from .loop import CHECKPOINT, Schedule, Setting, train
from .recipes import RECIPES
from .state import State

DEFAULT_MINUTES = 10.0
Number = TypeVar("Number", int, float)


def _within(kind: Callable[[str], Number], low: float, high: float = math.inf) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = kind(text)
        if not low <= value <= high or math.isinf(value):
            limits = f"at least {low:g}" if math.isinf(high) else f"from {low:g} to {high:g}"
            raise argparse.ArgumentTypeError(f"must be {limits}")
        return value

    return number


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m training.train", description="Train MCT weights.")
    add = parser.add_argument
    add("--task", required=True, choices=RECIPES)
    add("--backbone", default="lite", choices=BACKBONES | STYLE_BACKBONES)
    add("--data", required=True, type=Path, metavar="DIR", help="plain photos, or input/ and target/ folders")
    add("--out", required=True, type=Path, metavar="FILE", help=f"NAME{SUFFIX}; checkpoint and sheets go to NAME.run")
    budget = parser.add_mutually_exclusive_group().add_argument
    budget("--steps", type=_within(int, 1), metavar="N")
    budget("--minutes", type=_within(float, 0.001), metavar="M", help=f"default: {DEFAULT_MINUTES:g}")
    add("--size", type=int, metavar="PX", help="what the network sees (lite: 128)")
    add("--batch-size", type=_within(int, 1), metavar="N", help="default: 32, and 16 for style")
    add("--learning-rate", type=_within(float, 1e-9), default=3e-3, metavar="RATE", help="default: %(default)s")
    add("--seed", type=_within(int, 0, 2**32), default=0, metavar="N")
    add("--start-from", metavar="MODEL", help="a task or a weights file to go on from")
    add("--data-name", default="not stated", metavar="TEXT", help="recorded in the file")
    add("--data-terms", default="not stated", metavar="TEXT", help="the data's licence, recorded in the file")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        return _run(arguments)
    except (InputError, OSError) as error:
        print(f"training: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _run(arguments: argparse.Namespace) -> int:
    out: Path = arguments.out
    if out.suffix != SUFFIX or out.is_dir():
        raise InputError(f"--out must name a file that ends in {SUFFIX}, not {out}.")
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} exists already. Choose another --out, or add --overwrite.")
    torch.manual_seed(arguments.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = _starting_network(arguments).to(device)
    folder = out.with_suffix(".run")
    data = load_data(arguments.data, network.size, folder)
    recipe = RECIPES[arguments.task]
    batch_size = arguments.batch_size or recipe.batch_size
    scheme = recipe.scheme(Setting(data, network.size, batch_size, device, folder))

    settings = {
        "batch_size": batch_size,
        "seed": arguments.seed,
        "start_from": arguments.start_from and Path(arguments.start_from).name,
    }
    identity = {"task": arguments.task, "backbone": arguments.backbone, "data_fingerprint": data.fingerprint}
    state = State(network, identity | network.settings | settings)
    if (folder / CHECKPOINT).exists():
        state.restore(folder / CHECKPOINT)
        print(f"Resuming from step {state.tally.step}.")
    minutes = None if arguments.steps else arguments.minutes or DEFAULT_MINUTES
    if not train(state, scheme, Schedule(arguments.steps, minutes, arguments.learning_rate, arguments.seed), folder):
        print(f"Stopped at step {state.tally.step}. Run the same command to resume.")
        return 130

    tally = state.tally
    description: dict[str, Any] = {
        "task": arguments.task,
        "data": {
            "name": arguments.data_name,
            "terms": arguments.data_terms,
            "examples": len(data.pictures),
            "pairs": "given" if data.paired else "synthesised",
        },
        "training": settings | {"learning_rate": arguments.learning_rate, "steps": tally.step, "kept": tally.best_step},
        "scores": {"validation_psnr": round(tally.best_psnr, 2), "untouched_psnr": round(tally.untouched_psnr, 2)},
    }
    save_weights(out, state.best, description)
    del scheme  # Windows cannot remove a file that is still mapped
    for path in (folder / CHECKPOINT, *folder.glob("*.cache")):
        path.unlink(missing_ok=True)
    print(f"Wrote {out}, from step {tally.best_step}. Look at the contact sheets in {folder}.")
    return 0


def _starting_network(arguments: argparse.Namespace) -> Backbone:
    kind = backbones_for(arguments.task)[arguments.backbone]
    size = {} if arguments.size is None else {"size": arguments.size}
    if not arguments.start_from:
        network = kind(**size)
        start_encoder(network)
        return network
    start, description = load_weights(find_weights(arguments.start_from))
    if type(start) is not kind:
        raise InputError(
            f"{arguments.start_from} is a {description.get('task')}-{description['backbone']} model, "
            f"and has another network than {arguments.task}-{arguments.backbone}."
        )
    network = kind(**start.settings | size)
    network.load_state_dict(start.state_dict())
    return network


if __name__ == "__main__":
    sys.exit(main())
