"""Splits a set of examples for training and validation, and draws augmented batches from it."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from mct_nodes import InputError
from mct_nodes.ops.resize import resize

from .cache import CHUNK, Pictures
from .discovery import Examples

READ_AHEAD = 2000  # examples checked before training starts. Later ones are checked as they are drawn.
VALIDATION_SHARE = 0.1
MAX_VALIDATION = 256


@dataclass(frozen=True)
class Data:
    pictures: Pictures
    training: Tensor  # indices
    validation: Tensor
    fingerprint: str

    @property
    def paired(self) -> bool:
        return self.pictures.examples.paired

    def draw(self, count: int, size: int, generator: torch.Generator) -> Tensor:
        """Random crops of random training photos: [count, size, size, 3]."""
        indices = self.training[torch.randint(len(self.training), (count,), generator=generator)]
        return self.cut(indices, random_windows(count, generator), size)[:, 0]

    def whole(self, indices: Tensor, size: int) -> Tensor:
        """[examples, sides, size, size, 3]."""
        return resize(self.pictures[indices].flatten(0, 1), size, size).view(len(indices), -1, size, size, 3)

    def cut(self, indices: Tensor, windows: Tensor, size: int) -> Tensor:
        """A window is five shares: its height and width, how far down and across it lies, and (below 0.5) a mirror."""
        stored = self.pictures.shape[1]
        crops = []
        for sides, (tall, wide, down, across, mirror) in zip(self.pictures[indices], windows.tolist(), strict=True):
            height, width = round(stored * tall), round(stored * wide)
            top, left = round((stored - height) * down), round((stored - width) * across)
            crop = resize(sides[:, top : top + height, left : left + width], size, size)
            crops.append(crop.flip(2) if mirror < 0.5 else crop)
        return torch.stack(crops)


def random_windows(count: int, generator: torch.Generator) -> Tensor:
    windows = torch.rand(count, 5, generator=generator).double()
    windows[:, :2] = 1 - 0.5 * windows[:, :2] ** 2
    return windows


def cut_maps(maps: Tensor, windows: Tensor) -> Tensor:
    """What `Data.cut` takes of pictures, taken of coarse maps of them: [examples, channels, rows, columns]."""
    tall, wide, down, across, mirror = windows.float().T
    none = torch.zeros_like(tall)
    rows = [wide * (mirror - 0.5).sign(), none, (1 - wide) * (2 * across - 1), none, tall, (1 - tall) * (2 * down - 1)]
    places = F.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(maps.shape), align_corners=False)
    return F.grid_sample(maps, places, padding_mode="border", align_corners=False)


def load_data(examples: Examples, size: int, scratch: Path) -> Data:
    """Names each picture that cannot be used, and goes on without it."""
    pictures = Pictures(examples, 2 * size, scratch)  # room to crop
    digest, checked = hashlib.sha256(), 0
    ahead = range(min(len(examples), READ_AHEAD))
    for first in tqdm(ahead[::CHUNK], "Reading", leave=False, disable=None):
        for small in pictures.read(list(ahead[first : first + CHUNK])):
            if small is not None:
                digest.update(small.numpy().data)
                checked += 1
    pictures.forget_bad()
    digest.update(examples.names[checked:].tobytes())
    held_out = _held_out(examples.names[:, -1]) if checked else torch.ones(0, dtype=torch.bool)
    if held_out[:checked].all():
        raise InputError(
            f"{examples.folder} needs at least two usable pictures or pairs: one to learn, one to validate."
        )
    training, validation = (side.nonzero()[:, 0] for side in (~held_out, held_out))
    pictures.stand_ins = training[training < checked].tolist()
    return Data(pictures, training, validation, digest.hexdigest()[:16])


def _held_out(scenes: np.ndarray) -> Tensor:
    """Inputs that share a target stay on one side of the split."""
    distinct, scene_of = np.unique(scenes, return_inverse=True)
    count = min(math.ceil(len(distinct) * VALIDATION_SHARE), MAX_VALIDATION)
    order = torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0))
    return torch.isin(torch.from_numpy(scene_of), order[:count])
