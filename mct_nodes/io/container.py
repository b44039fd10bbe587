"""Keeps tensors in safetensors files that describe themselves."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from ..errors import InputError
from .atomic import written_whole

FORMAT_VERSION = 1
METADATA_KEY = "mct"


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any], replace: bool = True
) -> None:
    """Without `replace`, a file at `path` stays, and OutputExistsError is raised."""
    metadata = {METADATA_KEY: json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **description})}
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with written_whole(path, replace) as partial:
        partial.write_bytes(safetensors.torch.save(packed, metadata))


@contextmanager
def opened(path: Path, kind: str | None) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The safetensors file, which must be of that kind if one is given, and its description."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file, _checked_description(path, kind, file.metadata() or {})
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged, cut short or not a safetensors file ({error}).") from error


def kind_of(path: Path) -> str:
    with opened(path, None) as (file, _):
        return str(json.loads(file.metadata()[METADATA_KEY])["kind"])


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with opened(path, kind) as (file, description):
        # Copies, so that the file is not left mapped and can be replaced.
        return {name: file.get_tensor(name).clone() for name in file.keys()}, description  # noqa: SIM118


def _checked_description(path: Path, kind: str | None, metadata: Mapping[str, str]) -> dict[str, Any]:
    try:
        description: dict[str, Any] = json.loads(metadata[METADATA_KEY])
        found, newer = description.pop("kind"), description.pop("format_version") > FORMAT_VERSION
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} was not made by ComfyUI-MCT: it has no MCT description.") from error
    if newer:
        raise InputError(f"{path} is in a newer format than this release reads. Update ComfyUI-MCT.")
    if kind and found != kind:
        raise InputError(f"{path} is an MCT {found} file, where a {kind} file is needed.")
    return description
