"""Encodes pictures as a video file with the timing, sound, bit depth and colour tags of the videos they came from."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import torch

from ..errors import InputError
from .atomic import written_whole
from .video import ACCURATE, FULL_RANGE, HLG, Picture, Video, VideoFile, VideoFormat, filter_chain
from .video_sound import CopiedSound, sound_for


class Container(NamedTuple):
    muxer: str
    encoder: str = "libx264"
    sound_encoder: str = "aac"


CONTAINERS = {
    ".mp4": Container("mp4"),
    ".m4v": Container("mp4"),
    ".mov": Container("mov"),
    ".mkv": Container("matroska"),
    ".webm": Container("webm", "libvpx-vp9", "libopus"),
}
ENCODER_OPTIONS = {
    "libx264": {"crf": "17", "preset": "fast", "rc-lookahead": "12"},  # the preset's 30 frames take much memory
    "libx265": {"crf": "17", "preset": "fast", "x265-params": "log-level=error"},
    "libvpx-vp9": {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"},
}
MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020", 10: "bt2020"}  # swscale reads any other as BT.601
TICKS = 10_000  # a second at least, so that joined clips may differ in frame rate


def check_output(path: Path) -> Container:
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path} must end in one of {', '.join(CONTAINERS)}.")
    return CONTAINERS[path.suffix.lower()]


def shared_format(videos: Sequence[Video]) -> VideoFormat:
    """The first one's, at the greatest bit depth."""
    first, *others = formats = [video.format for video in videos]
    for other in others:
        if other[:2] != first[:2]:
            sizes = " and ".join(f"{each.width} x {each.height}" for each in (first, other))
            raise InputError(f"Clips of {sizes} cannot be joined. Resize one of them.")
        if (other.colour.color_trc == HLG) != (first.colour.color_trc == HLG):
            raise InputError("An HDR (HLG) clip cannot be joined to an SDR one. Convert one of them.")
    return first._replace(bits=max(each.bits for each in formats))


def write_video(path: Path, parts: Sequence[tuple[Video, Iterable[Picture]]], replace: bool = True) -> None:
    """Each video's new pictures in turn. The file appears whole, or not at all."""
    container, videos = check_output(path), [video for video, _ in parts]
    wanted = shared_format(videos)
    options = {"movflags": "use_metadata_tags+faststart"} if container.muxer in ("mp4", "mov") else {}
    try:
        with written_whole(path, replace) as draft, ExitStack() as stack:
            output = stack.enter_context(av.open(str(draft), "w", container.muxer, container_options=options))
            if isinstance(videos[0], VideoFile):
                with videos[0].opened() as source:
                    output.metadata.update(source.metadata)
            encoder = _Encoder(output, container.encoder, wanted)
            sound, end = sound_for(videos, output, container.sound_encoder, stack), Fraction(0)
            for video, pictures in parts:
                for index, picture in enumerate(pictures):
                    if index == 0:
                        shift = -sound.origin if isinstance(sound, CopiedSound) else end - picture.time
                        sound.begin(video, picture.time)
                    encoder.write(picture._replace(time=picture.time + shift))
                    end = picture.time + shift + picture.duration
                    sound.write_until(end)
            encoder.finish()
            sound.finish()
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from error


class _Encoder:
    def __init__(self, output: Any, codec: str, wanted: VideoFormat) -> None:
        bits = 8 if wanted.bits <= 8 else 10 if wanted.bits <= 10 else 12
        codec = "libx265" if bits == 12 and codec == "libx264" else codec
        chroma = "444" if wanted.width % 2 or wanted.height % 2 else wanted.chroma  # subsampling needs even sides
        self._output, self._time_base = output, wanted.time_base / math.ceil(TICKS * wanted.time_base)
        self._stream = output.add_stream(codec, rate=wanted.rate, options=dict(ENCODER_OPTIONS[codec]))
        layout, context = f"yuv{chroma}p" + f"{bits}le" * (bits > 8), self._stream.codec_context
        context.width, context.height, context.pix_fmt = wanted.width, wanted.height, layout
        context.sample_aspect_ratio, context.thread_type = wanted.pixel_aspect, "AUTO"
        self._stream.time_base = context.time_base = self._time_base
        for tag, value in wanted.colour._asdict().items():
            setattr(context, tag, value)
        matrix, full = MATRICES.get(wanted.colour.colorspace, "bt601"), wanted.colour.color_range == FULL_RANGE
        scale = "scale", f"flags=area+{ACCURATE}:out_color_matrix={matrix}:out_range={'full' if full else 'limited'}"
        # swscale puts full-range chroma half a step too low, which shows as green unless the steps are 10-bit ones.
        detour = [scale, ("format", f"yuv{chroma}p10le")] if full and bits == 8 else []
        self._filters = [*detour, scale, ("format", layout)]
        self._converters: dict[torch.dtype, Any] = {}
        self._durations: dict[int, int] = {}

    def write(self, picture: Picture) -> None:
        dtype = picture.pixels.dtype
        if dtype == torch.uint8:
            frame = av.VideoFrame.from_numpy_buffer(picture.pixels[0].numpy(), "rgb24")  # without a copy
        else:
            frame = av.VideoFrame.from_ndarray(picture.pixels[0].numpy(), "rgb48le")
        if dtype not in self._converters:
            self._converters[dtype] = filter_chain(frame, *self._filters)
        frame = self._converters[dtype](frame)
        frame.pts, frame.time_base = round(picture.time / self._time_base), self._time_base
        self._durations[frame.pts] = round(picture.duration / self._time_base)
        self._mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._mux(self._stream.encode(None))

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
            self._output.mux(packet)
