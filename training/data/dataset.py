"""Splits a set of examples for training and validation, and takes random crops of them."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only
from tqdm import tqdm

from mct_nodes import InputError
from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import channels_first, channels_last, to_float

from .cache import CHUNK, Pictures
from .discovery import Examples

READ_AHEAD = 2000  # examples checked before training starts. Later ones are checked as they are drawn.
VALIDATION_SHARE = 0.1
MAX_VALIDATION = 256
MIN_CROP = 0.5  # of a side

Tree = TypeVar("Tree")


class Sample(NamedTuple):
    """Examples as a DataLoader's worker hands them over. They are cropped on the training device."""

    pictures: Tensor  # uint8 [examples, 1 or 2 sides, side, side, 3]
    windows: Tensor  # [examples, 5], as `crop` takes them

    def cropped(self, size: int) -> Tensor:
        """float32 [examples, sides, size, size, 3]."""
        count, sides = self.pictures.shape[:2]
        planes = channels_first(to_float(self.pictures.flatten(0, 1)))
        crops = crop(planes, self.windows.repeat_interleave(sides, 0), size)
        return channels_last(crops).view(count, sides, size, size, 3)


@dataclass(frozen=True)
class Data:
    pictures: Pictures
    training: Tensor  # indices
    validation: Tensor
    fingerprint: str

    @property
    def paired(self) -> bool:
        return self.pictures.examples.paired

    def sample(self, count: int, generator: torch.Generator) -> Sample:
        """Random training examples with random windows."""
        indices = self.training[torch.randint(len(self.training), (count,), generator=generator)]
        return Sample(self.pictures[indices], random_windows(count, generator))

    def draw(self, count: int, size: int, generator: torch.Generator) -> Tensor:
        """Random crops of random training photos, on the CPU: [count, size, size, 3]."""
        return self.sample(count, generator).cropped(size)[:, 0]

    def whole(self, indices: Tensor, size: int) -> Tensor:
        """Uncropped, on the CPU: [examples, sides, size, size, 3]."""
        return resize(self.pictures[indices].flatten(0, 1), size, size).view(len(indices), -1, size, size, 3)


def to_device(tree: Tree, device: torch.device) -> Tree:
    """Moves every tensor in nested tuples, lists and dictionaries."""
    moved: Tree = tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), tree)
    return moved


def random_windows(count: int, generator: torch.Generator) -> Tensor:
    windows = torch.rand(count, 5, generator=generator)
    windows[:, :2] = 1 - (1 - MIN_CROP) * windows[:, :2] ** 2
    return windows


def crop(planes: Tensor, windows: Tensor, size: int | None = None) -> Tensor:
    """Bilinear crops of [examples, channels, height, width], as squares of `size` or else at the same size.

    A window is five values from 0 to 1: its height, its width, how far down and across it lies, and a mirror if the
    last is below 0.5.
    """
    tall, wide, down, across, mirror = windows.T
    zero = torch.zeros_like(tall)
    wide_or_mirrored = torch.where(mirror < 0.5, -wide, wide)
    rows = [wide_or_mirrored, zero, (1 - wide) * (2 * across - 1), zero, tall, (1 - tall) * (2 * down - 1)]
    shape = [*planes.shape[:2], *((size, size) if size else planes.shape[2:])]
    places = F.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), shape, align_corners=False)
    return F.grid_sample(planes, places, padding_mode="border", align_corners=False)


def load_data(examples: Examples, size: int, scratch: Path) -> Data:
    """Names each picture that cannot be used, and goes on without it."""
    pictures = Pictures(examples, round(size / MIN_CROP), scratch)
    digest, checked = hashlib.sha256(), 0
    ahead = torch.arange(min(len(examples), READ_AHEAD))
    for indices in tqdm(ahead.split(4 * CHUNK), "Reading", leave=False, disable=None):
        found, readable = pictures.read(indices)
        digest.update(found[readable, :, ::8, ::8].numpy().tobytes())
        checked += int(readable.sum())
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
