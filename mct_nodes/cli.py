"""The `mct` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tqdm import tqdm

from .errors import InputError
from .files import read_photo, write_photo
from .jobs import Job, plan
from .model import Model, load
from .slicing import check_strength

MAX_PICTURES_AT_ONCE = 4  # codecs use one core each, but every picture in flight takes memory


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mct", description="Dehaze or retouch photos at their full size.")
    parser.add_argument("model", metavar="MODEL", help="a task (dehaze, retouch) or a weights file")
    parser.add_argument("inputs", metavar="INPUT", nargs="+", type=Path, help="pictures, or folders of them")
    parser.add_argument("-o", "--output", required=True, help="a file for one picture, otherwise a folder")
    parser.add_argument("--strength", type=float, default=1.0, metavar="S", help="from 0 to 2 (default: 1)")
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """0 if every picture was done, 1 if some were not, 2 if the command cannot run at all."""
    arguments = parser().parse_intermixed_args(argv)
    try:
        check_strength(arguments.strength)
        model = load(arguments.model)
        jobs, problems = plan(arguments.inputs, arguments.output, arguments.overwrite)
    except (InputError, OSError) as error:
        _report(str(error))
        return 2
    for problem in problems:
        _report(problem)

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_PICTURES_AT_ONCE))
    try:
        outcomes = pool.map(partial(_grade, model, arguments.strength), jobs)
        done = sum(tqdm(outcomes, total=len(jobs), unit="picture", leave=False, disable=None))
    except KeyboardInterrupt:
        return 130
    finally:
        pool.shutdown(cancel_futures=True)
    failed = len(problems) + len(jobs) - done
    print(f"{done} written to {arguments.output}" + (f", {failed} not done" if failed else ""))
    return 1 if failed else 0


def _grade(model: Model, strength: float, job: Job) -> bool:
    try:
        photo = read_photo(job.source)
        write_photo(job.output, model(photo.pixels, strength), like=photo)
    except InputError as error:
        _report(str(error))
    except MemoryError:
        _report(f"{job.source} does not fit in memory.")
    else:
        return True
    return False


def _report(problem: str) -> None:
    tqdm.write(f"mct: {problem}", file=sys.stderr)
