"""What only a real card can show. `python -m benchmarks.gpu` runs these, and then the GPU timings."""

import contextlib
import copy
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import LAYOUTS, LEVEL, sample

import mct_nodes
from mct_nodes import Curves, downsample, slice_curves, style_reference
from mct_nodes.ops import cuda_graphs, resize, slicing
from mct_nodes.ops.linalg import solve_positive_definite
from mct_nodes.utils.tensors import from_float, to_float

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")]


@pytest.fixture(params=["triton", "portable"])
def kernels(request, monkeypatch, caplog):
    for package in (resize, slicing):
        if request.param == "portable":
            monkeypatch.delitem(package.FAST_KERNELS, "cuda")
    yield
    assert not [record for record in caplog.get_records("call") if ".cuda" in record.message]


@pytest.fixture
def recordings(monkeypatch):
    made, record = [], cuda_graphs.record

    def spy(*arguments):
        recording = record(*arguments)
        made.append(recording.inputs[0].shape)
        return recording

    monkeypatch.setattr(cuda_graphs, "record", spy)
    return made


@contextlib.contextmanager
def no_waits():
    """Also refuses copies from ordinary main memory, which wait too."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def random_curves(frames=1):
    return Curves(torch.rand(frames, 17, 17, 3, 17, 3) / 3)


def knots(model, name="hazy"):
    return model.predict(sample(name).cuda()).knots


def eager_knots(model, name="hazy"):
    return model.network(resize.resize(sample(name).cuda(), model.network.size, model.network.size)).knots


@pytest.mark.parametrize(
    ("dtype", "channels", "layout", "tolerance"),
    [
        (torch.float32, 3, "crop", 1e-4),
        (torch.float16, 3, "turned", 1e-3),
        (torch.bfloat16, 3, "planes", 1e-2),
        (torch.uint8, 4, "crop", 1.01 * LEVEL),
        (torch.uint16, 3, "crop", 1e-4),
    ],
)
def test_downsample_and_slice_match_the_cpu_and_never_wait(kernels, dtype, channels, layout, tolerance):
    image, curves, mask = from_float(torch.rand(2, 301, 2203, channels), dtype), random_curves(2), torch.rand(40, 50)
    expected = [downsample(image.float() if dtype == torch.bfloat16 else image), slice_curves(image, curves, 1.3, mask)]
    image, curves, mask = LAYOUTS[layout](image).cuda(), curves.to(torch.device("cuda")), mask.cuda()
    for guard in (contextlib.nullcontext, no_waits):
        with guard():
            found = [downsample(image), slice_curves(image, curves, 1.3, mask)]
    torch.testing.assert_close(found[0].cpu(), expected[0], atol=1e-5, rtol=0)
    torch.testing.assert_close(to_float(found[1].cpu()), to_float(expected[1]), atol=tolerance, rtol=0)


def test_curves_with_nan_leave_the_picture_as_it_is(kernels):
    image = torch.rand(1, 40, 50, 3, device="cuda")
    assert torch.equal(slice_curves(image, Curves(torch.full((1, 2, 2, 3, 4, 3), math.nan, device="cuda"))), image)


def test_a_frame_of_more_than_two_billion_samples_is_indexed_right():
    if torch.cuda.mem_get_info()[0] < 6e9:
        pytest.skip("the card has less than 6 GB free")
    image = torch.zeros(1, 24000, 24000, 4, dtype=torch.uint8, device="cuda")
    image[:, -200:] = 255
    assert downsample(image)[0, -1].eq(1).all()
    inverted = Curves(1 / 3 - Curves.identity().knots.cuda())
    assert slice_curves(image, inverted)[0, [0, -1], -1].tolist() == [[255, 255, 255, 0], [0, 0, 0, 255]]


@pytest.mark.parametrize("task", ["dehaze", "style"])
def test_the_whole_graph_matches_the_cpu(task):
    image, reference, model = sample("hazy", 640), sample("wren"), mct_nodes.load(task)
    expected = model(image, style=style_reference(reference) if model.takes_style else None)
    model.to("cuda")
    for _ in range(3):  # as usual, recorded, and replayed
        found = model(image.cuda(), style=style_reference(reference.cuda()) if model.takes_style else None)
        assert (found.cpu() - expected).abs().max() < LEVEL


def test_a_replay_follows_its_input_and_leaves_earlier_results_alone(recordings):
    model, names = mct_nodes.load("dehaze").to("cuda"), ["hazy", "wren", "pines", "hazy"]
    found = [knots(model, name) for name in names]
    assert len(recordings) == 1
    torch.testing.assert_close(found, [eager_knots(model, name) for name in names], atol=1e-3, rtol=0)


def test_weights_that_move_or_change_are_followed(recordings):
    model, other = mct_nodes.load("dehaze").to("cuda"), mct_nodes.load("retouch").to("cuda")
    expected = [knots(model) for _ in range(3)][-1]
    stale = [weight.data for weight in model.network.parameters()]
    model.to("cpu").to("cuda")
    for weight in stale:
        weight.fill_(math.nan)
    torch.testing.assert_close([knots(model) for _ in range(3)], [expected] * 3, atol=1e-3, rtol=0)
    model.network.load_state_dict(other.network.state_dict())
    torch.testing.assert_close(knots(model), eager_knots(other), atol=1e-3, rtol=0)
    assert len(recordings) == 2


def test_graphs_serve_every_grad_mode_thread_and_copy(recordings):
    models = [mct_nodes.load("dehaze").to("cuda") for _ in range(2)]
    expected = eager_knots(models[0])
    modes = [torch.inference_mode, torch.enable_grad]
    for model, order in zip(models, (modes, modes[::-1]), strict=True):
        for mode in order:
            with mode(), torch.autocast("cuda"):
                found = [knots(model) for _ in range(2)]
            torch.testing.assert_close(found, [expected] * 2, atol=1e-3, rtol=0)
    assert len(recordings) == 2
    copied, names = copy.deepcopy(models[0]), ["hazy", "wren"] * 8
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda name: knots(copied, name), names))
    torch.testing.assert_close(found, [eager_knots(copied, name) for name in names], atol=1e-3, rtol=0)


def test_small_systems_are_solved_without_a_wait():
    factor, targets = torch.randn(4, 17, 40, device="cuda"), torch.randn(4, 17, 3, device="cuda")
    matrix = factor @ factor.mT
    with no_waits():
        found = solve_positive_definite(matrix, targets)
    torch.testing.assert_close(matrix @ found, targets, atol=1e-4, rtol=0)


def test_a_network_that_cannot_be_recorded_still_runs_and_spoils_nothing(caplog):
    model = mct_nodes.load("dehaze").to("cuda")
    expected = eager_knots(model)
    model.network.register_forward_pre_hook(lambda _, inputs: None if inputs[0].sum().item() else inputs)
    torch.testing.assert_close([knots(model) for _ in range(3)], [expected] * 3, atol=1e-3, rtol=0)
    assert ["CUDA graph" in record.message for record in caplog.records] == [True]
    assert torch.randn(1000, device="cuda").std() > 0.5
    torch.cuda.empty_cache()
