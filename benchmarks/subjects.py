"""The pictures and the nodes that are timed."""

import functools
import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from mct_nodes.io.images import read_photo, write_photo
from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import from_float

ROOT = Path(__file__).resolve().parents[1]
SIZES = {"512 px": (512, 512), "1080p": (1080, 1920), "4K": (2160, 3840), "8K": (4320, 7680), "100 MP": (8736, 11648)}
MEGAPIXEL = 752, 1328


def photo(height: int, width: int, name: str = "hazy") -> Tensor:
    """A sample, with grain so that neighbouring pixels differ as a camera's do."""
    image = resize(read_photo(ROOT / f"docs/samples/{name}.jpg").pixels, height, width)
    return image.add_(torch.randn(height, width, 1), alpha=0.01).clamp_(0, 1)


def edited(image: Tensor) -> Tensor:
    """As by a diffusion model: at a megapixel, regraded, shifted, and with a new object."""
    edit = resize(image[:, image.shape[1] // 100 :, image.shape[2] // 100 :], *MEGAPIXEL) ** 1.4
    edit[:, 400:600, 200:400] = photo(200, 200, "portrait")
    return edit


def save(path: Path, image: Tensor) -> Path:
    write_photo(path, from_float(image, torch.uint8))
    return path


@functools.cache
def load_nodes() -> SimpleNamespace:
    """Each node's function, under its id, and the `host` that they use."""
    spec: Any = importlib.util.spec_from_file_location("pack", ROOT / "__init__.py")
    pack = sys.modules["pack"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(pack)
    return SimpleNamespace(
        host=pack.mct_nodes.host.host, **{name: node().run for name, node in pack.NODE_CLASS_MAPPINGS.items()}
    )


def graph(
    image: Tensor,
    model: str = "dehaze-lite",
    reference: Tensor | None = None,
    frames: str = "auto",
    **slicing: Any,
) -> object:
    """Downsample, MCT Backbone and Curve Slice, after Style Reference if there is a reference."""
    nodes = load_nodes()
    style = None if reference is None else nodes.MCTStyleReference(reference)[0]
    (small,) = nodes.MCTDownsample(image)  # kept to the end, as ComfyUI keeps it
    found = nodes.MCTBackbone(small, f"{model}.safetensors", frames, style)
    return nodes.MCTCurveSlice(image, *(found["result"] if isinstance(found, dict) else found), **slicing)
