"""Other code in the process may leave a default dtype or autocast switched on."""

import contextlib

import pytest
import torch
from support import sample

import mct_nodes
from mct_nodes import Curves, downsample, slice_curves, style_reference
from mct_nodes.ops import resize, slicing
from mct_nodes.utils.precision import full_precision


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
        assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "float16": lambda: default_dtype(torch.float16),
    "float64": lambda: default_dtype(torch.float64),
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("portable", [False, True])
def test_they_change_no_result(monkeypatch, setting, portable):
    for package in (resize, slicing) if portable else ():
        monkeypatch.delitem(package.FAST_KERNELS, "cpu")
    image = torch.nn.functional.pad(sample("hazy", 96), (0, 0, 0, 0, 12, 12))
    look, mask, knots = sample("wren", 96), torch.rand(20, 200), torch.rand(1, 3, 3, 3, 4, 3) / 3

    def results():
        return [
            downsample(image, 32),
            slice_curves(image, Curves(knots), 1.5, mask, part="colour"),
            mct_nodes.load("dehaze")(image),
            mct_nodes.load("style")(image, style=style_reference(look, mask)),
        ]

    with SETTINGS[setting]():
        found = results()
    torch.testing.assert_close(found, results(), atol=0, rtol=0)


def test_the_default_comes_back_when_the_last_of_overlapping_calls_ends():
    with default_dtype(torch.float16):
        first, second = full_precision(), full_precision()
        first.__enter__()
        with pytest.raises(ZeroDivisionError), second:
            first.__exit__(None, None, None)
            assert torch.get_default_dtype() == torch.float32
            raise ZeroDivisionError
