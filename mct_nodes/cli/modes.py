"""Turns the command line's options into a function that makes each picture's curves."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ..curves import Curves
from ..errors import InputError
from ..fitting import DEFAULT_LOCALITY, check_locality, fit_curves
from ..io import curves as curve_files
from ..io.container import kind_of
from ..io.folders import find_pictures, pairing_name
from ..io.images import read_photo
from ..io.weights import find_weights
from ..model import load
from ..ops.masks import selects_nothing
from ..style import style_reference
from ..utils.tensors import to_float
from .plan import Job

FIT = "fit"
CurveMaker = Callable[[Tensor, Job], Curves]


def curve_maker(arguments: Namespace, report: Callable[[str], None]) -> CurveMaker:
    if arguments.invert_mask and not arguments.mask:
        raise InputError("--invert-mask needs a --mask.")
    if arguments.model == FIT:
        return _fitter(arguments, report)
    path = find_weights(arguments.model)
    return _saved(path, arguments, report) if kind_of(path) == curve_files.KIND else _predictor(arguments)


def guides(arguments: Namespace) -> list[Path]:
    """The pictures that the options name."""
    named = [path for path in (arguments.reference, arguments.target, arguments.source, arguments.mask) if path]
    return [picture for path in named for picture in (find_pictures(path) if path.is_dir() else [path])]


def _predictor(arguments: Namespace) -> CurveMaker:
    model, style = load(arguments.model), None
    _refuse(arguments, "target", "source", "locality", *(() if model.takes_style else ("reference", "mask")))
    if model.takes_style:
        if not arguments.reference:
            raise InputError(f"{model.name} needs a reference: add --reference and the picture whose look to copy.")
        style = style_reference(read_photo(arguments.reference).pixels, _mask(arguments), arguments.invert_mask)
    return lambda pixels, _: model.predict(model.downsample(pixels), style=style)


def _fitter(arguments: Namespace, report: Callable[[str], None]) -> CurveMaker:
    _refuse(arguments, "reference")
    if not arguments.target:
        raise InputError(f"{FIT} needs --target and the edited picture.")
    locality = DEFAULT_LOCALITY if arguments.locality is None else arguments.locality
    check_locality(locality)
    mask = _mask(arguments)

    def fit(source: Tensor, target: Tensor, name: Path) -> Curves:
        found = fit_curves(source, target, locality, mask, arguments.invert_mask)
        if found.advice:
            report(f"{name}: {found.advice} To copy another picture's look, use `mct style` with --reference.")
        return found.curves

    if arguments.target.is_dir():
        if arguments.source:
            raise InputError("With --source, --target must be one picture, not a folder.")
        edit_of = _edit_finder(arguments.target)
        return lambda pixels, job: fit(pixels, read_photo(edit_of(job)).pixels, job.source)
    target = read_photo(arguments.target).pixels
    if not arguments.source:
        return lambda pixels, job: fit(pixels, target, job.source)
    return _for_all(fit(read_photo(arguments.source).pixels, target, arguments.source), "--source", report)


def _saved(path: Path, arguments: Namespace, report: Callable[[str], None]) -> CurveMaker:
    _refuse(arguments, "target", "source", "locality", "reference", "mask")
    curves = curve_files.load_curves(path, count=2)
    if len(curves) > 1:
        raise InputError(f"{path} holds the curves of a clip. For photos, save it with global_look on.")
    return _for_all(curves, "the source of the curves", report)


def _for_all(curves: Curves, source: str, report: Callable[[str], None]) -> CurveMaker:
    def shared(pixels: Tensor, job: Job) -> Curves:
        if not curves.suits(pixels.shape[1], pixels.shape[2]):
            report(f"{job.source} has another shape than {source}, which should be the uncropped frame.")
        return curves

    return shared


def _edit_finder(folder: Path) -> Callable[[Job], Path]:
    edits: dict[str, list[Path]] = defaultdict(list)
    for path in find_pictures(folder):
        edits[pairing_name(path.relative_to(folder))].append(path)

    def edit_of(job: Job) -> Path:
        found = edits.get(pairing_name(job.name), [])
        if len(found) != 1:
            raise InputError(f"{job.source} has {'several edits' if found else 'no edit'} of its name in {folder}.")
        return found[0]

    return edit_of


def _mask(arguments: Namespace) -> Tensor | None:
    """Its brightness, with transparency as black."""
    if not arguments.mask:
        return None
    bands = map(to_float, read_photo(arguments.mask).pixels.split(256, 1))
    mask = torch.cat([band[..., :3].mean(3) * band[..., 3:].prod(3) for band in bands], 1)
    if selects_nothing(mask, arguments.invert_mask):
        raise InputError(f"The mask {arguments.mask} selects nothing. Paint it, leave it out, or switch --invert-mask.")
    return mask


def _refuse(arguments: Namespace, *options: str) -> None:
    for option in options:
        if getattr(arguments, option) is not None:
            raise InputError(f"{arguments.model} takes no --{option}.")
