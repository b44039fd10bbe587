"""The command's options. Those of one mode are added by its own file."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch

from ..errors import InputError
from ..fitting import DEFAULT_LOCALITY
from ..grading.adjust import MAX_SHARE
from ..ops.slicing import check_strength
from ..ops.slicing.blend_modes import PARTS, WHOLE
from . import video
from .modes import FIT
from .run import HOLDS, SHARES


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mct", description="Change the light and colour of photos and videos at their full size."
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help=f"a task such as dehaze, a weights file, a curves file, or {FIT}")
    add("inputs", metavar="INPUT", nargs="+", type=Path, help="pictures, videos, or folders of them")
    add("-o", "--output", required=True, help="a file for one input, otherwise a folder")
    add("--strength", type=float, default=1.0, metavar="S", help="from 0 to 2 (default: 1)")
    add("--part", choices=PARTS, default=WHOLE, help="apply only the brightness or the colour of the change")
    add("--overwrite", action="store_true", help="replace outputs that exist")
    add("--device", default="cpu", help="where to compute: cpu (the default), cuda, cuda:1 or mps")
    _add_mode_options(parser)
    video.add_options(parser)
    _add_adjustments(parser)
    return parser


def _add_mode_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("style").add_argument
    add("--reference", type=Path, metavar="FILE", help="the picture whose look to copy")
    add = parser.add_argument_group(FIT).add_argument
    add("--target", type=Path, metavar="PATH", help="an edit of the input at any size, or a folder of them by name")
    add("--source", type=Path, metavar="FILE", help="the picture that the edit was made from (default: the input)")
    add("--locality", type=float, metavar="L", help=f"0 is global, 1 very local (default: {DEFAULT_LOCALITY})")
    add = parser.add_argument_group(f"style and {FIT}").add_argument
    add("--mask", type=Path, metavar="FILE", help="white where the reference counts, or where to fit")
    add("--invert-mask", action="store_true", help="black there instead")


def _add_adjustments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("adjusting the change").add_argument
    for name in SHARES:
        text = f"how much of the change of {name} to keep, from 0 to {MAX_SHARE:g} (default: 1)"
        add(f"--{name}", type=float, default=1.0, metavar="K", help=text)
    for name in HOLDS:
        add(f"--{name.replace('_', '-')}", action="store_true", help=f"keep {name.removeprefix('hold_')} where it is")


def check_options(arguments: argparse.Namespace) -> None:
    """Also turns `device` into a torch.device."""
    check_strength(arguments.strength)
    video.check_options(arguments)
    if arguments.model in video.MODES:
        _refuse_options(arguments, _add_mode_options, _add_adjustments)
    for name in SHARES:
        if not 0 <= getattr(arguments, name) <= MAX_SHARE:
            raise InputError(f"--{name} must be from 0 to {MAX_SHARE:g}, not {getattr(arguments, name):g}.")
    try:
        torch.ones(1, device=arguments.device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these for an absent device
        raise InputError(f"The device {arguments.device} cannot be used: {str(error).splitlines()[0]}") from error
    arguments.device = torch.device(arguments.device)


def _refuse_options(arguments: argparse.Namespace, *groups: Callable[[argparse.ArgumentParser], None]) -> None:
    stray = argparse.ArgumentParser()
    for add_group in groups:
        add_group(stray)
    for name, default in vars(stray.parse_args([])).items():
        if getattr(arguments, name) != default:
            raise InputError(f"{arguments.model} takes no --{name.replace('_', '-')}.")
