"""Kernels that are missing, wrong or badly cached."""

import importlib
import platform
import sys

import numpy as np
import pytest
import torch
from support import python

from mct_nodes import Curves, downsample, slice_curves
from mct_nodes.ops import resize, slicing
from mct_nodes.ops._numba import jit
from mct_nodes.ops.backend import FastKernel

GREY = torch.full((1, 4, 4, 3), 0.5)
WORK = {slicing: lambda image: slice_curves(image, Curves.identity()), resize: lambda image: downsample(image, 16)}


@pytest.fixture(params=[slicing, resize], ids=["slice", "downsample"])
def fresh(request, monkeypatch):
    """The work, its numba module and its portable one, with the kernel not yet checked."""
    package, name = request.param, f".{request.param.__name__.rpartition('.')[2]}.cpu"
    monkeypatch.setitem(package.FAST_KERNELS, "cpu", FastKernel(name, package.check_against_portable))
    return WORK[package], importlib.import_module(name, "mct_nodes.ops"), package.portable


@pytest.mark.parametrize("fault", ["missing", "crashing", "wrong"])
def test_a_failing_kernel_is_replaced_and_one_warning_says_how_to_get_it_back(fresh, monkeypatch, caplog, fault):
    work, kernel, _ = fresh
    if fault == "missing":
        monkeypatch.setitem(sys.modules, kernel.__name__, None)
    else:
        monkeypatch.setattr(kernel, "run", lambda *job: 1 / 0 if fault == "crashing" else None)
    for image in (GREY, GREY, GREY.half()):
        assert work(image).float().sub(0.5).abs().max() < 1e-6
    (record,) = caplog.records
    assert all(words in record.message for words in ("portable", "numpy", "pip install --upgrade numba", "restart"))


def test_one_odd_input_does_not_retire_a_kernel(fresh, monkeypatch, caplog):
    work, kernel, portable = fresh
    monkeypatch.setattr(
        kernel, "run", lambda image, *rest, run=kernel.run: 1 / 0 if len(image) == 3 else run(image, *rest)
    )
    for _ in range(2):
        assert work(GREY.repeat(3, 1, 1, 1)).sub(0.5).abs().max() < 1e-6
    monkeypatch.delattr(portable, "run")
    assert work(GREY).sub(0.5).abs().max() < 1e-6
    assert len(caplog.records) == 1


@pytest.mark.parametrize(("sloped", "channels"), [(False, 3), (True, 3), (True, 4)])
def test_the_first_use_check_reaches_each_look_up(monkeypatch, sloped, channels):
    kernel = importlib.import_module("mct_nodes.ops.slicing.cpu")

    def spoiled(source, out, *rest, band=kernel._slice_band):
        band(source, out, *rest)
        slopes = rest[-1][1]
        if bool(len(slopes)) == sloped and out.shape[1] == channels * slicing.CHECKED_WIDTH:
            out[:, kernel.BLOCK_PIXELS * channels :] = 0

    monkeypatch.setattr(kernel, "_slice_band", spoiled)
    with pytest.raises(RuntimeError, match="differs"):
        slicing.check_against_portable(kernel, torch.device("cpu"))


@pytest.mark.parametrize(("suffix", "keep"), [("nbi", 0), ("nbi", 40), ("nbc", 0), ("nbc", 100)])
def test_a_damaged_cache_file_is_written_again(monkeypatch, tmp_path, suffix, keep):
    def started():
        def first(values):
            return values[0]

        kernel = jit.kernel(first)
        assert kernel(np.ones(1)) == 1
        return sum(kernel.stats.cache_hits.values())

    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path))
    started()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:keep])
    assert [started(), started()] == [0, 1]


HALF_ON_A_PLAIN_PROCESSOR = """
import torch
from mct_nodes import Curves, downsample, slice_curves
image = torch.full((1, 4, 40, 3), 0.5, dtype=torch.float16)
print(slice_curves(image, Curves.identity()).float().mean().item(), downsample(image).mean().item())
"""


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="these are settings for x86")
@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_CPU_FEATURES": "+f16c,-avx"}], ids=str)
def test_float16_works_when_numba_compiles_for_a_processor_without_it(setting):
    assert python("-c", HALF_ON_A_PLAIN_PROCESSOR, **setting).stdout.split() == ["0.5", "0.5"]
