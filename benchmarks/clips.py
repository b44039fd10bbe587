"""A long clip through the nodes. It needs 16 GB of memory, and Linux to measure that."""

import time
from functools import partial
from types import SimpleNamespace

import torch

from mct_nodes.tensors import CPU, allocate

from .measuring import added_megabytes, best_milliseconds, header, row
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
    header(f"{FRAMES} frames of 1080p", "Whole graph, ms a frame", "MCT Backbone alone", "MB beyond input and output")
    for name, reference in (("dehaze", None), ("style", clip[:1])):
        for frames in ("auto", "separate"):
            start = time.perf_counter()
            megabytes = added_megabytes(partial(graph, nodes, clip, reference, frames=frames)) - clip.nbytes / 1e6
            whole = 1000 * (time.perf_counter() - start) / FRAMES
            style = None if reference is None else nodes.MCTStyleReference(reference)[0]
            backbone = partial(nodes.MCTBackbone, *nodes.MCTDownsample(clip), f"{name}-lite.safetensors", frames, style)
            row(f"`{name}-lite`, `{frames}`", whole, best_milliseconds(backbone) / FRAMES, round(megabytes))
