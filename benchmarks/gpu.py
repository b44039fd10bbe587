"""The slice on a GPU, and whether a frame in main memory should travel there."""

from functools import partial

import torch

import mct_nodes
from mct_nodes import slice_curves

from . import peers
from .measuring import Work, finished, grid, side_by_side
from .subjects import SIZES, photo


def where_to_slice() -> None:
    if not torch.cuda.is_available():
        print("\nThere is no CUDA device, so GPU timings are not measured.")
        return
    device = torch.device("cuda")
    columns = {name: side_by_side(_works(SIZES[name], device)) for name in ("1080p", "4K", "8K")}
    grid(f"{torch.cuda.get_device_name()}, ms", columns)


def _works(size: tuple[int, int], device: torch.device) -> dict[str, Work]:
    image = photo(*size)
    curves = mct_nodes.load("dehaze").predict(image)
    there = image.to(device), curves.to(device)
    works: dict[str, Work] = {
        "Memory copy on the GPU": partial(peers.copy, there[0]),
        "Slice on the GPU": partial(slice_curves, *there),
        "Published slice on the GPU": partial(peers.published_slice, *there),
        "From main memory, sliced on the CPU": partial(slice_curves, image, curves),
        "From main memory, sliced on the GPU and back": lambda: slice_curves(image.to(device), curves).cpu(),
    }
    return {name: finished(work, device) for name, work in works.items()}
