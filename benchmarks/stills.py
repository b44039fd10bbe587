"""One picture through the nodes and through Python."""

import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor

import mct_nodes
from mct_nodes import Curves, downsample, slice_curves
from mct_nodes.io.weights import shipped
from mct_nodes.ops.resize import resize
from mct_nodes.ops.slicing import portable
from mct_nodes.utils.memory import allocate
from mct_nodes.utils.tensors import from_float

from . import peers
from .measuring import Work, grid, header, row, side_by_side
from .subjects import MEGAPIXEL, SIZES, edited, graph, load_nodes, photo

COPY, LUT = "Memory copy", "OpenColorIO, one fixed LUT"
SLOW_PEERS_UP_TO = 10_000_000  # pixels. Beyond that they take minutes, and more memory than most machines have.


def by_size() -> None:
    grid("ms", {name: side_by_side(_works(photo(*size))) for name, size in SIZES.items()}, ("4K", "100 MP"))


def _works(image: Tensor) -> dict[str, Work]:
    nodes, dehaze, style = load_nodes(), mct_nodes.load("dehaze"), mct_nodes.load("style")
    look, edit = photo(image.shape[1], image.shape[2], "dull"), edited(image)
    coarse, fine = (Curves(torch.rand(1, cells, cells, 3, 8, 3) / 3) for cells in (32, 256))
    works: dict[str, Work] = {
        COPY: partial(peers.copy, image),
        "Dehaze graph, nodes": partial(graph, image),
        "Dehaze graph, Python": partial(dehaze, image),
        "Style graph, nodes": partial(graph, image, "style-lite", look),
        "Style graph, Python": lambda: style(image, style=mct_nodes.style_reference(look)),
        "Fit Curves, node": partial(nodes.MCTFitCurves, image, edit),
        "Fit Curves, Python": partial(mct_nodes.fit_curves, image, edit),
        "Downsample": partial(downsample, image),
        "Slice, 32 x 32 cells": partial(slice_curves, image, coarse),
        "Slice, 256 x 256 cells": partial(slice_curves, image, fine),
        "Slice without numba, 32 x 32 cells": lambda: portable.run(
            image, coarse, 1, None, allocate(image.shape, image.dtype, image.device)
        ),
        LUT: partial(peers.opencolorio_lut(), image),
    }
    if image[..., 0].numel() <= SLOW_PEERS_UP_TO:
        matchers = {"color-matcher": peers.color_matcher, **peers.transfer_color()}
        works["Published slice, 32 x 32 cells"] = partial(peers.published_slice, image, coarse)
        works |= {name: partial(match, image, look) for name, match in matchers.items()}
    return works


def by_model() -> None:
    image, look = photo(*SIZES["4K"], name="pines"), photo(*SIZES["4K"], name="dull")
    works: dict[str, Work] = {COPY: partial(peers.copy, image), LUT: partial(peers.opencolorio_lut(), image)}
    for name in (path.stem for path in shipped().values()):
        works[f"`{name}`"] = partial(graph, image, name, look if name.startswith("style") else None)
    works["`style-lite`, reference of 1 MP"] = partial(graph, image, "style-lite", resize(look, *MEGAPIXEL))
    costs = side_by_side(works)
    header("Whole graph at 4K", "ms", "Memory copies")
    for name, cost in costs.items():
        row(name, cost.milliseconds, cost.milliseconds / costs[COPY].milliseconds)


def by_layout() -> None:
    columns = {name: side_by_side(_layouts(*SIZES[name])) for name in ("512 px", "1080p", "4K", "8K")}
    grid("Dehaze graph, ms", columns, ("4K",))


def _layouts(height: int, width: int) -> dict[str, Work]:
    image = photo(height, width)
    mask = image[..., 0].contiguous()
    rgba = torch.cat([image, mask[..., None]], -1)
    return {
        "float32": partial(graph, image),
        "float16": partial(graph, image.half()),
        "uint8": partial(graph, from_float(image, torch.uint8)),
        "Alpha": partial(graph, rgba),
        "Mask": partial(graph, image, mask=mask),
        "Mask, inverted": partial(graph, image, mask=mask, invert_mask=True),
        "Mask, a quarter as wide": partial(graph, image, mask=mask[:, ::4, ::4].contiguous()),
        "View of planes": partial(graph, image.movedim(-1, 1).contiguous().movedim(1, -1)),
        "View of a crop": partial(graph, photo(height, width + 64)[:, :, :width]),
        "View of the RGB in RGBA": partial(graph, rgba[..., :3]),
        "View, turned by 90°": partial(graph, photo(width, height).rot90(1, (1, 2))),
        "Only the colour": partial(graph, image, part="colour"),
    }


def tools() -> None:
    nodes, image = load_nodes(), photo(*SIZES["4K"], name="pines")
    curves, mask, edit = mct_nodes.load("dehaze").predict(image), image[..., 0].contiguous(), edited(image)
    with tempfile.TemporaryDirectory() as folder, patch.object(nodes.host, "folders", lambda: {"output": Path(folder)}):
        saved = "saved.curves.safetensors"
        mct_nodes.save_curves(Path(folder, saved), curves)
        works: dict[str, Work] = {
            "Style Reference": partial(nodes.MCTStyleReference, image),
            "Style Reference with a mask": partial(nodes.MCTStyleReference, image, mask=mask),
            **{f"Fit Curves, locality {n}": partial(nodes.MCTFitCurves, image, edit, locality=n) for n in (0, 0.7, 1)},
            "Fit Curves with a mask": partial(nodes.MCTFitCurves, image, edit, mask=(mask > 0.2).float()),
            "Preview Curves": partial(nodes.MCTPreviewCurves, curves, image=image),
            "Save LUT": partial(nodes.MCTSaveLUT, image, curves, "lut"),
            "Save Curves": partial(nodes.MCTSaveCurves, curves, "curves"),
            "Load Curves": partial(nodes.MCTLoadCurves, f"{saved} [output]"),
        }
        grid("Other nodes, ms", {"4K": side_by_side(works)}, ("4K",))
