"""Carries the sound of videos into a file that is being written, in step with the pictures."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from typing import Any

import av
import numpy as np

from .video import Video, VideoFile, audio_frame, audio_streams

BITS_PER_CHANNEL = 128_000  # a second
SAMPLE_RATE = 48000  # where the encoder does not take the source's
MAX_GAP = 0.05  # seconds between audio frames, beyond which silence keeps the sound in step


class CopiedSound:
    """A whole file's sound and subtitles, bit for bit."""

    def __init__(self, source: Any, output: Any) -> None:
        subtitles = [each for each in source.streams.subtitles if each.codec_context and _fits(each, output)]
        streams = [*audio_streams(source), *subtitles]
        self.origin = Fraction(max(0, source.start_time or 0), av.time_base)  # a transport stream starts at any time
        self._output, self._copies = output, {}
        for stream in streams:
            copy = self._copies[stream.index] = output.add_stream_from_template(stream, opaque=True)
            copy.metadata.update(stream.metadata)
        self._packets = source.demux(streams) if streams else iter(())

    def begin(self, video: Video, time: Fraction) -> None:
        pass

    def write_until(self, time: Fraction | float) -> None:
        for packet in self._packets:
            if packet.dts is not None:
                shift = round(self.origin / packet.time_base)
                packet.dts, packet.pts = packet.dts - shift, (packet.pts or packet.dts) - shift
                reached, packet.stream = packet.dts * packet.time_base, self._copies[packet.stream.index]
                self._output.mux(packet)
                if reached > time:
                    return

    def finish(self) -> None:
        self.write_until(float("inf"))


class EncodedSound:
    """The sound of each video in turn, cut or padded with silence to the length of its pictures."""

    def __init__(self, videos: Sequence[Video], output: Any, codec: str) -> None:
        self._output, self._streams = output, []
        for rate, layout in max((video.sound_tracks() for video in videos), key=len):
            rate = rate if rate in (av.Codec(codec, "w").audio_rates or ()) else SAMPLE_RATE
            channels = av.AudioLayout(layout).nb_channels
            stream = output.add_stream(codec, rate=rate, layout=av.AudioLayout(f"{channels}c").name)
            stream.codec_context.bit_rate = min(BITS_PER_CHANNEL, 4 * rate) * channels
            self._streams.append(stream)
        self._written = [0] * len(self._streams)
        self._readers: list[_Reader] = []

    def begin(self, video: Video, time: Fraction) -> None:
        """The sound continues with that of this video, from that time on its own clock."""
        tracks = len(video.sound_tracks())
        self._readers = [
            _Reader(video.sound(track) if track < tracks else iter(()), stream.codec_context, time)
            for track, stream in enumerate(self._streams)
        ]

    def write_until(self, time: Fraction) -> None:
        for track, (stream, reader) in enumerate(zip(self._streams, self._readers, strict=True)):
            context = stream.codec_context
            if (count := round(time * context.rate) - self._written[track]) > 0:
                frame = audio_frame(reader.read(count), context.rate, context.layout.name, self._written[track])
                self._output.mux(stream.encode(frame))
                self._written[track] += count

    def finish(self) -> None:
        for stream in self._streams:
            self._output.mux(stream.encode(None))


def sound_for(videos: Sequence[Video], output: Any, codec: str, stack: ExitStack) -> CopiedSound | EncodedSound:
    """It is copied unless it has to be cut, joined, or put in a container that does not take its codec."""
    if len(videos) == 1 and isinstance(videos[0], VideoFile) and not videos[0].trimmed:
        source = stack.enter_context(videos[0].opened())
        if all(_fits(stream, output) for stream in audio_streams(source)):
            return CopiedSound(source, output)
    return EncodedSound(videos, output, codec)


def _fits(stream: Any, output: Any) -> bool:
    return stream.codec_context.name in output.supported_codecs


class _Reader:
    """Samples in the encoder's format from a given time on, and silence where there are none."""

    def __init__(self, frames: Iterator[Any], encoder: Any, start: Fraction) -> None:
        self._held = np.zeros((encoder.layout.nb_channels, 0), np.float32)
        self._blocks = self._placed(frames, encoder.rate, encoder.layout.name, start)

    def read(self, count: int) -> Any:
        while self._held.shape[1] < count:
            block = next(self._blocks, None)
            self._held = np.pad(self._held, ((0, 0), (0, count))) if block is None else np.hstack([self._held, block])
        samples, self._held = np.hsplit(self._held, [count])
        return samples

    @staticmethod
    def _placed(frames: Iterator[Any], rate: int, layout: str, start: Fraction) -> Iterator[Any]:
        resampler, position = av.AudioResampler("fltp", layout, rate), 0
        for frame in (each for given in frames for each in resampler.resample(given)):
            gap = 0 if frame.time is None else round((frame.time - start) * rate) - position
            gap = gap if not position or abs(gap) > MAX_GAP * rate else 0
            samples = np.pad(frame.to_ndarray(), ((0, 0), (max(gap, 0), 0)))[:, max(-gap, 0) :]
            position += samples.shape[1]
            yield samples
