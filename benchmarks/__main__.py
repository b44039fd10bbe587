"""Prints the tables of docs/performance.md."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import Tensor

import mct_nodes
from mct_nodes import Curves, cli, downsample, slice_curves
from mct_nodes.files import read_photo, write_photo
from mct_nodes.slicing import portable
from mct_nodes.tensors import allocate, from_float
from mct_nodes.weights import shipped

from . import backbones, clips, matching, peers
from .measuring import added_megabytes, best_milliseconds, header, row
from .subjects import SIZES, graph, load_nodes, photo

FOLDER_PHOTOS = 8


def memory(nodes: SimpleNamespace) -> None:
    header("Input", "MB beyond input and output")
    for name, size in {"4K, first run": "4K", "4K": "4K", "8K": "8K"}.items():
        image = torch.rand(1, *SIZES[size], 3)
        row(name, max(0, round(added_megabytes(partial(graph, nodes, image)) - image.nbytes / 1e6)))


def by_size(nodes: SimpleNamespace) -> None:
    images = [photo(*size) for size in SIZES.values()]
    coarse, fine = (Curves(torch.rand(1, cells, cells, 3, 8, 3) / 3) for cells in (32, 256))
    cases: dict[str, Callable[[Tensor], object]] = {
        "Memory copy": peers.copy,
        "Whole graph, nodes": partial(graph, nodes),
        "Whole graph, Python": mct_nodes.load("dehaze"),
        "Downsample": downsample,
        "Slice, 32 x 32 cells": lambda image: slice_curves(image, coarse),
        "Slice, 256 x 256 cells": lambda image: slice_curves(image, fine),
        "Slice without numba, 32 x 32 cells": lambda image: portable.run(
            image, coarse, 1, None, allocate(image.shape, image.dtype, image.device)
        ),
        "Published slice, 32 x 32 cells": lambda image: peers.published_slice(image, coarse),
        "OpenColorIO, one fixed LUT": peers.opencolorio_lut(),
    }
    header("ms", *SIZES)
    for name, work in cases.items():
        row(name, *(best_milliseconds(partial(work, image)) for image in images))


def by_layout() -> None:
    image, model = photo(*SIZES["4K"]), mct_nodes.load("dehaze")
    cases = {
        "float32": partial(model, image),
        "With a mask": partial(model, image, mask=image[..., 0].contiguous()),
        "With alpha": partial(model, torch.cat([image, image[..., :1]], -1)),
        "float16": partial(model, image.half()),
        "uint8": partial(model, from_float(image, torch.uint8)),
        "Planar view": partial(model, image.movedim(-1, 1).contiguous().movedim(1, -1)),
    }
    header("Whole graph at 4K", "ms")
    for name, work in cases.items():
        row(name, best_milliseconds(work))


def by_model(nodes: SimpleNamespace, scratch: Path) -> None:
    image = photo(*SIZES["4K"], name="pines")
    header("At 4K, nodes", "ms")
    for name in shipped():
        if not name.startswith(("dehaze", "style")):
            row(f"Whole graph, `{Path(name).stem}`", best_milliseconds(partial(graph, nodes, image, model=name)))
    curves, path = mct_nodes.load("dehaze").predict(image), scratch / "saved.safetensors"
    cases: dict[str, Callable[[], object]] = {
        "Curve Slice, only the colour": partial(nodes.MCTCurveSlice, image, curves, part="colour"),
        "Preview Curves": partial(nodes.MCTPreviewCurves, curves, image=image),
        "Fitting and writing a LUT": lambda: mct_nodes.write_cube(scratch / "a.cube", mct_nodes.fit_lut(curves, image)),
        "Saving curves": partial(mct_nodes.save_curves, path, curves),
        "Loading curves": partial(mct_nodes.load_curves, path),
    }
    for name, work in cases.items():
        row(name, best_milliseconds(work))


def command_line(folder: Path) -> None:
    header("ms a 4K photo", "`mct` on a folder", "Only reading and writing, one at a time")
    pixels = from_float(photo(*SIZES["4K"]), torch.uint8)
    for suffix in ("jpg", "png"):
        paths = [folder / suffix / f"{index}.{suffix}" for index in range(FOLDER_PHOTOS)]
        for path in paths:
            write_photo(path, pixels)
        command = ["dehaze", str(folder / suffix), "-o", str(folder / "out"), "--overwrite"]
        with redirect_stdout(StringIO()):
            graded = best_milliseconds(partial(cli.main, command)) / FOLDER_PHOTOS
        row(suffix.upper(), graded, best_milliseconds(partial(recode, paths[0])))


def recode(path: Path) -> None:
    write_photo(path, read_photo(path).pixels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only", choices=("dehaze", "matching", "clips", "backbones"), help="the last two run only when named"
    )
    only = parser.parse_args().only
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    with torch.inference_mode(), tempfile.TemporaryDirectory() as scratch:
        loaded = load_nodes()
        if only in (None, "dehaze"):
            if sys.platform == "linux":
                memory(loaded)
            by_size(loaded)
            by_layout()
            by_model(loaded, Path(scratch))
            command_line(Path(scratch))
        if only in (None, "matching"):
            matching.style_and_fit(loaded)
            matching.command_line(Path(scratch))
        if only == "clips":
            clips.a_long_pan(loaded)
        if only == "backbones":
            backbones.base_and_variant()
