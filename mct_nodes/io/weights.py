"""Weights files: where the shipped ones are, and how to read and write one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..backbones import Backbone, backbones_for
from ..errors import InputError
from ..utils.precision import full_precision
from .container import load_tensors, save_tensors

SUFFIX = ".safetensors"
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package. In a checkout it lies beside it.
PRETRAINED = _PACKAGE / "pretrained" if (_PACKAGE / "pretrained").is_dir() else _PACKAGE.parent / "pretrained"


def shipped() -> dict[str, Path]:
    return {path.name: path for path in sorted(PRETRAINED.glob(f"*{SUFFIX}"))}


def find_weights(name: str | Path) -> Path:
    """The file for a task, the name of a shipped model, or a path."""
    files = shipped()
    for candidate in (f"{name}-lite{SUFFIX}", f"{name}{SUFFIX}"):
        if candidate in files:
            return files[candidate]
    if Path(name).is_file():
        return Path(name)
    if str(name) in files:
        return files[str(name)]
    choices = ", ".join(path.stem.removesuffix("-lite") for path in files.values())
    raise InputError(f"There is no model {str(name)!r}. Give a weights file or one of: {choices}.")


def save_weights(
    path: Path,
    network: Backbone,
    description: Mapping[str, Any],
    dtype: torch.dtype = torch.float16,
    *,
    replace: bool = True,
) -> None:
    backbone = next(name for name, kind in backbones_for(description.get("task")).items() if type(network) is kind)
    tensors = {
        name: tensor.to(dtype) if tensor.is_floating_point() else tensor
        for name, tensor in network.state_dict().items()
    }
    save_tensors(
        path, "weights", tensors, {"backbone": backbone, "settings": network.settings, **description}, replace=replace
    )


@full_precision()
def load_weights(path: Path) -> tuple[Backbone, dict[str, Any]]:
    """The network, in float32, and the file's description of itself."""
    tensors, description = load_tensors(path, "weights")
    backbone, known = str(description.get("backbone")), backbones_for(description.get("task"))
    if backbone not in known:
        raise InputError(f"{path} needs the backbone {backbone!r}, which this release lacks. Update ComfyUI-MCT.")
    try:
        with torch.random.fork_rng(devices=[]):  # building a network must not move the caller's seed
            network = known[backbone](**description["settings"])
        network.load_state_dict(tensors)
    except InputError as error:
        raise InputError(f"{path} has impossible settings. {error}") from error
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the {backbone} network that it describes.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds NaN or infinite weights. Train it again.")
    return network.eval().requires_grad_(False), description
