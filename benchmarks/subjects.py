"""The pictures and the nodes that are timed."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from mct_nodes.downsampling import resize
from mct_nodes.files import read_photo

ROOT = Path(__file__).resolve().parents[1]
SIZES = {"512 px": (512, 512), "1080p": (1080, 1920), "4K": (2160, 3840), "8K": (4320, 7680)}


def photo(height: int, width: int, name: str = "hazy") -> Tensor:
    """A sample, with grain so that neighbouring pixels differ as a camera's do."""
    image = resize(read_photo(ROOT / f"docs/samples/{name}.jpg").pixels, height, width)
    return image.add_(torch.randn(height, width, 1), alpha=0.01).clamp_(0, 1)


def load_nodes() -> SimpleNamespace:
    """Each node's function, under its id."""
    spec: Any = importlib.util.spec_from_file_location("pack", ROOT / "__init__.py")
    pack = sys.modules["pack"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(pack)
    return SimpleNamespace(**{name: node().run for name, node in pack.NODE_CLASS_MAPPINGS.items()})


def graph(
    nodes: SimpleNamespace,
    image: Tensor,
    reference: Tensor | None = None,
    model: str = "dehaze-lite.safetensors",
    frames: str = "auto",
) -> object:
    """Runs the model, or copies a reference's look."""
    style = None if reference is None else nodes.MCTStyleReference(reference)[0]
    (small,) = nodes.MCTDownsample(image)  # kept to the end, as ComfyUI keeps it
    found = nodes.MCTBackbone(small, "style-lite.safetensors" if style else model, frames, style)
    return nodes.MCTCurveSlice(image, *(found["result"] if isinstance(found, dict) else found))
