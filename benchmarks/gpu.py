"""The graph on a GPU, and whether a picture in main memory should travel there.

`python -m benchmarks.gpu` first runs the tests that need a card.
"""

import statistics
import subprocess
import sys
from functools import partial

import torch
from torch import Tensor

import mct_nodes
from mct_nodes import downsample, slice_curves
from mct_nodes.ops.resize import portable as portable_resize
from mct_nodes.ops.slicing import portable as portable_slice
from mct_nodes.utils.memory import allocate
from mct_nodes.utils.threads import use_threads

from . import peers
from .measuring import Work, finished, header, row, seconds
from .subjects import ROOT, SIZES, graph, load_nodes, photo

DEVICE = torch.device("cuda")
TESTS = ["tests/devices/test_cuda.py", "tests/ops/test_kernels.py", "tests/ops/test_resize.py"]
WARM_UPS = 3  # the second call records the CUDA graph
MIN_RUNS, MAX_RUNS, SECONDS_EACH = 5, 200, 0.05
FEW_THREADS = 4


def where_to_slice() -> None:
    if not torch.cuda.is_available():
        print("\nThere is no CUDA device, so GPU timings are not measured.")
        return
    images = {name: photo(*SIZES[name]) for name in ("512 px", "1080p", "4K", "8K")}
    shared = load_nodes().host.model("dehaze-lite.safetensors").to(DEVICE)  # as with ComfyUI's --gpu-only
    _table(f"On the {torch.cuda.get_device_name()}, ms", {name: _on_card(each) for name, each in images.items()})
    shared.to("cpu")
    del images["8K"]
    every = torch.get_num_threads()
    for threads in sorted({min(FEW_THREADS, every), every}):
        use_threads(threads)
        _table(f"In main memory, {threads} threads, ms", {name: _in_memory(each) for name, each in images.items()})


def _on_card(image: Tensor) -> dict[str, Work]:
    image, dehaze, style = image.to(DEVICE), mct_nodes.load("dehaze").to(DEVICE), mct_nodes.load("style").to(DEVICE)
    small, out = downsample(image), torch.empty_like(image)
    curves = dehaze.predict(small)
    return {
        "Memory copy": partial(peers.copy, image),
        "Dehaze graph": partial(dehaze, image),
        "Dehaze graph, nodes": partial(graph, image),
        "Style graph, with a kept reference": partial(style, image, style=mct_nodes.style_reference(image.sqrt())),
        "Downsample": partial(downsample, image),
        "Predict": partial(dehaze.predict, small),
        "The network without a CUDA graph": partial(dehaze.network, downsample(small, dehaze.network.size)),
        "Slice": partial(slice_curves, image, curves),
        "Downsample without Triton": partial(portable_resize.run, image, None, torch.empty_like(small)),
        "Slice without Triton": partial(portable_slice.run, image, curves, 1, None, out),
        "Published slice": partial(peers.published_slice, image, curves),
    }


def _in_memory(image: Tensor) -> dict[str, Work]:
    here, there = mct_nodes.load("dehaze"), mct_nodes.load("dehaze").to(DEVICE)
    curves = here.predict(image)

    def back(result: Tensor) -> Tensor:
        return allocate(result.shape, result.dtype, image.device).copy_(result)

    return {
        "Dehaze graph, all on the CPU": partial(here, image),
        "Dehaze graph, the network on the card": partial(there, image),
        "Dehaze graph, all on the card and back": lambda: back(there(image.to(DEVICE))),
        "Slice on the CPU": partial(slice_curves, image, curves),
        "Slice on the card and back": lambda: back(slice_curves(image.to(DEVICE), curves)),
    }


def _table(title: str, columns: dict[str, dict[str, Work]]) -> None:
    header(title, *columns)
    for name in next(iter(columns.values())):
        row(name, *(f"{_milliseconds(works[name]):.2f}" for works in columns.values()))


def _milliseconds(work: Work) -> float:
    """The median on the host's clock, from an idle card until it is idle again."""
    work = finished(work, DEVICE)
    for _ in range(WARM_UPS):
        work()
    times: list[float] = []
    while len(times) < MIN_RUNS or (len(times) < MAX_RUNS and sum(times) < SECONDS_EACH):
        times.append(seconds(work))
    return 1000 * statistics.median(times)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device.")
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda or gpu", *TESTS], cwd=ROOT)
    with torch.inference_mode():
        where_to_slice()
    sys.exit(tests.returncode)
