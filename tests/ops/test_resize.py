import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import LAYOUTS

from mct_nodes import InputError, downsample
from mct_nodes.ops.resize import cpu, portable
from mct_nodes.utils.tensors import from_float, to_float

sides = st.sampled_from([1, 2, 5, 16, 37, 300, 1000])


@pytest.mark.parametrize("kernel", [portable, cpu])
@given(
    size=st.tuples(sides, sides),
    small=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    channels=st.sampled_from([3, 4]),
    dtype=st.sampled_from([torch.float32, torch.float16, torch.uint8, torch.uint16]),
    layout=st.sampled_from([torch.clone, *LAYOUTS.values()]),
    weighted=st.booleans(),
)
def test_kernels_agree_with_torchs_area_resize(kernel, size, small, channels, dtype, layout, weighted):
    image = layout(from_float(torch.rand(2, *size, channels), dtype))
    weights, out = torch.rand(2, *size) if weighted else None, torch.empty(2, *small, channels)
    kernel.run(image, weights, out)
    values = to_float(image).double()
    if weighted:
        values[..., :3] *= weights[..., None]
    expected = F.interpolate(values.movedim(-1, 1), small, mode="area").movedim(1, -1)
    torch.testing.assert_close(out, expected.float(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("kernel", [portable, cpu])
def test_values_are_clamped_before_they_are_averaged(kernel):
    image = torch.tensor([math.nan, math.inf, -5, 50]).view(1, 2, 2, 1).expand(1, 2, 2, 3)
    out = torch.empty(1, 1, 1, 3)
    kernel.run(image, None, out)
    assert out.flatten().tolist() == [0.5] * 3


@pytest.mark.parametrize("name", ["triton", "pooling"])
@pytest.mark.parametrize(
    ("shape", "small", "dtype", "layout", "weighted"),
    [
        ((2, 9, 300, 3), (2, 11), torch.float32, "crop", False),
        ((1, 5, 70, 4), (3, 37), torch.uint8, "planes", True),
        ((1, 2, 3, 1), (5, 40), torch.float16, "one more channel", False),
        ((2, 7, 130, 3), (1, 9), torch.uint16, "planes", True),
    ],
)
def test_gpu_kernels_agree_with_the_portable_one(monkeypatch, name, shape, small, dtype, layout, weighted):
    """Without a GPU, they run on the CPU: the Triton one in Triton's interpreter."""
    image = from_float(torch.rand(shape), dtype)
    image, visible_only = image * (torch.rand(shape) > 0.3) if shape[3] == 4 else image, shape[3] == 4
    expected = torch.empty(len(image), *small, shape[3])
    portable.run(image, image[..., -1] if weighted else None, expected, visible_only)
    kernel = pytest.importorskip("mct_nodes.ops.resize.cuda") if name == "triton" else portable
    monkeypatch.setattr(portable, "WITHOUT_POOLING", ())
    monkeypatch.setattr(portable, "GPU_BAND_VALUES", 1000)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    image, found = LAYOUTS[layout](image.to(device)), torch.full_like(expected, math.nan, device=device)
    kernel.run(image, image[..., -1] if weighted else None, found, visible_only)
    torch.testing.assert_close(found.cpu(), expected)


@pytest.mark.parametrize("kernel", [portable, cpu])
@pytest.mark.parametrize("weighted", [False, True])
def test_only_visible_pixels_are_averaged(kernel, weighted):
    pixels = [[0.2, 0.2, 0.2, 1], [0.6, 0.6, 0.6, 0.2], [math.nan, 1, 1, 0], [1, 1, 1, 0], [1, 1, 1, 0], [1, 1, 1, -1]]
    out = torch.empty(1, 1, 2, 4)
    kernel.run(torch.tensor([[pixels]]), torch.full((1, 1, 6), 0.5) if weighted else None, out, True)
    torch.testing.assert_close(out[0, 0], torch.tensor([[0.2 if weighted else 0.4] * 3 + [0.4], [0] * 4]))


@given(size=st.tuples(sides, sides), small=st.tuples(st.integers(1, 40), st.integers(1, 40)), hidden=st.floats(0, 1))
def test_kernels_agree_on_what_is_visible(size, small, hidden):
    image, (found, expected) = torch.rand(2, *size, 4), torch.empty(2, 2, *small, 4)
    image[..., 3] *= image[..., 3] > hidden
    cpu.run(image, None, found, True)
    portable.run(image, None, expected, True)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)


def test_numba_does_the_work_on_the_cpu(monkeypatch):
    downsample(torch.ones(1, 4, 4, 3))  # its check at first use needs the portable kernel
    monkeypatch.delattr(portable, "run")
    assert torch.equal(downsample(torch.ones(2, 300, 500, 1)), torch.ones(2, 256, 256, 3))


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [((1080, 1920), 1024, (768, 1360)), ((300, 200), 256, (320, 208)), ((1, 9000), 64, (16, 256))],
)
def test_keeping_the_shape_keeps_the_area(shape, size, expected):
    assert downsample(torch.zeros(1, *shape, 3), size, keep_shape=True).shape[1:3] == expected


def test_a_size_past_the_limit_is_refused():
    with pytest.raises(InputError, match="from 16 to 4096"):
        downsample(torch.zeros(1, 4, 4, 3), 100_000)
