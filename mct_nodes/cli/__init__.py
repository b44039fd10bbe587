"""The `mct` command."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial

import torch
from tqdm import tqdm

from ..errors import InputError
from ..io.images import count_pixels, read_photo, write_photo
from ..utils.batching import is_out_of_memory
from ..utils.threads import use_threads
from . import modes, video
from .budget import WeightedSemaphore
from .options import check_options, parser
from .plan import Job, VideoRules, describe_skipped, make_plan
from .run import Run

PIXELS_AT_ONCE = 100_000_000  # unless one picture has more


def main(argv: Sequence[str] | None = None) -> int:
    """0 if every input was done, 1 if some were not, 2 if the command cannot run at all."""
    arguments = parser().parse_intermixed_args(argv)
    # Pillow's warnings about damaged EXIF do not name the file. Ours do.
    warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
    try:
        check_options(arguments)
        mode = video if arguments.model in video.MODES else modes
        with _within_memory("A file that the options name"):
            run = Run(arguments, mode.curve_maker(arguments, _report), _report)
        videos = VideoRules(video.SUFFIXES, video.WRITABLE_SUFFIXES, preferred=mode is video)
        protected = modes.guides(arguments) + video.guides(arguments)
        plan = make_plan(arguments.inputs, arguments.output, arguments.overwrite, protected, videos)
        for line in describe_skipped(plan.skipped) + plan.problems:
            _report(line)
        done = _grade_photos(run, [job for job in plan.jobs if not videos.cover(job.source)])
        done += sum(_succeeds(partial(video.grade_clip, run), job) for job in plan.jobs if videos.cover(job.source))
    except (InputError, OSError) as error:
        _report(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    failed = len(plan.problems) + len(plan.jobs) - done
    print(f"{done} written to {arguments.output}" + (f", {failed} not done" if failed else ""))
    return 1 if failed else 0


def _grade_photos(run: Run, jobs: list[Job]) -> int:
    """A codec uses one core, so pictures go side by side, and share out the cores that torch would take."""
    workers, threads = max(1, min(os.cpu_count() or 1, len(jobs))), torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=use_threads, initargs=(threads // workers,))
    try:
        grade = partial(_grade_photo, WeightedSemaphore(PIXELS_AT_ONCE), run)
        finished = as_completed([pool.submit(_succeeds, grade, job) for job in jobs])
        bar = tqdm(finished, total=len(jobs), unit="picture", leave=False, disable=len(jobs) < 2 or None)
        return sum(future.result() for future in bar)
    finally:
        pool.shutdown(cancel_futures=True)
        use_threads(threads)


def _grade_photo(budget: WeightedSemaphore, run: Run, job: Job) -> None:
    with budget.taken(count_pixels(job.source)):
        lost = write_photo(job.output, *run.graded(read_photo(job.source), job), run.arguments.overwrite)
    if lost:
        run.report(f"{job.source}: not kept in {job.output}: {'; '.join(lost)}.")


def _succeeds(work: Callable[[Job], None], job: Job) -> bool:
    try:
        with _within_memory(job.source), torch.inference_mode():
            work(job)
    except InputError as error:
        _report(str(error))
    except Exception as error:  # whatever is wrong with one file, the others are still done
        _report(f"{job.source} failed with {error!r}. This is a fault of ComfyUI-MCT: please report it.")
    else:
        return True
    return False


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
