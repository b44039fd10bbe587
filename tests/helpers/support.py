"""What several test files share."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "docs" / "samples"
TASKS = ("dehaze", "retouch")  # those that need no reference
LEVEL = 1 / 255
# The same values, as other nodes leave them in memory.
LAYOUTS = {
    "planes": lambda image: image.movedim(-1, 1).contiguous().movedim(1, -1),
    "crop": lambda image: F.pad(image, (0, 0, 2, 5, 1, 1))[:, 1:-1, 2:-5],
    "one more channel": lambda image: F.pad(image, (0, 1))[..., :-1],
    "every other pixel": lambda image: image.repeat_interleave(2, 2)[:, :, ::2],
    "turned": lambda image: image.transpose(1, 2).contiguous().transpose(1, 2),
}


class Pack:
    """The pack as ComfyUI imports it: under a name made from its path."""

    def __init__(self, module):
        self.module = module
        self.library = module.mct_nodes

    def call(self, node, **given):
        """Everything the node returns, with defaults for the required widgets that are not given."""
        kind = self.module.NODE_CLASS_MAPPINGS[node]
        for name, (_, options) in kind.INPUT_TYPES()["required"].items():
            if "default" in options:
                given.setdefault(name, options["default"])
        with torch.inference_mode():
            return getattr(kind(), kind.FUNCTION)(**given)

    def predict(self, image, task="dehaze", **options):
        (small,) = self.call("MCTDownsample", image=image)
        out = self.call("MCTBackbone", image=small, model=f"{task}-lite.safetensors", **options)
        return (out["result"] if isinstance(out, dict) else out)[0]

    def graph(self, image, task="dehaze", **options):
        return self.call("MCTCurveSlice", image=image, curves=self.predict(image, task, **options))[0]


def load_pack(root=ROOT):
    name = str(root).replace(".", "_x_")
    spec = importlib.util.spec_from_file_location(name, root / "__init__.py")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return Pack(module)


def read(path):
    """Through Pillow, as ComfyUI's Load Image does."""
    with Image.open(path) as image:
        return torch.from_numpy(np.array(image.convert("RGB")))[None] / 255


def sample(name, longest=256):
    with Image.open(SAMPLES / f"{name}.jpg") as image:
        image.thumbnail((longest, longest))
        return torch.from_numpy(np.array(image))[None] / 255


def smooth_sky(sun):
    down, across = torch.meshgrid(torch.linspace(0, 1, 400), torch.linspace(0, 1, 600), indexing="ij")
    sky = torch.lerp(torch.tensor([0.35, 0.52, 0.8]), torch.tensor([0.74, 0.8, 0.88]), down[..., None])
    glow = (-((down - 0.4) ** 2 + (1.5 * (across - 0.6)) ** 2) / 0.006).exp()
    return torch.lerp(sky, torch.ones(3), sun * glow[..., None])[None]


def coordinates(image):
    """Down and across from 0 to 1, each [height, width, 1]."""
    sides = (torch.linspace(0, 1, side) for side in image.shape[1:3])
    return tuple(axis[..., None] for axis in torch.meshgrid(*sides, indexing="ij"))


def as_pillow(image):
    return Image.fromarray((image[0] * 255).round().byte().numpy())


def psnr(first, second):
    return -10 * (first - second).square().mean().log10().item()


def python(*arguments, cwd=ROOT, **environment):
    """Runs a fresh interpreter, which must succeed."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests" / "helpers"), **environment}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
