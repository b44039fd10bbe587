"""Clips as frames in memory, which needs 17 GB of it, and as video files. For other lengths, run this module."""

import argparse
import contextlib
import itertools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import av
import torch
import torch.nn.functional as F
from torch import Tensor

import mct_nodes
from mct_nodes import cli
from mct_nodes.io.video_writer import ENCODER_OPTIONS
from mct_nodes.temporal import fix_clip_drift
from mct_nodes.utils.memory import allocate
from mct_nodes.utils.tensors import CPU, from_float

from . import peers
from .measuring import grid, header, once, row, side_by_side
from .subjects import SIZES, graph, load_nodes, photo

FRAMES, FITTED_FRAMES, STEP = 300, 30, 2
RATE = 30


def a_long_pan() -> None:
    header(f"{FRAMES} frames of 1080p", "ms a frame", "MB beyond input and output")
    _plain(_pan(3, torch.float32))
    for name, channels in (("float16", 3), ("float16 with alpha", 4)):
        _report(_pan(channels, torch.float16), {f"Dehaze graph, {name}": graph})


def drift() -> None:
    """Beside ComfyUI's Transfer Color on each frame, if COMFYUI_DIR names an installation."""
    nodes, clip = load_nodes(), _pan(3, torch.float32, 81, (480, 832))
    clip *= 1 - torch.linspace(0, 1, len(clip)).view(-1, 1, 1, 1) * torch.tensor([0, 0.05, 0.12])

    def through_nodes(shrink: bool) -> object:
        found = nodes.MCTFixClipDrift(nodes.MCTDownsample(clip)[0] if shrink else clip)
        return nodes.MCTCurveSlice(clip, found["result"][0])

    works: dict[str, Callable[[], object]] = {
        "Memory copy": partial(peers.copy, clip),
        "Fix Clip Drift alone": partial(nodes.MCTFixClipDrift, clip),
        "Fix Clip Drift and Curve Slice": partial(through_nodes, False),
        "The same after Downsample": partial(through_nodes, True),
        "The same in Python": lambda: mct_nodes.slice_curves(clip, fix_clip_drift(clip).curves),
        **{name: partial(method, clip, clip[:1]) for name, method in peers.transfer_color().items()},
    }
    grid("81 frames of 832 x 480", {"ms": side_by_side(works)}, ["ms"])


def video(seconds: float = 60, size: tuple[int, int] = SIZES["1080p"], only: Sequence[str] = ()) -> None:
    """Files of a grainy pan with a cut every two seconds. `mct` runs in this process, so its start is not counted."""
    nodes, look = load_nodes(), photo(256, 256, "courtyard")
    header(f"{seconds:g} s of {size[1]} x {size[0]} at {RATE} fps", "ms a frame", "Times the first row", "MB")
    with tempfile.TemporaryDirectory() as folder:
        source, warm_up, out = (Path(folder, f"{name}.mp4") for name in ("source", "warm-up", "out"))
        _write_pan(source, round(seconds * RATE), size)
        _write_pan(warm_up, 4, (64, 64))

        def command(model: str) -> Callable[[Path], object]:
            def run(path: Path) -> None:
                if cli.main([model, str(path), "-o", str(out), "--overwrite"]):
                    raise RuntimeError(f"mct {model} failed.")

            return run

        def node(name: str, *inputs: object, **more: object) -> Callable[[Path], object]:
            def run(path: Path) -> None:
                made = getattr(nodes, name)(path, *inputs, **more)
                (made["result"] if isinstance(made, dict) else made)[0].unlink()

            return run

        works: dict[str, Callable[[Path], object]] = {
            "Decoding and encoding alone": partial(_transcode, out=out),
            "`mct fix-clip`": command("fix-clip"),
            "`mct retouch`": command("retouch"),
            "Fix Video Drift": node("MCTFixVideoDrift"),
            "`fix_video_drift`": partial(mct_nodes.fix_video_drift, output=out, overwrite=True),
            "Curve Slice Video": node("MCTSliceVideo", mct_nodes.global_look(mct_nodes.load("dehaze").predict(look))),
            "Grade Video, retouch": node("MCTGradeVideo", "retouch-lite.safetensors"),
            "`grade_video`, retouch": partial(
                mct_nodes.grade_video, output=out, model=mct_nodes.load("retouch"), overwrite=True
            ),
            "Grade Video, style": node(
                "MCTGradeVideo", "style-lite.safetensors", style=nodes.MCTStyleReference(look)[0]
            ),
        }
        first = None
        for name, work in works.items():
            if not only or any(word in name for word in only):
                with contextlib.redirect_stdout(None):
                    work(warm_up)
                    cost = once(partial(work, source))
                first = first or cost.milliseconds
                row(name, cost.milliseconds / round(seconds * RATE), f"{cost.milliseconds / first:.2f}", cost.megabytes)


def _transcode(path: Path, out: Path) -> None:
    """With the encoder's settings that we use, and without leaving YUV."""
    with av.open(path) as source, av.open(out, "w") as output:
        given = source.streams.video[0].codec_context
        stream = _h264_stream(output, given.height, given.width)
        given.thread_type = "AUTO"
        for frame in source.decode(video=0):
            frame.pict_type = av.video.frame.PictureType.NONE
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def _h264_stream(output: Any, height: int, width: int) -> Any:
    stream = output.add_stream("libx264", rate=RATE, options=dict(ENCODER_OPTIONS["libx264"]))
    context = stream.codec_context
    context.height, context.width, context.thread_type = height, width, "AUTO"
    return stream


def _write_pan(path: Path, frames: int, size: tuple[int, int]) -> None:
    """One shot is encoded, and its packets are repeated."""
    shot, (height, width) = min(frames, 2 * RATE), size
    step = max(1, width // 200)
    scene = photo(height, width + step * shot, "pines")[0]
    with av.open(path, "w") as output:
        stream, packets = _h264_stream(output, height, width), []
        for index in range(shot):
            pixels = scene[:, step * index : step * index + width] * (1 - 0.1 * index / shot)
            grainy = from_float((pixels + 0.005 * torch.randn(height, width, 1)).clamp(0, 1), torch.uint8)
            packets += stream.encode(av.VideoFrame.from_ndarray(grainy.numpy(), "rgb24"))
        packets += stream.encode(None)
        for index, packet in zip(range(frames), itertools.cycle(packets)):
            copy, shift = av.Packet(bytes(packet)), round(index // shot * shot / RATE / packet.time_base)
            copy.pts, copy.dts, copy.time_base = packet.pts + shift, packet.dts + shift, packet.time_base
            copy.stream, copy.is_keyframe = stream, packet.is_keyframe
            output.mux(copy)


def _plain(clip: Tensor) -> None:
    look, mask = clip[:1], clip[:1, ..., 0].contiguous()
    works: dict[str, Callable[[Tensor], object]] = {
        "Memory copy": peers.copy,
        "OpenColorIO, one fixed LUT": peers.opencolorio_lut(),
        "Dehaze graph, nodes": graph,
        "Dehaze graph, Python": mct_nodes.load("dehaze"),
        "Dehaze graph, `separate`": partial(graph, frames="separate"),
        "Dehaze graph, with a mask": partial(graph, mask=mask),
        "Style graph": partial(graph, model="style-lite", reference=look),
        "Style graph, `separate`": partial(graph, model="style-lite", reference=look, frames="separate"),
    }
    _report(clip, works)
    some = clip[:FITTED_FRAMES]
    cost = once(partial(load_nodes().MCTFitCurves, some, mct_nodes.downsample(some, 1024, keep_shape=True) ** 1.4))
    row(f"Fit Curves, on {FITTED_FRAMES} frames", cost.milliseconds / FITTED_FRAMES, "")


def _report(clip: Tensor, works: Mapping[str, Callable[[Tensor], object]]) -> None:
    for name, work in works.items():
        work(clip[:2])
        milliseconds, megabytes = min(once(partial(work, clip)) for _ in range(2))
        beyond = max(0, round(megabytes - clip.nbytes / 1e6)) if isinstance(megabytes, int) else megabytes
        row(name, milliseconds / len(clip), beyond)


def _pan(channels: int, dtype: torch.dtype, frames: int = FRAMES, size: tuple[int, int] = SIZES["1080p"]) -> Tensor:
    height, width = size
    scene = F.pad(photo(height, width + STEP * frames, "pines"), (0, channels - 3), value=1).to(dtype)
    clip = allocate((frames, height, width, channels), dtype, CPU)
    for frame in range(frames):
        clip[frame] = scene[0, :, STEP * frame : STEP * frame + width]
    return clip


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The video table, at other lengths and sizes.")
    parser.add_argument("--seconds", type=float, nargs="+", default=[60, 600])
    parser.add_argument("--size", type=int, nargs=2, default=SIZES["1080p"], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--only", nargs="+", default=(), metavar="WORD", help="the rows whose names hold one of these")
    arguments = parser.parse_args()
    with torch.inference_mode():
        for length in arguments.seconds:
            video(length, tuple(arguments.size), arguments.only)
