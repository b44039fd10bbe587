"""Reads video a frame at a time, through PyAV. Import it only where it is used: the nodes must load without PyAV."""

import errno
import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.filter
import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..utils.memory import allocate
from ..utils.tensors import CPU, channels_last, checked_image, clamp01, from_float, to_float

# Code points of ITU-T H.273.
BT709, UNSPECIFIED, SRGB, PQ, HLG = 1, 2, 13, 16, 18
LIMITED_RANGE, FULL_RANGE = 1, 2
DOLBY_VISION_TAGS = ("dvhe", "dvh1", "dvav", "dva1")
# swscale's fast paths darken a picture by a level.
ACCURATE = "accurate_rnd+full_chroma_int+full_chroma_inp"
TURNS: dict[int, list[tuple[str, str | None]]] = {  # by quarter turns, anticlockwise
    1: [("transpose", "cclock")],
    2: [("transpose", "clock")] * 2,  # vflip would leave rows with a negative stride
    3: [("transpose", "clock")],
}
UNREADABLE = (errno.ENOENT, errno.EACCES, errno.EISDIR)
SLACK_FRAMES = 1.5  # how much shorter than its stated length a whole video may be


class ColourTags(NamedTuple):
    """Under PyAV's names."""

    color_primaries: int = BT709
    color_trc: int = SRGB
    colorspace: int = BT709
    color_range: int = LIMITED_RANGE


class VideoFormat(NamedTuple):
    width: int  # as it is shown, after any rotation
    height: int
    rate: Fraction
    time_base: Fraction
    frames: int  # an estimate, for progress bars
    bits: int = 8
    chroma: str = "420"
    colour: ColourTags = ColourTags()
    pixel_aspect: Fraction = Fraction(1)


class Picture(NamedTuple):
    pixels: Tensor  # [1, height, width, 3], upright: uint8, or uint16 from more than 8 bits
    time: Fraction  # in seconds
    duration: Fraction


@dataclass(frozen=True)
class VideoFile:
    """The first video stream of a file, from `start` seconds and for `duration` seconds if that is not 0."""

    source: Path | io.BytesIO
    start: float = 0.0
    duration: float = 0.0

    @property
    def name(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "The video"

    @property
    def trimmed(self) -> bool:
        return bool(self.start or self.duration)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """A container of its own for each reader."""
        try:
            # An absolute path is never taken for a URL.
            source = (
                str(self.source.absolute()) if isinstance(self.source, Path) else io.BytesIO(self.source.getvalue())
            )
            with av.open(source) as container:
                yield container
        except av.FFmpegError as error:
            problem = "cannot be read" if error.errno in UNREADABLE else "is damaged, cut short or not a video"
            raise InputError(f"{self.name} {problem} ({error.strerror}).") from error

    @cached_property
    def format(self) -> VideoFormat:
        with self.opened() as container:
            frame, stream = next(self._decoded(container))[0], container.streams.video[0]
            self._refuse_unsupported(frame, stream)
            rate = Fraction(stream.average_rate or stream.guessed_rate or 25)
            seconds = self.duration or max(0, (container.duration or 0) / av.time_base - self.start)
            frames = round(seconds * rate) if self.trimmed or not stream.frames else stream.frames
            size, aspect = (frame.width, frame.height), Fraction(stream.sample_aspect_ratio or 1)
            if _quarter_turns(frame) % 2:
                size, aspect = size[::-1], 1 / aspect
            bits = max(component.bits for component in frame.format.components)
            chroma = next((each for each in ("422", "444") if each in frame.format.name), "420")
            colour = ColourTags(*(int(getattr(stream.codec_context, tag)) for tag in ColourTags._fields))
            if frame.format.is_rgb or frame.format.has_palette:
                colour = colour._replace(colorspace=BT709, color_range=LIMITED_RANGE)
            return VideoFormat(*size, rate, stream.time_base, frames, bits, chroma, colour, aspect)

    def pictures(self, side: int | None = None) -> Iterator[Picture]:
        """At full size, or as 16-bit area averages of side x side."""
        layout = "gbrp16le" if side or self.format.bits > 8 else "gbrp"
        scaling = f"{side}:{side}:flags=area+{ACCURATE}" if side else f"flags=neighbor+{ACCURATE}"
        with self.opened() as container:
            convert = size = None
            for frame, time, duration in self._decoded(container):
                if convert is None:
                    size, turn = (frame.width, frame.height), TURNS.get(_quarter_turns(frame), [])
                    convert = filter_chain(frame, ("scale", scaling), ("format", layout), *turn)
                if (frame.width, frame.height) != size:
                    raise InputError(f"{self.name} changes its size at {float(time):.1f} s. Split it there.")
                yield Picture(_as_tensor(convert(frame)), time, duration)

    def without_first(self, frames: int) -> "VideoFile":
        if not frames:
            return self
        with self.opened() as container:
            times = [time for _, time, _ in itertools.islice(self._decoded(container), frames + 1)]
            if len(times) <= frames:
                raise InputError(f"{self.name} has only {len(times)} frames, so an overlap of {frames} leaves none.")
            start = float(times[-1] - _origin(container))
        return replace(self, start=start, duration=self.duration and self.start + self.duration - start)

    def sound_tracks(self) -> list[tuple[int, str]]:
        """The sample rate and channel layout of each."""
        with self.opened() as container:
            return [(each.codec_context.rate, each.codec_context.layout.name) for each in audio_streams(container)]

    def sound(self, track: int) -> Iterator[Any]:
        """Audio frames, on the clock of the pictures."""
        with self.opened() as container:
            yield from container.decode(audio_streams(container)[track])

    def _decoded(self, container: Any) -> Iterator[tuple[Any, Fraction, Fraction]]:
        """At least one frame, each with its time and duration."""
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise InputError(f"{self.name} holds no video that can be decoded, or is cut short.")
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        step = 1 / Fraction(stream.average_rate or stream.guessed_rate or 25)
        start = _origin(container) + Fraction(self.start) - step / 100
        if self.start:
            container.seek(int(start / stream.time_base), stream=stream)
        time, found = None, False
        for frame in (frame for packet in self._packets(container, stream, step) for frame in packet.decode()):
            stamp = (frame.pts or 0) * stream.time_base
            time = stamp if time is None or stamp > time else time + step  # a raw stream has no time stamps
            if frame.is_corrupt:
                raise InputError(f"{self.name} is damaged at {float(time):.1f} s.")
            if self.duration and time >= start + Fraction(self.duration):
                break
            if not self.start or time >= start:
                found = True
                yield frame, time, step
        if not found:
            raise InputError(f"{self.name} has no frames" + " in the trimmed range" * self.trimmed + ".")

    def _packets(self, container: Any, stream: Any, step: Fraction) -> Iterator[Any]:
        """The stream's packets. A demuxer ends quietly where a file was cut off, so this checks the stated length."""
        count, end = 0, Fraction(0)
        for packet in container.demux():
            if packet.is_corrupt:
                raise InputError(f"{self.name} is damaged or cut short at {float(end):.1f} s.")
            own, stamp = packet.stream.index == stream.index, packet.dts if packet.pts is None else packet.pts
            if stamp is not None and (own or not stream.duration):
                end = max(end, (stamp + (packet.duration or 0)) * packet.time_base)
            if own:
                count += packet.size > 0
                yield packet
        stated = Fraction(container.duration or 0, av.time_base)
        if stream.duration:
            stated = _origin(container) + stream.duration * stream.time_base
        if end < stated - SLACK_FRAMES * step and not 0 < stream.frames <= count:
            raise InputError(f"{self.name} is cut short: it ends after {float(end):.1f} of its {float(stated):.1f} s.")

    def _refuse_unsupported(self, frame: Any, stream: Any) -> None:
        if stream.codec_context.color_trc == PQ or stream.codec_context.codec_tag in DOLBY_VISION_TAGS:
            raise InputError(f"{self.name} is HDR (PQ, HDR10 or Dolby Vision). Convert it to SDR or HLG first.")
        if frame.interlaced_frame:
            raise InputError(f"{self.name} is interlaced. Deinterlace it first.")
        has_alpha = any(component.is_alpha for component in frame.format.components)
        if has_alpha and frame.to_ndarray(format="rgba")[..., 3].min() < 255:
            raise InputError(f"{self.name} has transparency, which would be lost. Grade its frames as pictures.")


@dataclass(frozen=True, eq=False)
class VideoFrames:
    """A video that is in memory already, as ComfyUI's Create Video makes it."""

    images: Tensor
    rate: Fraction
    bits: int = 8
    waveform: Tensor | None = None  # [channels, samples]
    sample_rate: int = 48000
    name = "The video"

    @property
    def format(self) -> VideoFormat:
        frames, height, width, _ = checked_image(self.images).shape
        rate = Fraction(self.rate).limit_denominator(1001)
        return VideoFormat(width, height, rate, 1 / rate, frames, self.bits)

    def pictures(self, side: int | None = None) -> Iterator[Picture]:
        """Always at full size, which costs nothing here."""
        step = self.format.time_base
        for index, frame in enumerate(checked_image(self.images)[..., :3].split(1)):
            pixels = frame if side else from_float(clamp01(to_float(frame.cpu())), torch.uint16)
            yield Picture(pixels, index * step, step)

    def without_first(self, frames: int) -> "VideoFrames":
        if frames >= len(self.images):
            raise InputError(f"The video has only {len(self.images)} frames, so an overlap of {frames} leaves none.")
        samples = round(frames / self.rate * self.sample_rate)
        waveform = None if self.waveform is None else self.waveform[:, samples:]
        return replace(self, images=self.images[frames:], waveform=waveform)

    def sound_tracks(self) -> list[tuple[int, str]]:
        if self.waveform is None or not self.waveform.numel():
            return []
        return [(self.sample_rate, av.AudioLayout(f"{len(self.waveform)}c").name)]

    def sound(self, track: int) -> Iterator[Any]:
        assert self.waveform is not None
        yield audio_frame(self.waveform.float().cpu().numpy(), *self.sound_tracks()[track], 0)


Video = VideoFile | VideoFrames


def audio_streams(container: Any) -> list[Any]:
    """Those that FFmpeg knows. An iPhone's spatial track is not among them, and has a stereo twin."""
    return [stream for stream in container.streams.audio if stream.codec_context is not None]


def audio_frame(samples: Any, rate: int, layout: str, first: int) -> Any:
    """From float32 [channels, samples], and the number of its first sample."""
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), format="fltp", layout=layout)
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), first
    return frame


def filter_chain(like: Any, *filters: tuple[str, str | None]) -> Callable[[Any], Any]:
    """FFmpeg's filters, as a function of one frame."""
    graph = av.filter.Graph()
    source = f"video_size={like.width}x{like.height}:pix_fmt={like.format.name}:time_base=1/1:pixel_aspect=1/1"
    source += f":colorspace={int(like.colorspace)}:range={int(like.color_range)}"
    graph.link_nodes(*(graph.add(*each) for each in (("buffer", source), *filters, ("buffersink", None)))).configure()

    def convert(frame: Any) -> Any:
        graph.push(frame)
        return graph.pull()

    return convert


def _origin(container: Any) -> Fraction:
    stream = container.streams.video[0]
    return Fraction((stream.start_time or 0) * stream.time_base)


def _quarter_turns(frame: Any) -> int:
    return int(round(frame.rotation / 90) % 4)


def _as_tensor(frame: Any) -> Tensor:
    """A view of planes, which swscale makes in half the time of interleaved pixels."""
    deep = frame.format.name != "gbrp"
    planes = allocate((1, 3, frame.height, frame.width), torch.uint16 if deep else torch.uint8, CPU)
    for channel, plane in zip((1, 2, 0), frame.planes, strict=True):
        samples = planes[0, channel].numpy()
        samples[:] = np.ndarray(samples.shape, samples.dtype, plane, strides=(plane.line_size, samples.itemsize))
    return channels_last(planes)
