"""Every node and network on a stand-in for a GPU, so that a tensor left on the CPU, or a new wait, fails anywhere."""

import functools
import importlib
import pkgutil
import re

import pytest
import torch
from stand_in_device import DEVICE, stand_in_device
from support import LEVEL, sample

import mct_nodes
from mct_nodes import Curves, downsample, nodes, slice_curves, style_reference
from mct_nodes.backbones import BACKBONES, STYLE_BACKBONES
from mct_nodes.host import host
from mct_nodes.ops.linalg import solve_positive_definite

TOPICS = [importlib.import_module(f"{nodes.__name__}.{each.name}") for each in pkgutil.iter_modules(nodes.__path__)]
NODES = {node.__name__: node for topic in TOPICS for node in getattr(topic, "NODES", ())}
SOLVERS = re.compile("linalg_(?!vector_norm)|cholesky|triangular_solve")
TENSOR_TYPES = {"IMAGE", "MASK", "MCT_CURVES", "MCT_STYLE"}


def takes_tensors(node):
    inputs = node.INPUT_TYPES()
    required = inputs["required"].values()
    makeable = all(str(kind) in TENSOR_TYPES or "default" in options for kind, options in required)
    return makeable and any(str(kind) in TENSOR_TYPES for kind, _ in required)


def pictures(frames):
    return sample("courtyard", 96) * torch.linspace(1, 0.9, frames).view(-1, 1, 1, 1)


def inputs_for(node, frames, device, optional):
    image = pictures(frames)
    mask = torch.zeros(1, 24, 32)
    mask[:, 4:16, 6:20] = 1
    images = (image**gamma for gamma in (1, 1.2, 0.9, 1.1))
    makers = {
        "IMAGE": lambda: next(images).to(device),
        "MASK": lambda: mask.to(device),
        "MCT_CURVES": lambda: mct_nodes.load("dehaze").predict(image).to(device),
        "MCT_STYLE": lambda: style_reference(sample("wren", 96).to(device)),
    }
    schema = node.INPUT_TYPES()
    given = {}
    for name, (kind, options) in (schema["required"] | (schema.get("optional", {}) if optional else {})).items():
        if str(kind) in makers:
            given[name] = makers[kind]()
        elif "default" in options:
            given[name] = options["default"]
    return given | ({"model": "style-lite.safetensors"} if "model" in given and "style" in given else {})


def values_of(output):
    """Curves are compared by what they do to the picture."""
    found = []
    for value in output.get("result", ()) if isinstance(output, dict) else output:
        if hasattr(value, "knots"):
            found.append(slice_curves(pictures(1), value.to(torch.device("cpu"))))
        elif hasattr(value, "references"):
            found += [reference.pictures.cpu() for reference in value.references]
        elif torch.is_tensor(value):
            found.append(value.cpu())
    return found


@pytest.mark.parametrize(("frames", "optional"), [(1, False), (3, True)], ids=["still", "clip with every input"])
@pytest.mark.parametrize("name", [name for name, node in NODES.items() if takes_tensors(node)])
@torch.no_grad()
def test_a_node_gives_the_same_on_a_device(monkeypatch, tmp_path, name, frames, optional):
    def run(device):
        node = NODES[name]
        return values_of(getattr(node(), node.FUNCTION)(**inputs_for(node, frames, device, optional)))

    monkeypatch.setattr(host, "folders", lambda: {"output": tmp_path})
    expected = run(torch.device("cpu"))
    with stand_in_device() as traffic:
        monkeypatch.setattr(host, "compute_device", lambda: DEVICE)
        monkeypatch.setattr(host, "model", functools.cache(lambda name: mct_nodes.load(name).to(DEVICE)))
        # ComfyUI keeps pictures in main memory by default, and on the card with --gpu-only.
        for device in (DEVICE, torch.device("cpu"))[: 1 + (name == "MCTBackbone")]:
            for found, wanted in zip(run(device), expected, strict=True):
                assert found.shape == wanted.shape and (found - wanted).abs().mean() < LEVEL / 4
    assert not [name for name in traffic.launches if SOLVERS.search(name)], "these need cuSOLVER on a card"


def test_the_stand_in_refuses_mixed_devices_and_counts_traffic():
    with stand_in_device() as traffic:
        there = torch.arange(4.0).to(DEVICE)
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(4)
        assert (there[[1, 3]] + there.new_tensor([1, 1])).sum().item() == 6
    assert (len(traffic.uploads), len(traffic.waits)) == (3, 1)


@pytest.mark.parametrize("channels", [3, 4])
def test_the_portable_downsample_takes_a_few_launches(channels):
    image = torch.rand(1, 540, 960, channels)
    with stand_in_device() as traffic:
        there = image.to(DEVICE)
        traffic.clear()
        small = downsample(there)
        assert not traffic.uploads and not traffic.waits and len(traffic.launches) <= (7 if channels == 3 else 14)
        torch.testing.assert_close(small.cpu(), downsample(image))


@pytest.mark.parametrize("options", [{}, {"strength": 0.5, "invert_mask": True}, {"part": "colour"}], ids=str)
@pytest.mark.parametrize("tanh", [False, True])
def test_the_slice_neither_waits_nor_copies_from_the_host(options, tanh):
    image, mask, curves = (
        torch.rand(3, 40, 60, 3),
        torch.rand(2, 9, 90),
        Curves(torch.rand(2, 3, 4, 3, 5, 3) / 3, tanh=tanh),
    )
    with stand_in_device() as traffic:
        there = {"image": image.to(DEVICE), "curves": curves.to(DEVICE), "mask": mask.to(DEVICE)}
        traffic.clear()
        graded = slice_curves(**there, **options)
        assert not traffic.uploads and not traffic.waits
        torch.testing.assert_close(graded.cpu(), slice_curves(image, curves, mask=mask, **options))


@pytest.mark.parametrize(
    "kind", [kind for kind in (*BACKBONES.values(), *STYLE_BACKBONES.values()) if kind.capturable], ids=str
)
@torch.no_grad()
def test_a_capturable_network_neither_waits_nor_copies_from_the_host(kind):
    with stand_in_device() as traffic:
        network = kind().eval().to(DEVICE)
        styled = kind in STYLE_BACKBONES.values()
        inputs = torch.rand(1 + styled, 1, network.size, network.size, 3 + styled).to(DEVICE)
        network(*inputs)
        traffic.clear()
        network(*inputs)
    assert not traffic.uploads and not traffic.waits


@pytest.mark.parametrize("task", ["dehaze", "style"])
@torch.no_grad()
def test_bars_and_transparency_are_handled_on_a_device(task):
    image = torch.nn.functional.pad(sample("hazy", 128), (0, 1), value=1)
    image[:, 20:40, 30:70, 3] = 0
    image = torch.nn.functional.pad(image, (0, 0, 0, 0, 15, 15))
    image[:, :15, :, 3] = image[:, -15:, :, 3] = 1

    def graded(device):
        model = mct_nodes.load(task).to(device)
        return model(image.to(device), style=style_reference(image.to(device) ** 2) if model.takes_style else None)

    expected = graded("cpu")
    with stand_in_device():
        torch.testing.assert_close(graded(DEVICE).cpu(), expected, atol=LEVEL / 2, rtol=0)


@pytest.mark.parametrize("unknowns", [1, 5, 17, 40])
def test_solves_on_a_device_use_no_solver_library_there(unknowns):
    factor, targets = torch.randn(2, 3, unknowns, 90), torch.randn(2, 3, unknowns, 4)
    matrix = (factor @ factor.mT).requires_grad_()
    expected = torch.linalg.solve(matrix, targets)
    with stand_in_device() as traffic:
        found = solve_positive_definite(matrix.to(DEVICE), targets.to(DEVICE)).cpu()
        gradient = torch.autograd.grad(found.square().sum(), matrix)
    assert not [name for name in traffic.launches if SOLVERS.search(name)]
    torch.testing.assert_close((found, gradient), (expected, torch.autograd.grad(expected.square().sum(), matrix)))
