"""A long clip through the nodes and through Python. It needs 17 GB of memory."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import mct_nodes
from mct_nodes.utils.tensors import CPU, allocate

from . import peers
from .measuring import header, once, row
from .subjects import SIZES, graph, load_nodes, photo

FRAMES, FITTED_FRAMES, STEP = 300, 30, 2


def a_long_pan() -> None:
    header(f"{FRAMES} frames of 1080p", "ms a frame", "MB beyond input and output")
    _plain(_pan(3, torch.float32))
    for name, channels in (("float16", 3), ("float16 with alpha", 4)):
        _report(_pan(channels, torch.float16), {f"Dehaze graph, {name}": graph})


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


def _pan(channels: int, dtype: torch.dtype) -> Tensor:
    height, width = SIZES["1080p"]
    scene = F.pad(photo(height, width + STEP * FRAMES, "pines"), (0, channels - 3), value=1).to(dtype)
    clip = allocate((FRAMES, height, width, channels), dtype, CPU)
    for frame in range(FRAMES):
        clip[frame] = scene[0, :, STEP * frame : STEP * frame + width]
    return clip
