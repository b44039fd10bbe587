"""Curves in safetensors files, so that a grade made on a proxy can be applied later."""

from contextlib import suppress
from pathlib import Path

import torch

from ..curves import Curves
from ..errors import InputError
from ..ops.thumbnail import SIDE
from .container import kind_of, opened, save_tensors

SUFFIX = ".curves.safetensors"
KIND = "curves"
# The shape of one frame, and the dtype, of what describes the picture that curves were made for.
OF_PICTURE = {"thumbnail": ((SIDE, SIDE, 4), torch.uint8), "bars": ((4,), torch.float32)}


def save_curves(path: str | Path, curves: Curves, replace: bool = True) -> None:
    """Global curves are saved without their thumbnail and bars, since they suit any picture."""
    tensors = {name: values for name, values in curves.tensors().items() if curves.is_local or name not in OF_PICTURE}
    save_tensors(Path(path), KIND, tensors, {"tanh": curves.tanh, "fitted_to": curves.fitted_to}, replace)


def is_curves_file(path: Path) -> bool:
    """By its name, or else by its description, so that a renamed file is known too."""
    with suppress(InputError):
        return path.name.endswith(SUFFIX) or kind_of(path) == KIND
    return False


def load_curves(path: str | Path, start: int = 0, count: int | None = None) -> Curves:
    """Reads only `count` frames from frame `start`, counted from 0. The curves of one frame serve for any."""
    if start < 0 or (count is not None and count < 1):
        raise InputError("The first frame must be 0 or more, and the number of frames 1 or more.")
    with opened(Path(path), KIND) as (file, description):
        try:
            frames = file.get_slice("knots").get_shape()[0]
            chosen = (
                slice(0, 1) if frames == 1 else slice(start, frames if count is None else min(frames, start + count))
            )
            if start >= frames > 1:
                raise InputError(f"It holds frames 0 to {frames - 1}, and has no frame {start}.")
            tensors = {name: file.get_slice(name)[chosen].clone() for name in file.keys()}  # noqa: SIM118
            size = description["fitted_to"]
            fitted_to = None if size is None else (max(1, int(size[0])), max(1, int(size[1])))
            picture = {name: tensors[name] for name in OF_PICTURE if name in tensors}
            if any((values.shape[1:], values.dtype) != OF_PICTURE[name] for name, values in picture.items()):
                raise ValueError("the thumbnail or the bars are malformed")
            curves = Curves(tensors["knots"], tensors.get("guide"), bool(description["tanh"]), fitted_to, **picture)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} does not hold the curves that it describes.") from error
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{path} holds NaN or infinite curves. Make them again.")
    return curves
