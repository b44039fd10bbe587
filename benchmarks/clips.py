"""A long clip through the nodes. It needs 16 GB of memory, and Linux to measure that."""

import time
from functools import partial
from types import SimpleNamespace

import torch

from mct_nodes.tensors import CPU, allocate

from .measuring import added_megabytes, header, row
from .subjects import SIZES, graph, photo

FRAMES, STEP = 300, 2


def a_long_pan(nodes: SimpleNamespace) -> None:
    height, width = SIZES["1080p"]
    scene, clip = (
        photo(height, width + STEP * FRAMES, "pines"),
        allocate((FRAMES, height, width, 3), torch.float32, CPU),
    )
    for frame in range(FRAMES):
        clip[frame] = scene[0, :, STEP * frame : STEP * frame + width]
    header(f"{FRAMES} frames of 1080p", "ms a frame", "MB beyond input and output")
    for name, reference in (("Dehaze", None), ("Style", clip[:1])):
        for frames in ("auto", "separate"):
            start = time.perf_counter()
            megabytes = added_megabytes(partial(graph, nodes, clip, reference, frames=frames)) - clip.nbytes / 1e6
            row(f"{name}, `{frames}`", 1000 * (time.perf_counter() - start) / FRAMES, round(megabytes))
