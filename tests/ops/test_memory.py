"""Freed results are reused, and live ones never."""

import weakref

import pytest
import torch

from mct_nodes.utils import memory
from mct_nodes.utils.memory import allocate

CPU, SHAPE = torch.device("cpu"), (1, 700, 700, 3)


def test_a_freed_result_is_reused():
    allocate(SHAPE, torch.float32, CPU).fill_(7)
    assert allocate(SHAPE, torch.float32, CPU).eq(7).all()


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[0, 5].T, lambda x: x.detach().numpy()[0, 1:]])
def test_a_result_is_not_reused_while_any_view_of_it_lives(keep):
    kept = keep(allocate(SHAPE, torch.float32, CPU).fill_(1))
    for _ in range(3):
        allocate(SHAPE, torch.float32, CPU).fill_(2)
    assert (kept == 1).all()


def test_little_is_kept_and_it_goes_when_another_size_is_needed():
    results = [allocate(SHAPE, torch.float32, CPU) for _ in range(5)]
    del results
    spare = [weakref.ref(block) for block in memory._spare]
    assert len(spare) == memory.SPARE_BLOCKS
    allocate((memory.MAX_SPARE_BYTES + 1,), torch.uint8, CPU)
    assert not memory._spare and all(block() is None for block in spare)
