"""Small clips and video files for the tests."""

from fractions import Fraction

import av
import numpy as np
import torch
from support import sample

SAMPLE_RATE = 48000


def pan(frames, step=3, name="pines"):
    wide = sample(name, 400)
    return torch.cat([wide[:, 20:164, step * frame : step * frame + 192] for frame in range(frames)])


def along(clip):
    """From 0 in the first frame to 1 in the last."""
    return torch.linspace(0, 1, len(clip)).view(-1, 1, 1, 1)


def drifted(clip, amount):
    """With another tint, gamma, saturation and black, as a video model leaves it."""
    grey = clip.mean(-1, keepdim=True)
    moved = torch.lerp(grey, clip, 1.12).clamp(0, 1) ** 1.1 * torch.tensor([1, 0.94, 0.88]) + 0.02
    return (clip + amount * (moved - clip)).clamp(0, 1)


def tone(seconds, start=0.0):
    return np.sin(2 * np.pi * 440 * (start + np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE), dtype="f4") / 2


def write(path, clip, rate=24, codec="libx264", layout="yuv420p", sound="aac", times=None, turn=0, **tags):
    """Nearly lossless. `times` are in milliseconds, and `tags` are set on the encoder."""
    options = {"movflags": "faststart"} if path.suffix in (".mp4", ".mov") else {}
    with av.open(str(path), "w", container_options=options) as output:
        stream = output.add_stream(
            codec, rate=rate, options={"crf": "6", "preset": "veryfast"} if "264" in codec else {}
        )
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *clip.shape[1:3], layout
        if times:
            stream.time_base = context.time_base = Fraction(1, 1000)
        for tag, value in tags.items():
            setattr(context, tag, value)
        if turn:
            stream.set_display_rotation(turn)
        audio = sound and output.add_stream(sound, rate=SAMPLE_RATE, layout="mono")
        conversion = {"dst_colorspace": tags.get("colorspace"), "dst_color_range": tags.get("color_range")}
        for index, pixels in enumerate((clip * 65535).round().numpy().astype(np.uint16)):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb48le").reformat(format=layout, **conversion)
            frame.pts, frame.time_base = (times[index], Fraction(1, 1000)) if times else (index, 1 / Fraction(rate))
            output.mux(stream.encode(frame))
            if audio:
                samples = av.AudioFrame.from_ndarray(tone(1 / rate, float(index / rate))[None], "fltp", "mono")
                samples.sample_rate = SAMPLE_RATE
                output.mux(audio.encode(samples))
        for each in filter(None, (stream, audio)):
            output.mux(each.encode(None))
    return path


def read(path):
    """The frames as they are shown, through floats as ComfyUI's Get Video Components reads them."""
    with av.open(str(path)) as source:
        frames = [np.rot90(each.to_ndarray(format="gbrpf32le"), each.rotation // 90) for each in source.decode(video=0)]
    return torch.from_numpy(np.stack(frames))


def read_sound(path):
    with av.open(str(path)) as source:
        return np.concatenate([frame.to_ndarray()[0] for frame in source.decode(audio=0)])


def frame_times(path):
    with av.open(str(path)) as source:
        return [frame.time for frame in source.decode(video=0)]
