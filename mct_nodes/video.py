"""Grades video files of any length, a few frames at a time. Calling any of these needs PyAV.

Each decodes the video twice at most: small for its analysis, and at full size to slice and encode it.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import Tensor

from .curves import Curves
from .errors import InputError
from .grading.transfer import slice_curves
from .model import Model
from .ops.resize import DEFAULT_SIZE, resize
from .ops.slicing import check_strength
from .ops.slicing.blend_modes import WHOLE, check_part
from .style import Style
from .temporal.drift import DRIFT, Drift, find_drift
from .temporal.fades import Fades, without_fades
from .temporal.flow import SIDE
from .temporal.steady import Predictor, in_windows
from .utils.batching import Progress
from .utils.precision import full_precision
from .utils.tensors import CPU, from_float
from .utils.threads import half_the_threads, use_threads

if TYPE_CHECKING:
    from .io.video import Picture, Video

Slicer = Callable[[Tensor, Curves], Tensor]
Item = TypeVar("Item")
CHUNK_FRAMES = 16  # small copies that are analysed at a time
ANALYSIS_COST = 0.1  # of a frame's first reading, as a share of its encoding; only progress bars use it


def fix_video_drift(
    video: "str | Path | Video",
    output: str | Path,
    first: Tensor | None = None,
    last: Tensor | None = None,
    remove: str = DRIFT,
    strength: float = 1.0,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Drift:
    """Writes the video without its drift, as `fix_clip_drift` finds it."""
    job = VideoJob([video], output, overwrite, progress, _slicer(strength))
    return job.fix_drift(first, last, remove)[0]


def join_videos(
    videos: "Sequence[str | Path | Video]",
    output: str | Path,
    overlap: int = 0,
    remove: str = DRIFT,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[Drift]:
    """Writes the videos one after another, and returns the drift of each but the first.

    Each of those loses `overlap` frames at its start, loses its drift, and is matched to the end of the one before.
    """
    if len(videos) < 2:
        raise InputError("Joining takes two or more videos.")
    return VideoJob(videos, output, overwrite, progress, overlap=overlap).fix_drift(None, None, remove)


def grade_video(
    video: "str | Path | Video",
    output: str | Path,
    model: Model,
    strength: float = 1.0,
    style: Style | None = None,
    part: str = WHOLE,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Writes the video through a model, steady within each shot."""
    job = VideoJob([video], output, overwrite, progress, _slicer(strength, part))
    if isinstance(style, Style) and len(style) > 1:
        raise InputError("A video takes one picture for each style reference, not a batch.")
    predict = partial(model.predict, style=style)
    job.grade(predict, style is not None, max(DEFAULT_SIZE, model.network.size))


def slice_video(
    video: "str | Path | Video",
    output: str | Path,
    curves: Curves,
    strength: float = 1.0,
    part: str = WHOLE,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Writes the video through the curves. Frame i takes curves i, and the last ones repeat."""
    VideoJob([video], output, overwrite, progress, _slicer(strength, part)).apply(curves)


def open_video(video: "str | Path | Video") -> "Video":
    try:
        from .io.video import VideoFile
    except ModuleNotFoundError as error:
        raise InputError(f"Video needs PyAV: pip install av ({error}).") from error
    return VideoFile(Path(video)) if isinstance(video, str | Path) else video


def end_frame(video: "str | Path | Video", last: bool) -> Tensor:
    """A small copy of the first or the last frame."""
    pictures = open_video(video).pictures(4 * SIDE)
    return (deque(pictures, maxlen=1)[0] if last else next(pictures)).pixels


class VideoJob:
    """Makes one file from one or more videos. What can be refused without decoding them all is refused at once."""

    def __init__(
        self,
        videos: "Sequence[str | Path | Video]",
        output: str | Path,
        overwrite: bool,
        progress: Progress | None,
        slicer: Slicer = slice_curves,
        overlap: int = 0,
    ) -> None:
        first, *others = map(open_video, videos)
        from .io.video_writer import check_output, shared_format

        self._output, self._overwrite, self._progress, self._slicer = Path(output), overwrite, progress, slicer
        check_output(self._output)
        if self._output.exists() and not overwrite:
            raise InputError(f"{output} exists already. Choose another output, or allow overwriting.")
        if overlap < 0:
            raise InputError(f"The overlap must be 0 or more frames, not {overlap}.")
        self._videos = [first, *(video.without_first(overlap) for video in others)]
        self._format = shared_format(self._videos)
        self._frames = max(1, sum(video.format.frames for video in self._videos))
        self._done, self._cost = 0.0, 1.0

    @torch.no_grad()
    @half_the_threads()
    @full_precision()
    def fix_drift(self, first: Tensor | None, last: Tensor | None, remove: str) -> list[Drift]:
        """Of several videos, the first stays as it is, and the others' drifts are returned."""
        drifts, grades, self._cost = [], [], 1 + ANALYSIS_COST
        if len(self._videos) > 1:
            first = deque(self._analysed(self._videos[0]), maxlen=1)[0]
            grades.append(_each_frame([Curves.identity()]))
        for video in self._videos[len(grades) :]:
            drift = find_drift(self._analysed(video), first, last if video is self._videos[-1] else None, remove)
            first = slice_curves(drift.ending, drift.curves_of(slice(-1, None)))
            runs = (slice(start, start + CHUNK_FRAMES) for start in range(0, len(drift.removed), CHUNK_FRAMES))
            drifts.append(drift)
            grades.append(_each_frame(map(drift.curves_of, runs)))
        self._write(grades)
        return drifts

    @torch.no_grad()
    @half_the_threads()
    @full_precision()
    def grade(self, predict: Predictor, styled: bool, side: int = DEFAULT_SIZE) -> None:
        """`predict` gets windows of small copies of that side, and smooths their curves as `frames="auto"` does."""
        self._refuse_hdr()
        (video,) = self._videos
        fades: deque[Fades] = deque()  # of each frame that has been read and not yet graded

        def frames() -> Iterator[Tensor]:
            small = (from_float(chunk, torch.uint8) for chunk in _chunks(video.pictures(side), side))
            for chunk, own in without_fades(small):
                fades.extend(own.take(slice(frame, frame + 1)) for frame in range(len(chunk)))
                yield chunk

        # The thumbnails show the frames without their fades, and the curves are known to be these frames' own.
        runs = (replace(run, thumbnail=None).to(CPU) for run in in_windows(predict, frames(), styled))
        with closing(_prefetched(runs)) as ready:
            self._write([(fades.popleft().added_to(curves) for curves in _each_frame(ready))])

    @torch.no_grad()
    @half_the_threads()
    def apply(self, curves: Curves) -> None:
        self._refuse_hdr()
        self._write([_each_frame([curves])])

    def _refuse_hdr(self) -> None:
        from .io.video import HLG

        if self._format.colour.color_trc == HLG:
            raise InputError(
                f"{self._videos[0].name} is HDR (HLG), and models and curves are made for SDR. Convert it to SDR first."
                " Drift can be removed from it as it is."
            )

    def _analysed(self, video: "Video") -> Iterator[Tensor]:
        return _chunks(self._counted(video.pictures(4 * SIDE), ANALYSIS_COST), 4 * SIDE)

    def _write(self, grades: Sequence[Iterator[Curves]]) -> None:
        from .io.video_writer import write_video

        def graded(video: "Video", curves: Iterator[Curves]) -> "Iterator[Picture]":
            for picture in self._counted(video.pictures(), 1):
                yield picture._replace(pixels=self._slicer(picture.pixels, next(curves)))

        parts = [(video, graded(video, curves)) for video, curves in zip(self._videos, grades, strict=True)]
        write_video(self._output, parts, self._overwrite)
        if self._progress:
            self._progress(self._frames, self._frames)

    def _counted(self, items: Iterable[Item], cost: float) -> Iterator[Item]:
        for item in items:
            if self._progress:
                self._progress(min(int(self._done / self._cost), self._frames), self._frames)
            yield item
            self._done += cost


def _slicer(strength: float, part: str = WHOLE) -> Slicer:
    check_strength(strength)
    check_part(part)
    return lambda pixels, curves: slice_curves(pixels, curves, strength, part=part)


def _chunks(pictures: "Iterator[Picture]", side: int) -> Iterator[Tensor]:
    while chunk := [resize(each.pixels, side, side).cpu() for each in itertools.islice(pictures, CHUNK_FRAMES)]:
        yield torch.cat(chunk)


def _each_frame(runs: Iterable[Curves]) -> Iterator[Curves]:
    """The last ones repeat."""
    for run in runs:
        for frame in range(len(run)):
            yield (curves := run[frame : frame + 1])
    yield from itertools.repeat(curves)


def _prefetched(runs: Iterator[Curves]) -> Generator[Curves, None, None]:
    """Makes each run on another thread while the last is in use, so that the encoder does not wait for the network."""
    threads, inference = torch.get_num_threads(), torch.is_inference_mode_enabled()

    def make() -> Curves | None:
        with torch.inference_mode(inference), torch.no_grad(), full_precision():
            return next(runs, None)

    with ThreadPoolExecutor(1, initializer=use_threads, initargs=(threads,)) as worker:
        coming = worker.submit(make)
        while (run := coming.result()) is not None:
            coming = worker.submit(make)
            yield run
