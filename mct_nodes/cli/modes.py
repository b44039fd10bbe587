"""Turns the command line's options into a function that makes each picture's curves."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ..curves import Curves
from ..errors import InputError
from ..fitting import DEFAULT_LOCALITY, Fit, align_edit, check_locality, fit_curves, fix_edit_drift, paste_edit
from ..grading.transfer import ANOTHER_PICTURE, for_picture
from ..io import curves as curve_files
from ..io.container import kind_of
from ..io.folders import find_pictures, pairing_name
from ..io.images import Photo, read_photo
from ..io.weights import find_weights
from ..model import load
from ..ops.masks import selects_nothing
from ..style import style_reference
from ..utils.tensors import to_float
from .plan import Job
from .run import CurveMaker, Grade, Report
from .video import SUFFIXES as VIDEO_SUFFIXES

FIT, FIX_EDIT = "fit", "fix-edit"
MODES = {
    FIT: "put the light and colour of an edit (--target) on the input",
    FIX_EDIT: "give the input, an edit, the colours of its --original back",
}
PICTURE_OPTIONS = ("reference", "target", "source", "original", "mask")
OPTIONS = (*PICTURE_OPTIONS, "locality", "paste")


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("style").add_argument
    add("--reference", type=Path, metavar="FILE", help="the picture whose look to copy")
    add = parser.add_argument_group(FIT).add_argument
    add("--target", type=Path, metavar="PATH", help="an edit of the input at any size, or a folder of them by name")
    add("--source", type=Path, metavar="FILE", help="the picture that the edit was made from (default: the input)")
    add("--locality", type=float, metavar="L", help=f"0 is global, 1 very local (default: {DEFAULT_LOCALITY})")
    add = parser.add_argument_group(FIX_EDIT).add_argument
    add("--original", type=Path, metavar="PATH", help="the picture before the edit, or a folder of them by name")
    add = parser.add_argument_group(f"{FIT} and {FIX_EDIT}").add_argument
    add("--paste", action="store_true", default=None, help="paste what was redrawn on the full-size original")
    add = parser.add_argument_group(f"style, {FIT} and {FIX_EDIT}").add_argument
    add("--mask", type=Path, metavar="FILE", help="white where the reference counts, where to fit, or on the inpaint")
    add("--invert-mask", action="store_true", help="black there instead")


def curve_maker(arguments: Namespace, report: Report) -> CurveMaker:
    if arguments.invert_mask and not arguments.mask:
        raise InputError("--invert-mask needs a --mask.")
    if arguments.model in MODES:
        return (_fitter if arguments.model == FIT else _fixer)(arguments, report)
    path = find_weights(arguments.model)
    return _saved(path, arguments, report) if kind_of(path) == curve_files.KIND else _predictor(arguments)


def guides(arguments: Namespace) -> list[Path]:
    """The pictures that the options name."""
    named = [path for option in PICTURE_OPTIONS if (path := getattr(arguments, option))]
    return [picture for path in named for picture in (find_pictures(path) if path.is_dir() else [path])]


def _take_only(arguments: Namespace, *taken: str) -> None:
    """Refuses this file's other options."""
    for option in OPTIONS:
        if option not in taken and getattr(arguments, option) is not None:
            raise InputError(f"{arguments.model} takes no --{option}.")


def _predictor(arguments: Namespace) -> CurveMaker:
    model, style = load(arguments.model).to(arguments.device), None
    _take_only(arguments, *(("reference", "mask") if model.takes_style else ()))
    if model.takes_style:
        if not arguments.reference:
            raise InputError(f"{model.name} needs a reference: add --reference and the picture whose look to copy.")
        reference = read_photo(arguments.reference).pixels.to(arguments.device)
        style = style_reference(reference, _mask(arguments), arguments.invert_mask)
    # A video comes as small copies already.
    return lambda pixels, _: model.predict(pixels if len(pixels) > 1 else model.downsample(pixels), style=style)


def _fitter(arguments: Namespace, report: Report) -> CurveMaker:
    _take_only(arguments, "target", "source", "locality", "mask", "paste")
    if not arguments.target:
        raise InputError(f"{FIT} needs --target and the edited picture.")
    locality = DEFAULT_LOCALITY if arguments.locality is None else arguments.locality
    check_locality(locality)
    mask, paste = _mask(arguments), arguments.paste

    def fit(source: Tensor, target: Tensor, name: Path) -> Fit:
        found = fit_curves(source, target, locality, mask, arguments.invert_mask)
        if found.advice:
            report(f"{name}: {found.advice} To copy another picture's look, use `mct style` with --reference.")
        return found

    if arguments.source:
        if arguments.target.is_dir():
            raise InputError("With --source, --target must be one picture, not a folder.")
        if paste:
            raise InputError("--paste puts an edit on its own original, so it takes no --source.")
        source, target = (read_photo(path).pixels for path in (arguments.source, arguments.target))
        return _for_all(fit(source, target, arguments.source).curves.to(arguments.device), "--source", report)
    edit_of = _partners(arguments.target, "edit")

    def make(pixels: Tensor, job: Job) -> Curves | Grade:
        edit = edit_of(job).pixels
        found = fit(pixels, edit, job.source)
        if found.unrelated:
            return found.curves
        report(f"{job.source}: {found.summary}")
        if not paste:
            return found.curves
        return Grade(found.curves, lambda lifted: paste_edit(lifted, align_edit(edit, pixels), found.missed))

    return make


def _fixer(arguments: Namespace, report: Report) -> CurveMaker:
    _take_only(arguments, "original", "mask", "paste")
    if not arguments.original:
        raise InputError(f"{FIX_EDIT} needs --original and the picture before the edit.")
    original_of, mask = _partners(arguments.original, "original"), _mask(arguments)
    if mask is not None and arguments.invert_mask:
        mask = 1 - mask

    def make(pixels: Tensor, job: Job) -> Curves | Grade:
        photo = original_of(job)
        original = photo.pixels.to(pixels.device)
        fix = fix_edit_drift(pixels, original, mask)
        for notice in fix.notices:
            report(f"{job.source}: {notice}")
        if arguments.paste:
            return Grade(
                fix.curves, lambda fixed: paste_edit(original, align_edit(fixed, original), fix.changed), photo
            )
        if fix.pasted and len(pixels) == 1:  # what lies outside the mask is already right
            return Grade(fix.curves, lambda fixed: paste_edit(pixels, fixed, fix.changed > 0))
        return fix.curves

    return make


def _saved(path: Path, arguments: Namespace, report: Report) -> CurveMaker:
    _take_only(arguments)
    only_videos = all(each.suffix.lower() in VIDEO_SUFFIXES for each in arguments.inputs)
    curves = curve_files.load_curves(path, count=None if only_videos else 2)
    if len(curves) > 1 and only_videos:
        return lambda pixels, _: curves.to(pixels.device)
    if len(curves) > 1:
        raise InputError(f"{path} holds the curves of a clip. For photos, save it with global_look on.")
    return _for_all(curves.to(arguments.device), "the source of the curves", report)


def _for_all(curves: Curves, source: str, report: Report) -> CurveMaker:
    def shared(pixels: Tensor, job: Job) -> Curves:
        suited = for_picture(curves, pixels)
        if suited is not curves:
            report(f"{job.source}: {ANOTHER_PICTURE}")
        if not suited.suits(pixels.shape[1], pixels.shape[2]):
            report(f"{job.source} has another shape than {source}, which should be the uncropped frame.")
        return suited

    return shared


def _partners(path: Path, kind: str) -> Callable[[Job], Photo]:
    """For each input the one picture at the path, or from a folder the picture of its own name."""
    if not path.is_dir():
        photo = read_photo(path)
        return lambda _: photo
    named: dict[str, list[Path]] = defaultdict(list)
    for each in find_pictures(path):
        named[pairing_name(each.relative_to(path))].append(each)

    def partner_of(job: Job) -> Photo:
        found = named.get(pairing_name(job.name), [])
        if len(found) != 1:
            raise InputError(f"{job.source} has {f'several {kind}s' if found else f'no {kind}'} of its name in {path}.")
        return read_photo(found[0])

    return partner_of


def _mask(arguments: Namespace) -> Tensor | None:
    """Its brightness, with transparency as black."""
    if not arguments.mask:
        return None
    bands = map(to_float, read_photo(arguments.mask).pixels.split(256, 1))
    mask = torch.cat([band[..., :3].mean(3) * band[..., 3:].prod(3) for band in bands], 1)
    if selects_nothing(mask, arguments.invert_mask):
        raise InputError(f"The mask {arguments.mask} selects nothing. Paint it, leave it out, or switch --invert-mask.")
    return mask.to(arguments.device)
