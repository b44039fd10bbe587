"""Streams small copies of the training pictures from their files. None stays in memory."""

import math
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from mct_nodes import InputError
from mct_nodes.io.images import read_photo
from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import from_float

from ..engine import distributed
from .discovery import Examples

MAX_SHAPE_MISMATCH = 0.05
RESIDE_BORDER = 10  # which its indoor test targets have, and their hazy versions lack
READERS = min(8, os.cpu_count() or 1)
CHUNK = 32
DISK_SHARE = 0.25
UNREAD, BAD = -1, -2


def read_example(paths: tuple[Path, ...]) -> list[Tensor]:
    """Each side as RGB, [1, height, width, 3]."""
    sides = [read_photo(path).pixels[..., :3] for path in paths]
    if {sides[-1].shape[axis] - sides[0].shape[axis] for axis in (1, 2)} == {2 * RESIDE_BORDER} and (
        sides[-1].shape[1:3] == (480, 640)
    ):
        sides[-1] = sides[-1][:, RESIDE_BORDER:-RESIDE_BORDER, RESIDE_BORDER:-RESIDE_BORDER]
    shapes = [math.log(side.shape[1] / side.shape[2]) for side in sides]
    if max(shapes) - min(shapes) > MAX_SHAPE_MISMATCH:
        raise InputError(f"{paths[0]} and {paths[1]} differ in shape. Crop and rotate them alike.")
    return sides


class Pictures:
    """Each example is decoded when first asked for, and kept in a temporary file while the disk has room."""

    def __init__(self, examples: Examples, side: int, scratch: Path) -> None:
        self.examples, self.shape = examples, (1 + examples.paired, side, side, 3)
        self.stand_ins = [0]  # examples known to be good, which take the place of bad ones
        self._places = np.full(len(examples), UNREAD)
        scratch.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._room = DISK_SHARE * shutil.disk_usage(scratch).free / distributed.size()
        self._readers, self._turn = ThreadPoolExecutor(READERS), threading.Lock()

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """uint8 [examples, 1 or 2 sides, side, side, 3]."""
        wanted = indices.tolist()
        found = zip(wanted, self.read(wanted), strict=True)
        return torch.stack([self._stand_in(index) if small is None else small for index, small in found])

    def chunks(self, indices: Tensor | None = None) -> Iterator[Tensor]:
        """The first side of each example, or of those given, a few at a time."""
        for some in (torch.arange(len(self)) if indices is None else indices).split(CHUNK):
            yield self[some][:, 0]

    def read(self, indices: list[int]) -> list[Tensor | None]:
        """None for an example that cannot be used. It is named once."""
        with self._turn:  # a review reads while the next batch is drawn, and the file has one position
            return self._read(indices)

    def _read(self, indices: list[int]) -> list[Tensor | None]:
        unread = list(dict.fromkeys(index for index in indices if self._places[index] == UNREAD))
        fresh = {}
        for index, small in zip(unread, self._readers.map(self._decode, unread), strict=True):
            if isinstance(small, InputError):
                tqdm.write(f"Skipped: {small}")
                self._places[index] = BAD
            else:
                fresh[index] = small
                if (end := self._file.seek(0, os.SEEK_END)) < self._room:
                    self._file.write(small.numpy().data)
                    self._places[index] = end
        return [fresh[index] if index in fresh else self._kept(index) for index in indices]

    def forget_bad(self) -> None:
        good = self._places != BAD
        self.examples.names, self._places = self.examples.names[good], self._places[good]

    def _stand_in(self, index: int) -> Tensor:
        (small,) = self.read([self.stand_ins[index % len(self.stand_ins)]])
        if small is None:
            raise InputError(f"Pictures in {self.examples.folder} that could be read before no longer can.")
        return small

    def _kept(self, index: int) -> Tensor | None:
        if self._places[index] == BAD:
            return None
        small = torch.empty(self.shape, dtype=torch.uint8)
        self._file.seek(self._places[index])
        self._file.readinto(small.numpy().data)
        return small

    def _decode(self, index: int) -> Tensor | InputError:
        try:
            sides = read_example(self.examples[index])
        except InputError as problem:
            return problem
        return from_float(torch.cat([resize(side, *self.shape[1:3]) for side in sides]), torch.uint8)
