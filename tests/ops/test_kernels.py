"""Each kernel, called directly, against the readable equations."""

import importlib
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import python

from mct_nodes import Curves
from mct_nodes.ops.slicing import check_against_portable, portable, reference
from mct_nodes.utils.tensors import from_float, to_float

TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-3, torch.uint8: 0.51 / 255, torch.uint16: 1e-4}


@pytest.fixture(scope="module", params=["portable", "cpu", "cuda"])
def kernel(request):
    """Without a GPU, the Triton kernel runs in Triton's interpreter."""
    if request.param == "cuda":
        pytest.importorskip("triton")
    return importlib.import_module(f"mct_nodes.ops.slicing.{request.param}")


def device_for(kernel):
    return torch.device("cuda" if kernel.__name__.endswith("cuda") and torch.cuda.is_available() else "cpu")


def run(kernel, image, curves, strength=1.0, mask=None):
    device = device_for(kernel)
    out = torch.empty(image.shape, dtype=image.dtype, device=device)
    kernel.run(image.to(device), curves.to(device), strength, None if mask is None else mask.to(device), out)
    return out.cpu()


def random_curves(frames=1, rows=3, columns=4, knots=5):
    return Curves(torch.rand(frames, rows, columns, 3, knots, 3) / 2 - 0.1)


@st.composite
def jobs(draw):
    torch.manual_seed(draw(st.integers(0, 1000)))
    frames, height = draw(st.integers(1, 2)), draw(st.integers(1, 3))
    width = draw(st.sampled_from([1, 2, 7, 33, 255, 256, 257, 530]))
    image = torch.rand(frames, height, width, draw(st.sampled_from([3, 4]))) * 1.6 - 0.3
    if draw(st.booleans()):
        image = image.movedim(-1, 1).contiguous().movedim(1, -1)
    grid = draw(st.integers(1, 6)), draw(st.sampled_from([1, 2, 17, 64])), draw(st.integers(2, 17))
    guide = torch.randn(frames, 3, 4) / 2 if draw(st.booleans()) else None
    tanh = draw(st.booleans())
    knots = random_curves(frames, *grid).knots
    curves = Curves(knots * 16 - 2.4 if tanh else knots, guide, tanh)
    mask = torch.rand(frames, height, width) if draw(st.booleans()) else None
    return image, curves, draw(st.just(1.0) | st.floats(0, 2, width=16)), mask


@pytest.mark.filterwarnings("ignore:overflow encountered")
@settings(max_examples=30)
@given(job=jobs())
def test_agrees_with_the_equations(kernel, job):
    image, *rest = job
    before = image.clone()
    result = run(kernel, *job)
    expected = reference.apply(image[..., :3].double(), *rest).float()
    expected = torch.where((image[..., 3:] > 0).all(-1, keepdim=True), expected, image[..., :3])
    torch.testing.assert_close(result[..., :3], expected, atol=2e-4, rtol=0)
    assert torch.equal(result[..., 3:], image[..., 3:])
    assert torch.equal(image, before)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_each_sample_type_is_computed_in_float32(kernel, dtype):
    image, curves = from_float(torch.rand(1, 3, 70, 4), dtype), random_curves()
    assert kernel is portable or kernel.accepts(image)
    result, original = to_float(run(kernel, image, curves)), to_float(image)
    expected = reference.apply(original[..., :3], curves, mask=original[..., 3] > 0)
    torch.testing.assert_close(result[..., :3], expected, atol=TOLERANCE[dtype], rtol=0)
    assert torch.equal(result[..., 3], original[..., 3])


@pytest.mark.parametrize("name", ["portable", "cpu"])
@pytest.mark.parametrize("columns", [6, 200])
def test_bands_join_up(name, columns):
    image, curves, mask = torch.rand(2, 700, 801, 3), random_curves(2, 9, columns), torch.rand(2, 700, 801)
    result = run(importlib.import_module(f"mct_nodes.ops.slicing.{name}"), image, curves, 1.5, mask)
    torch.testing.assert_close(result, reference.apply(image, curves, 1.5, mask), atol=1e-4, rtol=0)


def test_identity_changes_nothing_even_in_hdr(kernel):
    image = torch.tensor([-3.0, -0.1, 0, 0.25, 0.7, 1, 1.5, 900, 1]).view(1, 1, 3, 3)
    torch.testing.assert_close(run(kernel, image, Curves.identity(8)), image, atol=1e-6, rtol=0)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_no_strength_or_no_mask_returns_the_same_bits(kernel):
    image = torch.randn(1, 2, 40, 3) * 3
    image[0, 0, :2] = torch.tensor([[-0.0, math.nan, math.inf], [1e-42, 3e30, -math.inf]])
    mask = torch.zeros(1, 2, 40)
    mask[..., 20:] = 1
    bits = image.view(torch.int32)
    assert torch.equal(run(kernel, image, random_curves(), 0.0).view(torch.int32), bits)
    assert torch.equal(run(kernel, image, random_curves(), 1.0, mask).view(torch.int32)[:, :, :20], bits[:, :, :20])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_bad_pixel_spoils_no_other(kernel, bad):
    image, curves = torch.rand(2, 2, 20, 3), random_curves(2)
    expected = run(kernel, image, curves)
    image[0, 1, 7] = bad
    result = run(kernel, image, curves)
    result[0, 1, 7] = expected[0, 1, 7]
    assert torch.equal(result, expected)


def test_mask_values_are_clamped(kernel):
    image, curves = torch.rand(1, 1, 3, 3), random_curves()
    wild, tame = torch.tensor([[[-1, math.nan, 7]]]), torch.tensor([[[0.0, 0, 1]]])
    assert torch.equal(run(kernel, image, curves, 1.0, wild), run(kernel, image, curves, 1.0, tame))


def test_passes_its_first_use_check(kernel):
    assert check_against_portable(kernel, device_for(kernel)) is None


def test_the_equations_on_values_worked_by_hand():
    knots = torch.zeros(1, 1, 2, 3, 3, 3)
    knots[0, 0, 0, 0, :, 1] = torch.tensor([0.0, 0.8, 1.0])  # at the left edge, red feeds green
    knots[0, 0, 1, 2, :, 1] = 0.2  # at the right edge, blue adds a constant to green
    image = torch.tensor([0.25, 0.9, 0.9]).expand(1, 1, 3, 3)
    expected = torch.tensor([[0, 0.4, 0], [0, 0.3, 0], [0, 0.2, 0]])
    torch.testing.assert_close(reference.apply(image, Curves(knots))[0, 0], expected)


COMPILE = """
import importlib, triton
from support import load_pack
from triton.backends.compiler import GPUTarget

def compile(kernel, types, constants):
    types = dict.fromkeys(kernel.arg_names, "i32") | types | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, types, constants)
    print(len(triton.compile(source, GPUTarget("cuda", 86, 32)).asm["cubin"]))

ops = load_pack().library.__name__ + ".ops"
slicing, resize = (importlib.import_module(f"{ops}.{name}.cuda") for name in ("slicing", "resize"))
floats = dict.fromkeys(["grid", "guide", "mask"], "*fp32")
floats |= dict.fromkeys(["strength", "rows_per_pixel", "columns_per_pixel"], "fp32")
windows = dict(CHANNELS=4, VISIBLE_ONLY=True, SPAN=16, BLOCK=8)
plain = dict(CHANNELS=3, TANH=False, BLOCK=256, guide=None, mask=None)
compile(slicing.slice_pixels, floats | dict(image="*fp32", out="*fp32"), plain)
compile(slicing.slice_pixels, floats | dict(image="*u8", out="*u8"), dict(CHANNELS=4, TANH=True, BLOCK=256))
compile(resize.average_windows, dict(image="*u16", weights="*u16", out="*fp32"), windows)
"""


def test_triton_compiles_for_a_real_gpu_under_comfyuis_import_name(tmp_path):
    pytest.importorskip("triton")
    sizes = python("-c", COMPILE, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)).stdout.split()
    assert len(sizes) == 3 and all(int(size) > 1000 for size in sizes)
