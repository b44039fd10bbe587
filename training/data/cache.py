"""Streams small copies of the training pictures from their files, through a cache on disk."""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from mct_nodes import InputError
from mct_nodes.io.images import read_photo
from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import channels_first, channels_last, from_float

from .. import distributed
from .discovery import Examples

MAX_SHAPE_MISMATCH = 0.05  # between the logarithms of two aspect ratios
RESIDE_BORDER = 10  # pixels that its indoor test targets have, and their hazy versions lack
MAX_DECODING_THREADS = 8
CHUNK = 32
DISK_SHARE = 0.25  # of the free space, at most
UNREAD, CACHED, BAD = range(3)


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


def resample(image: Tensor, side: int) -> Tensor:
    """A float32 square: area averages along a side that shrinks, bicubic along one that grows."""
    small = resize(image, min(side, image.shape[1]), min(side, image.shape[2]))
    if small.shape[1:3] == (side, side):
        return small
    return channels_last(F.interpolate(channels_first(small), side, mode="bicubic")).clamp(0, 1)


class Pictures:
    """Decodes each example when it is first needed. Copies in a DataLoader's workers share one cache file."""

    def __init__(self, examples: Examples, side: int, scratch: Path) -> None:
        self.examples, self.shape = examples, (1 + examples.paired, side, side, 3)
        self.stand_ins = [0]  # readable examples, which take the place of broken ones
        self._slots = torch.arange(len(examples))  # each example's place in the file
        self._states = torch.full((len(examples),), UNREAD, dtype=torch.uint8)
        scratch.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(".cache", "pictures-", scratch)
        os.close(handle)
        self._path = Path(name)
        weakref.finalize(self, self._path.unlink, missing_ok=True)
        self._room = DISK_SHARE * shutil.disk_usage(scratch).free / distributed.size()

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """uint8 [examples, 1 or 2 sides, side, side, 3]."""
        found, readable = self.read(indices)
        if not readable.all():
            stand_ins = torch.tensor(self.stand_ins)[indices[~readable] % len(self.stand_ins)]
            found[~readable], readable = self.read(stand_ins)
            if not readable.all():
                raise InputError(f"Pictures in {self.examples.folder} that could be read before no longer can.")
        return found

    def chunks(self, indices: Tensor | None = None) -> Iterator[Tensor]:
        """The first side of each example, or of those given, a few at a time."""
        for some in (torch.arange(len(self)) if indices is None else indices).split(CHUNK):
            yield self[some][:, 0]

    def read(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """The examples, and which of them are readable. A broken one is named once."""
        found = torch.empty((len(indices), *self.shape), dtype=torch.uint8)
        offsets = (self._slots[indices] * math.prod(self.shape)).tolist()
        rows = list(zip(indices.tolist(), self._states[indices].tolist(), offsets, found.numpy(), strict=True))
        decoded = self._decode_all({index for index, state, *_ in rows if state == UNREAD})
        with self._path.open("r+b") as file:
            for index, state, offset, out in rows:
                file.seek(offset)
                if state == CACHED:
                    file.readinto(out.data)
                elif index in decoded:
                    out[:] = decoded[index].numpy()
                    if offset < self._room:
                        file.write(out.data)
                        file.flush()  # before another process can see the new state
                        self._states[index] = CACHED
        return found, self._states[indices] != BAD

    def forget_bad(self) -> None:
        good = self._states != BAD
        self.examples.names = self.examples.names[good.numpy()]
        self._slots, self._states = self._slots[good], self._states[good]

    def _decode_all(self, indices: set[int]) -> dict[int, Tensor]:
        ordered, decoded = sorted(indices), {}
        with ThreadPoolExecutor(min(MAX_DECODING_THREADS, torch.get_num_threads())) as pool:
            for index, result in zip(ordered, pool.map(self._decode, ordered), strict=True):
                if isinstance(result, Tensor):
                    decoded[index] = result
                elif self._states[index] != BAD:
                    self._states[index] = BAD
                    tqdm.write(f"Skipped: {result}")
        return decoded

    def _decode(self, index: int) -> Tensor | InputError:
        try:
            sides = read_example(self.examples[index])
        except InputError as problem:
            return problem
        return from_float(torch.cat([resample(side, self.shape[1]) for side in sides]), torch.uint8)
