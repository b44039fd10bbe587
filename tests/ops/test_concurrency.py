"""Threads, forks, and memory that runs out."""

import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import python, sample

import mct_nodes
from mct_nodes import Curves, slice_curves
from mct_nodes.cli.budget import WeightedSemaphore
from mct_nodes.ops import slicing
from mct_nodes.ops._numba import parallel
from mct_nodes.ops.backend import FastKernel
from mct_nodes.ops.slicing import cpu, portable
from mct_nodes.utils import batching

NO_ROOM = [
    torch.OutOfMemoryError(),
    RuntimeError("MPS backend out of memory"),
    RuntimeError("CUDA error: out of memory"),
]

FIRST_USE_ON_THREADS = """
import logging, torch, mct_nodes
from concurrent.futures import ThreadPoolExecutor
logging.basicConfig()
model, pictures = mct_nodes.load("dehaze"), torch.rand(8, 1, 1100, 1000, 3)
for picture, result in zip(pictures, list(ThreadPoolExecutor(4).map(model, pictures))):
    torch.testing.assert_close(result, model(picture))
"""


def test_several_threads_can_grade_at_once_from_the_first_use():
    assert "portable" not in python("-c", FIRST_USE_ON_THREADS).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="data loaders fork on Linux")
@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
@pytest.mark.parametrize("threads", [1, 2])
def test_a_forked_data_loader_can_slice(threads):
    pictures, curves = list(torch.rand(3, 1, 1100, 1000, 3)), Curves(torch.rand(1, 3, 3, 3, 4, 3) / 3)
    expected = [slice_curves(picture, curves) for picture in pictures]
    loader = torch.utils.data.DataLoader(
        pictures,
        batch_size=None,
        collate_fn=lambda picture: slice_curves(picture, curves).numpy(),
        worker_init_fn=lambda _: torch.set_num_threads(threads),
        num_workers=2,
        timeout=120,
        multiprocessing_context="fork",
    )
    torch.testing.assert_close([torch.from_numpy(result) for result in loader], expected)


PLAIN_FORK = """
import hashlib, os, signal, torch
torch.set_num_threads(2)
image, knots = torch.rand(1, 1100, 1000, 3), torch.rand(1, 3, 3, 3, 4, 3) / 3
image.square()  # torch's threads are running

def work():
    from mct_nodes import Curves, downsample, slice_curves
    results = slice_curves(image, Curves(knots)), downsample(image)
    print(hashlib.md5(b"".join(each.numpy().tobytes() for each in results)).hexdigest(), flush=True)

for _ in ("before the first use", "after it"):
    if os.fork() == 0:
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.wait()[1] == 0
    threads = set(os.listdir("/proc/self/task"))
    work()
    assert threads <= set(os.listdir("/proc/self/task")), "torch's threads were stopped"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_plain_fork_can_slice_and_torchs_threads_keep_running():
    results = python("-c", PLAIN_FORK).stdout.split()
    assert results == results[:1] * 4


@pytest.mark.parametrize("openmp", [True, False])
@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_threads_take_each_task_once_and_pass_errors_on(monkeypatch, openmp, error):
    def worker(tasks):
        for task in tasks:
            time.sleep(0.001)
            if error and task == 5:
                raise error
            done.append(task)

    done = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    if not openmp:
        monkeypatch.setattr(parallel, "_openmp_parallel", lambda _: None)
    with pytest.raises(error) if error else contextlib.nullcontext():
        parallel.run_on_threads(worker, range(200))
    assert len(done) < 199 if error else sorted(done) == list(range(200))


@pytest.mark.parametrize("error", NO_ROOM)
def test_a_clip_is_retried_in_smaller_chunks_and_keeps_its_kernel(monkeypatch, error):
    def cramped(work):
        def run(pictures, *rest):
            if len(pictures) > 2:
                raise error
            return work(pictures, *rest)

        return run

    model, clip = mct_nodes.load("dehaze"), sample("hazy", 64) * torch.linspace(0.8, 1, 7).view(-1, 1, 1, 1)
    expected = model(clip)
    monkeypatch.setattr(model.network, "forward", cramped(model.network.forward))
    monkeypatch.setattr(cpu, "run", cramped(cpu.run))
    monkeypatch.delattr(portable, "run")
    torch.testing.assert_close(model(clip), expected)


def test_a_frame_too_large_for_the_spare_device_stays_where_it_is(monkeypatch):
    def run(image, *rest, work=portable.run):
        if image.is_meta:
            raise torch.OutOfMemoryError
        work(image, *rest)

    monkeypatch.setattr(portable, "run", run)
    monkeypatch.setitem(slicing.FAST_KERNELS, "cpu", FastKernel(".missing"))
    clip = torch.rand(3, 4, 4, 3)
    torch.testing.assert_close(slice_curves(clip, Curves.identity(), fallback_device=torch.device("meta")), clip)


@pytest.mark.parametrize(("error", "tries"), [(torch.OutOfMemoryError(), [4, 2, 1]), (RuntimeError("other"), [4])])
def test_retrying_ends(error, tries):
    def work(chunk):
        lengths.append(chunk.stop - chunk.start)
        raise error

    lengths = []
    with pytest.raises(type(error)):
        batching.in_chunks(work, 4, 1, None)
    assert lengths == tries


def test_an_allowance_is_passed_only_by_one_amount_alone():
    allowance, held = WeightedSemaphore(10), []

    def hold(amount):
        with allowance.taken(amount):
            held.append(amount)
            time.sleep(0.002)
            seen = list(held)
            held.remove(amount)
        return seen

    with ThreadPoolExecutor(6) as pool:
        for seen in pool.map(hold, torch.randint(1, 14, (60,)).tolist()):
            assert len(seen) == 1 or sum(seen) <= 10
