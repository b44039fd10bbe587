"""The `mct` command."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from ..errors import InputError
from ..fitting import DEFAULT_LOCALITY
from ..io.images import count_pixels, read_photo, write_photo
from ..ops.slicing import check_strength
from ..ops.slicing.blend_modes import PARTS, WHOLE
from ..utils.batching import is_out_of_memory
from ..utils.threads import use_threads
from .budget import WeightedSemaphore
from .modes import FIT, curve_maker, guides
from .plan import Job, plan
from .run import Run

PIXELS_AT_ONCE = 100_000_000  # unless one picture has more


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mct", description="Change the light and colour of photos at their full size."
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help=f"a task such as dehaze, a weights file, a curves file, or {FIT}")
    add("inputs", metavar="INPUT", nargs="+", type=Path, help="pictures, or folders of them")
    add("-o", "--output", required=True, help="a file for one picture, otherwise a folder")
    add("--strength", type=float, default=1.0, metavar="S", help="from 0 to 2 (default: 1)")
    add("--part", choices=PARTS, default=WHOLE, help="apply only the brightness or the colour of the change")
    add("--overwrite", action="store_true", help="replace outputs that exist")
    add("--device", type=_device, default="cpu", help="where to compute: cpu (the default), cuda, cuda:1 or mps")
    add = parser.add_argument_group("style").add_argument
    add("--reference", type=Path, metavar="FILE", help="the picture whose look to copy")
    add = parser.add_argument_group(FIT).add_argument
    add("--target", type=Path, metavar="PATH", help="an edit of the input at any size, or a folder of them by name")
    add("--source", type=Path, metavar="FILE", help="the picture that the edit was made from (default: the input)")
    add("--locality", type=float, metavar="L", help=f"0 is global, 1 very local (default: {DEFAULT_LOCALITY})")
    add = parser.add_argument_group(f"style and {FIT}").add_argument
    add("--mask", type=Path, metavar="FILE", help="white where the reference counts, or where to fit")
    add("--invert-mask", action="store_true", help="black there instead")
    return parser


def _device(name: str) -> torch.device:
    try:
        torch.ones(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these for an absent device
        raise argparse.ArgumentTypeError(f"{name} cannot be used: {str(error).splitlines()[0]}") from error
    return torch.device(name)


def main(argv: Sequence[str] | None = None) -> int:
    """0 if every picture was done, 1 if some were not, 2 if the command cannot run at all."""
    arguments = parser().parse_intermixed_args(argv)
    try:
        check_strength(arguments.strength)
        with _within_memory("A file that the options name"):
            make_curves = curve_maker(arguments, _report)
        jobs, problems = plan(arguments.inputs, arguments.output, arguments.overwrite, guides(arguments))
    except (InputError, OSError) as error:
        _report(str(error))
        return 2
    for problem in problems:
        _report(problem)

    # A codec uses one core, so pictures go side by side, and share out the cores that torch would take.
    workers, threads = max(1, min(os.cpu_count() or 1, len(jobs))), torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=use_threads, initargs=(threads // workers,))
    try:
        grade = partial(_grade, WeightedSemaphore(PIXELS_AT_ONCE), Run(arguments, make_curves, _report))
        done = sum(tqdm(pool.map(grade, jobs), total=len(jobs), unit="picture", leave=False, disable=None))
    except KeyboardInterrupt:
        return 130
    finally:
        pool.shutdown(cancel_futures=True)
        use_threads(threads)
    failed = len(problems) + len(jobs) - done
    print(f"{done} written to {arguments.output}" + (f", {failed} not done" if failed else ""))
    return 1 if failed else 0


def _grade(allowance: WeightedSemaphore, run: Run, job: Job) -> bool:
    try:
        with allowance.taken(count_pixels(job.source)), _within_memory(job.source), torch.inference_mode():
            photo = read_photo(job.source)
            graded = run.graded(photo.pixels, job)
            write_photo(job.output, graded, like=photo, replace=run.arguments.overwrite)
            del photo, graded
    except InputError as error:
        _report(str(error))
        return False
    return True


@contextmanager
def _within_memory(what: object) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise InputError(f"{what} does not fit in memory.") from error
        raise


def _report(problem: str) -> None:
    tqdm.write(f"mct: {problem}", file=sys.stderr)
