"""The command's options. Those of one mode are added by its own file."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch

from ..errors import InputError
from ..grading.adjust import MAX_SHARE
from ..ops.slicing import check_strength
from ..ops.slicing.blend_modes import PARTS, WHOLE
from . import modes, video
from .run import HOLDS, SHARES


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mct",
        description="Change the light and colour of photos and videos at their full size.",
        epilog="modes:\n" + "\n".join(f"  {name:10}{text}" for name, text in (modes.MODES | video.MODES).items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a task such as retouch, a weights file, a curves file, or a mode below")
    add("inputs", metavar="INPUT", nargs="+", type=Path, help="pictures, videos, or folders of them")
    add("-o", "--output", required=True, help="a file for one input, otherwise a folder")
    add("--strength", type=float, default=1.0, metavar="S", help="from 0 to 2 (default: 1)")
    add("--part", choices=PARTS, default=WHOLE, help="apply only the brightness or the colour of the change")
    add("--overwrite", action="store_true", help="replace outputs that exist")
    add("--device", default="cpu", help="where to compute: cpu (the default), cuda, cuda:1 or mps")
    modes.add_options(parser)
    video.add_options(parser)
    _add_adjustments(parser)
    return parser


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
        _refuse_options(arguments, modes.add_options, _add_adjustments)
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
