"""Fit Curves and Fix Edit Drift, beside ComfyUI's Transfer Color and an older release.

Set COMFYUI_DIR to a ComfyUI that this Python can import, and MCT_BASELINE to a checkout of the older release.
"""

import importlib.util
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import mct_nodes
from mct_nodes.fitting import align_edit, fix_edit_drift, paste_edit

from . import peers
from .measuring import Work, grid, header, once, row, side_by_side
from .subjects import MEGAPIXEL, SIZES, edited, load_nodes, photo

CLIP_FRAMES = 30


def tables() -> None:
    stills()
    clip()


def stills() -> None:
    """The edit always has one megapixel, and is shifted and partly redrawn."""
    columns = {
        f"{name} original": side_by_side(_works(photo(*size), with_peers=size == MEGAPIXEL))
        for name, size in (("1 MP", MEGAPIXEL), ("4K", SIZES["4K"]))
    }
    grid("ms", columns, with_memory=["4K original"])


def clip() -> None:
    height, width = MEGAPIXEL
    wide = photo(height, width + 4 * CLIP_FRAMES)
    frames = torch.cat([wide[:, :, 4 * index : 4 * index + width] for index in range(CLIP_FRAMES)])
    edits = torch.cat([edited(frame[None]) for frame in frames])
    header(f"A pan of {CLIP_FRAMES} frames at 1 MP", "ms a frame")
    for name, fit in _fitters().items():
        fit(frames[:2], edits[:2])
        row(name, once(partial(fit, frames, edits)).milliseconds / CLIP_FRAMES)


def _works(original: Tensor, with_peers: bool) -> dict[str, Work]:
    nodes, relit = load_nodes(), edited(original)
    drifted = relit ** (1 / 1.3)  # `edited` raises to 1.4
    mask = torch.zeros(1, *MEGAPIXEL)
    mask[:, 380:620, 180:420] = 1
    pasted = paste_edit(original, original * 0.95, mask)

    def through_nodes(image: Tensor, mask: Tensor | None = None) -> object:
        return nodes.MCTCurveSlice(image, nodes.MCTFixEditDrift(image, original, mask)["result"][0])

    def restored() -> Tensor:
        fix = fix_edit_drift(drifted, original)
        return paste_edit(original, align_edit(mct_nodes.slice_curves(drifted, fix.curves), original), fix.changed)

    rivals = peers.transfer_color() if with_peers else {}
    return {
        "Fix Edit Drift and Curve Slice, nodes": partial(through_nodes, drifted),
        "The same in Python": lambda: mct_nodes.slice_curves(drifted, fix_edit_drift(drifted, original).curves),
        "The same, then aligned and pasted on the original": restored,
        "With a mask, on a decoded inpaint, nodes": partial(through_nodes, drifted, mask),
        "With a mask, on a pasted inpaint of the original's size, nodes": partial(through_nodes, pasted, mask),
        **{name: partial(run, drifted, original) for name, run in rivals.items()},
        **{name: partial(fit, original, relit) for name, fit in _fitters().items()},
        "Fit Curves, Python": partial(mct_nodes.fit_curves, original, relit),
    }


def _fitters() -> dict[str, Callable[[Tensor, Tensor], object]]:
    fitters = {"Fit Curves, node": load_nodes().MCTFitCurves}
    if folder := os.environ.get("MCT_BASELINE"):
        if "baseline" not in sys.modules:
            spec: Any = importlib.util.spec_from_file_location("baseline", Path(folder, "__init__.py"))
            sys.modules["baseline"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["baseline"])
        fitters["Fit Curves, node of the older release"] = (
            sys.modules["baseline"].NODE_CLASS_MAPPINGS["MCTFitCurves"]().run
        )
    return fitters
