"""When a graph is recorded, replayed and dropped. Like a real graph, the stand-in keeps the weights' addresses."""

import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from mct_nodes import Curves
from mct_nodes.ops import cuda_graphs
from mct_nodes.ops.cuda_graphs import GraphedNetwork, Recording


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(2.0), requires_grad=False)

    def forward(self, image):
        return Curves((self.gain * image.mean()).expand(1, 1, 1, 3, 2, 3).clone())


@pytest.fixture
def recorded(monkeypatch):
    def record(network, inputs):
        shapes.append(inputs[0].shape[1])
        fixed, gain = inputs[0].clone(), network.gain.data
        curves = network(fixed)
        return Recording(SimpleNamespace(replay=lambda: curves.knots.copy_(gain * fixed.mean())), (fixed,), curves)

    shapes = []
    monkeypatch.setattr(cuda_graphs, "record", record)
    monkeypatch.setattr(cuda_graphs, "can_capture", lambda _: True)
    monkeypatch.setattr(cuda_graphs, "stream_of", lambda _: 0)
    return shapes


def levels(graphed, *values, side=4):
    results = [graphed(torch.full((1, side, side, 3), value)) for value in map(float, values)]
    return [curves.knots.mean().item() for curves in results]


def test_the_second_call_of_a_shape_is_recorded_and_results_stay_their_own(recorded):
    graphed = GraphedNetwork(Gain().eval(), True)
    assert levels(graphed, 1) == [2] and recorded == []
    assert levels(graphed, 2, 3, 4) == [4, 6, 8] and levels(graphed, 1, 2, side=8) == [2, 4]
    assert recorded == [4, 8]
    assert levels(copy.deepcopy(graphed), 1) == [2] and recorded == [4, 8]


@pytest.mark.parametrize(
    ("change", "recordings"),
    [
        (lambda network: network.gain.fill_(5), 1),
        (lambda network: setattr(network.gain, "data", torch.tensor(5.0)), 2),
        (lambda network: setattr(network, "gain", nn.Parameter(torch.tensor(5.0), requires_grad=False)), 2),
    ],
    ids=["written", "moved", "replaced"],
)
def test_changed_weights_are_followed(recorded, change, recordings):
    network = Gain().eval()
    graphed = GraphedNetwork(network, True)
    levels(graphed, 1, 1)
    change(network)
    assert levels(graphed, 1, 2, 3) == [5, 10, 15] and len(recorded) == recordings


def test_training_gradients_large_inputs_and_other_networks_are_not_recorded(recorded):
    for network, capturable in ((Gain(), True), (Gain().eval().requires_grad_(), True), (Gain().eval(), False)):
        assert levels(GraphedNetwork(network, capturable), 1, 2, 3) == [2, 4, 6]
    assert levels(GraphedNetwork(Gain().eval(), True), 1, 2, 3, side=400) == [2, 4, 6]
    assert recorded == []


@pytest.mark.parametrize(("error", "tries", "warnings"), [(RuntimeError("no"), 1, 1), (torch.OutOfMemoryError(), 3, 0)])
def test_a_failed_recording_falls_back(recorded, monkeypatch, caplog, error, tries, warnings):
    def record(*_):
        recorded.append(None)
        raise error

    monkeypatch.setattr(cuda_graphs, "record", record)
    assert levels(GraphedNetwork(Gain().eval(), True), 1, 2, 3, 4) == [2, 4, 6, 8]
    assert (len(recorded), len(caplog.records)) == (tries, warnings)
