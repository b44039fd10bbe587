"""Reads each training picture once, keeps a small copy on disk, and draws augmented batches from those."""

import hashlib
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from mct_nodes import InputError
from mct_nodes.downsampling import resize
from mct_nodes.files import read_photo
from mct_nodes.tensors import from_float

from .layouts import Example, find_examples

VALIDATION_SHARE = 0.1
MAX_VALIDATION = 256
MAX_SHAPE_MISMATCH = 0.05


@dataclass(frozen=True)
class Data:
    pictures: Tensor  # uint8 [examples, 1 or 2 sides, height, width, 3], mapped from disk
    training: Tensor  # indices
    validation: Tensor
    fingerprint: str

    @property
    def paired(self) -> bool:
        return self.pictures.shape[1] == 2

    def crops(self, indices: Tensor, size: int, generator: torch.Generator) -> Tensor:
        """A random crop of each example, mirrored at random: [examples, sides, size, size, 3]."""
        draws = torch.rand(len(indices), 5, generator=generator).double()
        draws[:, :2] = 1 - 0.5 * draws[:, :2] ** 2
        return self.cut(indices, draws, size)

    def cut(self, indices: Tensor, windows: Tensor, size: int) -> Tensor:
        """A window is five shares: its height and width, how far down and across it lies, and (below 0.5) a mirror."""
        stored = self.pictures.shape[2]
        crops = []
        for index, (tall, wide, down, across, mirror) in zip(indices.tolist(), windows.tolist(), strict=True):
            height, width = round(stored * tall), round(stored * wide)
            top, left = round((stored - height) * down), round((stored - width) * across)
            crop = resize(self.pictures[index, :, top : top + height, left : left + width], size, size)
            crops.append(crop.flip(2) if mirror < 0.5 else crop)
        return torch.stack(crops)


def load_data(folder: Path, size: int, scratch: Path) -> Data:
    """Names each picture that cannot be used, and goes on without it."""
    examples, problems = find_examples(folder)
    # The run's own contact sheets are no training data, even if they lie among it.
    sheets = scratch.resolve()
    examples = [example for example in examples if example[0].parent.resolve() != sheets]
    for problem in problems:
        tqdm.write(f"Skipped: {problem}")
    stored = 2 * size  # room to crop
    scenes, digest = [], hashlib.sha256()
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=scratch) as file:
        for example in tqdm(examples, "Reading", unit="picture", leave=False, disable=None):
            try:
                small = _read_small(example, stored).numpy().tobytes()
            except InputError as problem:
                tqdm.write(f"Skipped: {problem}")
                continue
            file.write(small)
            digest.update(small)
            scenes.append(example[-1])
        if len(set(scenes)) < 2:
            raise InputError(f"{folder} needs at least two usable pictures or pairs: one to learn, one to validate.")
        file.flush()
        pictures = np.memmap(file, np.uint8, "r+", shape=(len(scenes), len(examples[0]), stored, stored, 3))
    held_out = _held_out(scenes)
    indices = torch.arange(len(scenes))
    return Data(torch.from_numpy(pictures), indices[~held_out], indices[held_out], digest.hexdigest()[:16])


def _read_small(example: Example, size: int) -> Tensor:
    sides = [read_photo(path).pixels[..., :3] for path in example]
    shapes = [math.log(side.shape[1] / side.shape[2]) for side in sides]
    if max(shapes) - min(shapes) > MAX_SHAPE_MISMATCH:
        raise InputError(f"{example[0]} and {example[1]} differ in shape. Crop and rotate them alike.")
    return from_float(torch.cat([resize(side, size, size) for side in sides]), torch.uint8)


def _held_out(scenes: list[Path]) -> Tensor:
    """Inputs that share a target stay on one side of the split."""
    distinct = sorted(set(scenes))
    count = min(math.ceil(len(distinct) * VALIDATION_SHARE), MAX_VALIDATION)
    order = torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0))
    chosen = {distinct[index] for index in order[:count].tolist()}
    return torch.tensor([scene in chosen for scene in scenes])
