"""What the three training commands share."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from mct_nodes import InputError
from mct_nodes.io.weights import SUFFIX

Number = TypeVar("Number", int, float)


def within(kind: Callable[[str], Number], low: float, high: float = math.inf) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = kind(text)
        if not low <= value <= high or math.isinf(value):
            limits = f"at least {low:g}" if math.isinf(high) else f"from {low:g} to {high:g}"
            raise argparse.ArgumentTypeError(f"must be {limits}")
        return value

    return number


def add_output_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="FILE", help=f"the weights to write, NAME{SUFFIX}")
    add("--data-name", default="not stated", metavar="TEXT", help="recorded in the file")
    add("--data-terms", default="not stated", metavar="TEXT", help="the data's licence, recorded in the file")
    add("--overwrite", action="store_true", help="replace FILE if it exists")


def check_output(out: Path, overwrite: bool) -> None:
    if out.suffix != SUFFIX or out.is_dir():
        raise InputError(f"--out must name a file that ends in {SUFFIX}, not {out}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists already. Choose another --out, or add --overwrite.")


def run_command(
    parser: argparse.ArgumentParser, work: Callable[[argparse.Namespace], int], argv: Sequence[str] | None
) -> int:
    arguments = parser.parse_args(argv)
    try:
        return work(arguments)
    except (InputError, OSError) as error:
        print(f"training: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
