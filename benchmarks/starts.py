"""What the first call in a new process costs."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .measuring import header, row, seconds
from .subjects import ROOT, SIZES, photo, save

RESTARTS = 5
# ComfyUI has imported these libraries before it comes to a pack.
PROGRAM = """
import importlib.util, sys, time
import numpy, PIL.Image, PIL.ImageDraw, PIL.ImageFont, safetensors.torch, torch
torch.set_grad_enabled(False)
image = torch.nn.functional.interpolate(torch.rand(1, 3, 54, 96), (2160, 3840)).permute(0, 2, 3, 1).contiguous()

def load():
    spec = importlib.util.spec_from_file_location("pack", "__init__.py")
    pack = sys.modules["pack"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(pack)
    return pack

def run(node, *inputs):
    found = pack.NODE_CLASS_MAPPINGS["MCT" + node]().run(*inputs)
    return (found["result"] if isinstance(found, dict) else found)[0]

{before}
start = time.perf_counter()
{timed}
print(time.perf_counter() - start)
"""
LOAD = "pack = load()"
SLICE = 'run("CurveSlice", image, run("Backbone", run("Downsample", image), "{}-lite.safetensors", "auto", {}))'
CASES = {
    "Importing the pack": ("", LOAD),
    "Dehaze graph, nodes": (LOAD, SLICE.format("dehaze", None)),
    "Style graph, nodes": (LOAD, SLICE.format("style", 'run("StyleReference", image)')),
    "Fit Curves and Curve Slice": (LOAD, 'run("CurveSlice", image, run("FitCurves", image, image[:, ::3, ::3]))'),
    "Python, with `import mct_nodes`": ("", 'import mct_nodes; mct_nodes.load("dehaze")(image)'),
}


def first_calls() -> None:
    header("First 4K picture, ms", "The very first time", "After a restart")
    with tempfile.TemporaryDirectory() as folder:
        source = save(Path(folder, "in.jpg"), photo(*SIZES["4K"]))
        command = ["-m", "mct_nodes", "dehaze", str(source), "-o", str(source.with_stem("out")), "--overwrite"]
        for name, (before, timed) in CASES.items():
            program = PROGRAM.format(before=before, timed=timed)
            _report(name, lambda cache: float(_python(["-c", program], cache)))  # noqa: B023
        _report("`mct dehaze`, with Python's own start", lambda cache: seconds(partial(_python, command, cache)))


def _report(name: str, time_with: Callable[[str], float]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (1000 * time_with(cache) for _ in range(1 + RESTARTS))
    row(name, first, statistics.median(later))


def _python(arguments: list[str], cache: str) -> str:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=environment, text=True)
