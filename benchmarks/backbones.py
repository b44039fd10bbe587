"""Each base model beside its MCT variant as the picture grows: the paper's figure 4. The weights are random."""

import sys
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from mct_nodes import style_reference
from mct_nodes.backbones import BACKBONES, STYLE_BACKBONES, PaperBackbone
from mct_nodes.model import Model

from .measuring import Cost, Work, finished, free_megabytes, header, row, side_by_side
from .subjects import SIZES, photo

GROWING = {"256 px": (256, 256)} | {name: size for name, size in SIZES.items() if name != "100 MP"}
TOO_LARGE = "no room"


def base_and_variant() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    images = [photo(*size).to(device) for size in GROWING.values()]
    header(f"ms on {device.type}", *GROWING)
    for name, kind in (BACKBONES | STYLE_BACKBONES).items():
        if issubclass(kind, PaperBackbone):
            network = kind().eval().to(device)  # type: ignore[call-arg]
            model = Model(name, network, {})
            style = style_reference(images[0]) if model.takes_style else None
            reference = None if style is None else style.references[0].pictures
            row(f"`{name}`, base", *_growing([partial(network.base_model, each, reference) for each in images], images))
            row(f"`{name}`, MCT", *_growing([partial(model, image, style=style) for image in images], images))


def _growing(works: list[Work], images: list[Tensor]) -> Iterator[float | str]:
    """Out of main memory, a process is killed without warning. So each size's need is foretold from the last."""
    megabytes_a_value = 0.0
    for work, image in zip(works, images, strict=True):
        if image.is_cpu and sys.platform != "linux" and image.numel() > 3 * 1080 * 1920:
            yield "not run"
        elif megabytes_a_value and megabytes_a_value * image.numel() > 0.9 * free_megabytes():
            yield TOO_LARGE
        else:
            cost = _timed(work, image.device)
            if cost and image.is_cpu and isinstance(cost.megabytes, int):
                megabytes_a_value = cost.megabytes / image.numel()
            yield cost.milliseconds if cost else TOO_LARGE


def _timed(work: Work, device: torch.device) -> Cost | None:
    try:
        return side_by_side({"": finished(work, device)})[""]
    except torch.OutOfMemoryError:
        return None
