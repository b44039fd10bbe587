"""Style and fitting, beside ComfyUI's Transfer Color."""

from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import Tensor

import mct_nodes
from mct_nodes import cli
from mct_nodes.downsampling import resize
from mct_nodes.files import write_photo
from mct_nodes.tensors import from_float

from . import peers
from .measuring import best_milliseconds, header, row
from .subjects import SIZES, graph, photo

MEGAPIXEL = 752, 1328


def edited(image: Tensor) -> Tensor:
    """As by a diffusion model: at a megapixel, regraded, shifted, and with a new object."""
    edit = resize(image[:, image.shape[1] // 100 :, image.shape[2] // 100 :], *MEGAPIXEL) ** 1.4
    edit[:, 400:600, 200:400] = photo(200, 200, "portrait")
    return edit


def style_and_fit(nodes: SimpleNamespace) -> None:
    model, look = mct_nodes.load("style"), photo(*SIZES["4K"], "dull")
    small_look = resize(look, *MEGAPIXEL)
    columns = {name: (photo(*SIZES[name]), resize(look, *SIZES[name])) for name in ("512 px", "1080p", "4K")}
    columns["4K, 1 MP reference"] = columns["4K"][0], small_look
    cases: dict[str, Callable[[Tensor, Tensor], object]] = {
        "Style graph, nodes": partial(graph, nodes),
        "Style graph, Python": lambda image, reference: model(image, style=mct_nodes.style_reference(reference)),
        **{f"Transfer Color, `{method}`": work for method, work in peers.transfer_color().items()},
    }
    header("ms", *columns)
    for name, work in cases.items():
        row(name, *(best_milliseconds(partial(work, *pictures)) for pictures in columns.values()))

    image = columns["4K"][0]
    source, target = resize(image, *MEGAPIXEL), edited(image)
    fits = {
        "Regraded only": partial(nodes.MCTFitCurves, source, source**1.4),
        "Also shifted and partly redrawn": partial(nodes.MCTFitCurves, source, target),
        "The same, Python": partial(mct_nodes.fit_curves, source, target),
        "The same, with a 4K source": partial(nodes.MCTFitCurves, image, target),
    }
    header("Fit Curves at one megapixel, ms", "locality 0", "0.7", "1")
    for name, fit in fits.items():
        row(name, *(best_milliseconds(partial(fit, locality=locality)) for locality in (0, 0.7, 1)))


def command_line(folder: Path) -> None:
    image = photo(*SIZES["4K"])
    for name, pixels in (("photo", image), ("edit", edited(image))):
        write_photo(folder / f"{name}.jpg", from_float(pixels, torch.uint8))
    header("One 4K JPEG", "ms")
    for model, option in (("style", "--reference"), ("fit", "--target")):
        command = [model, folder / "photo.jpg", option, folder / "edit.jpg", "-o", folder / "out.jpg", "--overwrite"]
        with redirect_stdout(StringIO()):
            milliseconds = best_milliseconds(partial(cli.main, list(map(str, command))))
        row(f"`mct {model}`", milliseconds)
