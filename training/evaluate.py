"""python -m training.evaluate: scores a model on test pictures at their full size, and draws a contact sheet."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from mct_nodes import InputError, load, style_reference
from mct_nodes.backbones import PaperBackbone
from mct_nodes.io.formats import format_for
from mct_nodes.io.images import read_photo
from mct_nodes.model import Model
from mct_nodes.ops.resize import resize
from mct_nodes.style import Style
from mct_nodes.utils.tensors import clamp01, to_float

from .data.cache import read_example
from .data.discovery import Examples, find_examples
from .engine.args import run_command
from .metrics.scores import Extractor, against_target, between_sets, feature_extractor
from .metrics.validation import Sheet
from .tasks import BACKWARDS

THUMBNAIL = 256
MAX_BASE_MEGAPIXELS = 9  # a base model holds about 1 GB for each

Translate = Callable[[Tensor], Tensor]
Scores = dict[str, dict[str, float]]


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m training.evaluate", description="Score MCT weights.")
    add = parser.add_argument
    add("model", help="a task or a weights file")
    add("--data", required=True, type=Path, metavar="DIR", help="input/ and target/, or testA/ and testB/")
    add("--sheet", type=Path, metavar="FILE", help="the contact sheet to write; default: MODEL-on-DIR.jpg, here")
    add("--base", action="store_true", help="run the plain base model on every pixel")
    add("--reference", type=Path, metavar="FILE", help="for a style model; default: each pair's target")
    add("--features", choices=("inception", "dinov2"), default="inception", help="for FID and KID")
    add("--json", action="store_true", help="print the scores as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(parser(), _run, argv)


@torch.inference_mode()
def _run(arguments: argparse.Namespace) -> int:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = load(arguments.model).to(device)
    if arguments.base and not isinstance(model.network, PaperBackbone):
        raise InputError(f"{model.name} has no base model. Leave out --base.")
    if arguments.reference and not model.takes_style:
        raise InputError(f"{model.name} takes no --reference.")
    path = arguments.sheet or _free_name(f"{model.name}-on-{arguments.data.resolve().name}")
    format_for(path)
    sheet = Sheet()
    layout = find_examples(arguments.data, test=True, backwards=model.description.get("task") in BACKWARDS)
    for problem in layout.problems:
        tqdm.write(f"Skipped: {problem}", sys.stderr)
    reference = style_reference(read_photo(arguments.reference).pixels) if arguments.reference else None

    def translate(image: Tensor, target: Tensor | None = None) -> Tensor:
        style = reference
        if model.takes_style and style is None and target is not None:
            style = style_reference(target)
        return _translated(model, image, style, arguments.base, device)

    if layout.goal is not None:
        scores = _unpaired(
            translate, layout.examples, layout.goal, feature_extractor(arguments.features, device), sheet
        )
    elif layout.examples.paired:
        scores = _paired(translate, layout.examples, sheet)
    else:
        raise InputError(
            f"{arguments.data} has nothing to score against. Use input/ and target/, or testA/ and testB/."
        )
    sheet.write(path, replace=arguments.sheet is not None)
    if arguments.json:
        print(json.dumps(scores))
    else:
        for name, row in scores.items():
            print(f"{name:<10}" + "  ".join(f"{measure} {value:.4g}" for measure, value in row.items()))
        print(f"Look at {path}.")
    return 0


def _translated(model: Model, image: Tensor, style: Style | None, base: bool, device: torch.device) -> Tensor:
    if not base or (model.takes_style and style is None):
        return model(image, style=style)
    assert isinstance(model.network, PaperBackbone)
    if image.shape[1] * image.shape[2] > MAX_BASE_MEGAPIXELS * 1e6:
        raise InputError(f"A base model takes pictures of up to {MAX_BASE_MEGAPIXELS} megapixels. Reduce them first.")
    reference = None if style is None else style.references[0].pictures.to(device)
    return model.network.base_model(image.to(device), reference).clamp(0, 1).cpu()


def _paired(translate: Callable[[Tensor, Tensor], Tensor], examples: Examples, sheet: Sheet) -> Scores:
    rows: dict[str, list[dict[str, float]]] = {"model": [], "untouched": []}
    for source, target in _readable(examples, at_least=1):
        if target.shape != source.shape:
            target = resize(target, *source.shape[1:3])
        result = translate(source, target)
        rows["model"].append(against_target(result, target))
        rows["untouched"].append(against_target(source, target))
        sheet.add(*map(_thumbnail, (source, result, target)))
    return {name: {key: fmean(each[key] for each in found) for key in found[0]} for name, found in rows.items()}


def _unpaired(translate: Translate, sources: Examples, goals: Examples, extract: Extractor, sheet: Sheet) -> Scores:
    rows: dict[str, list[Tensor]] = {"model": [], "untouched": []}
    for (source,) in _readable(sources, at_least=2):
        result = translate(source)
        rows["model"].append(extract(result))
        rows["untouched"].append(extract(source))
        sheet.add(_thumbnail(source), _thumbnail(result))
    real = torch.cat([extract(goal) for (goal,) in _readable(goals, at_least=2)])
    return {name: between_sets(torch.cat(found), real) for name, found in rows.items()}


def _readable(examples: Examples, at_least: int) -> Iterator[list[Tensor]]:
    usable = 0
    for index in tqdm(range(len(examples)), leave=False, disable=None):
        try:
            sides = read_example(examples[index])
        except InputError as problem:
            tqdm.write(f"Skipped: {problem}", sys.stderr)
        else:
            usable += 1
            yield [clamp01(to_float(side)) for side in sides]
    if usable < at_least:
        raise InputError(f"{examples.folder} has {usable} usable examples, and needs at least {at_least}.")


def _thumbnail(image: Tensor) -> Tensor:
    return resize(image, THUMBNAIL, THUMBNAIL)


def _free_name(stem: str) -> Path:
    path, count = Path(f"{stem}.jpg"), 1
    while path.exists():
        count += 1
        path = Path(f"{stem}-{count}.jpg")
    return path


if __name__ == "__main__":
    sys.exit(main())
