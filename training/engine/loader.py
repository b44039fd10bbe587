"""Reads the samples of the next steps in a DataLoader's workers."""

import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from mct_nodes import InputError

from ..data.dataset import to_device

Sampler = Callable[[torch.Generator], Any]


def seeded(*keys: int) -> torch.Generator:
    return torch.Generator().manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


@dataclass(frozen=True)
class Steps(Dataset[Any]):
    """Item n is the sample of step n. It depends only on n and the seed, so a run resumes exactly."""

    sampler: Sampler
    seed: tuple[int, ...]

    def __getitem__(self, step: int) -> Any:
        try:
            return self.sampler(seeded(*self.seed, step))
        except InputError as error:  # raised here, its message would gain the worker's traceback
            return error


def load_samples(steps: Steps, first: int, workers: int, device: torch.device) -> Iterator[Any]:
    """The samples of step `first` and all later ones, on the device."""
    loader = DataLoader(
        steps,
        batch_size=None,
        sampler=range(first, sys.maxsize),
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_ignore_ctrl_c,
        multiprocessing_context="spawn" if workers else None,  # libvips hangs in a forked process
        generator=torch.Generator(),
    )
    for sample in loader:
        if isinstance(sample, InputError):
            raise sample
        yield to_device(sample, device)


def _ignore_ctrl_c(worker: int) -> None:
    """The main process finishes its step and saves, and needs its workers until then."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
