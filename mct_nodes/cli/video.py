"""What `mct` does with video files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torch import Tensor
from tqdm import tqdm

from ..curves import Curves
from ..errors import InputError
from ..io import curves as curve_files
from ..io.container import kind_of
from ..io.images import read_photo
from ..io.weights import find_weights
from ..temporal.drift import DRIFT, FLICKER
from ..video import VideoJob, end_frame, open_video
from .plan import Job
from .run import CurveMaker, Report, Run

WRITABLE_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm")
SUFFIXES = (*WRITABLE_SUFFIXES, ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".mxf", ".3gp", ".ogv")
FIX_CLIP = "fix-clip"
MODES = {FIX_CLIP: "take colour drift and flicker out of a video"}
OPTIONS = ("first", "last", "after", "overlap", "flicker_only")


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(FIX_CLIP).add_argument
    add("--first", type=Path, metavar="FILE", help="a picture, or the clip before, that the start must match")
    add("--last", type=Path, metavar="FILE", help="a picture, or the clip after, that the end must match")
    add("--after", type=Path, metavar="FILE", help="join: a clip to put in front, whose end the start must match")
    add("--overlap", type=int, metavar="N", help="with --after, drop N frames that repeat its end (default: 0)")
    add("--flicker-only", action="store_true", default=None, help="keep slow changes of colour")


def check_options(arguments: Namespace) -> None:
    for option in OPTIONS:
        if arguments.model != FIX_CLIP and getattr(arguments, option) is not None:
            raise InputError(f"Only {FIX_CLIP} takes --{option.replace('_', '-')}.")
    if arguments.after and arguments.first:
        raise InputError("--after sets what the start must match, so it takes no --first.")
    if arguments.overlap is not None and not arguments.after:
        raise InputError("--overlap needs --after.")
    for path in guides(arguments):
        if not path.is_file():
            raise InputError(f"{path} is not a file.")


def guides(arguments: Namespace) -> list[Path]:
    """The files that the options name."""
    return [path for path in (arguments.first, arguments.last, arguments.after) if path]


def curve_maker(arguments: Namespace, report: Report) -> CurveMaker:
    """For the photos among the inputs of fix-clip."""

    def refuse(pixels: Tensor, job: Job) -> Curves:
        raise InputError(f"{job.source} is a picture, and {FIX_CLIP} takes videos.")

    return refuse


def grade_clip(run: Run, job: Job) -> None:
    arguments = run.arguments
    with tqdm(desc=job.source.name, unit="frame", leave=False, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        videos = [arguments.after, job.source] if arguments.after else [job.source]
        work = VideoJob(videos, job.output, arguments.overwrite, progress, run.apply, arguments.overlap or 0)
        if arguments.model == FIX_CLIP:
            _fix_drift(work, run, job)
        elif _is_network(arguments.model):
            work.grade(lambda frames: run.curves_for(frames, job), styled=arguments.reference is not None)
        else:  # saved curves, or a fit to the first frame
            work.apply(run.curves_for(next(open_video(job.source).pictures()).pixels, job))


def _is_network(model: str) -> bool:
    try:
        return kind_of(find_weights(model)) != curve_files.KIND
    except InputError:  # the name of a mode, since the command has already loaded any file
        return False


def _fix_drift(work: VideoJob, run: Run, job: Job) -> None:
    def anchor(path: Path | None, last: bool) -> Tensor | None:
        if path is None:
            return None
        return end_frame(path, last) if path.suffix.lower() in SUFFIXES else read_photo(path).pixels

    arguments = run.arguments
    remove = FLICKER if arguments.flicker_only else DRIFT
    (drift,) = work.fix_drift(anchor(arguments.first, last=True), anchor(arguments.last, last=False), remove)
    tqdm.write(f"{job.source}: {drift.summary}")
    for advice in drift.join_advice if arguments.after and drift.join_advice else drift.advice:
        run.report(f"{job.source}: {advice}")
