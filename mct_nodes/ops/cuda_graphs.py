"""Replays a small network as one CUDA graph, since launching its hundreds of kernels takes longer than running them."""

import contextlib
import functools
import gc
import logging
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ..curves import Curves
from ..utils.batching import is_out_of_memory

log = logging.getLogger("mct")

MAX_PIXELS = 1 << 17  # a graph keeps its working memory, and larger inputs keep the card busy without one
SHAPES_KEPT = 4
_capturing = threading.Lock()  # torch allows a process one capture at a time
_inference_mode_used = threading.Event()


@dataclass(frozen=True)
class Recording:
    """The kernels of one call, with the tensors that they read and write."""

    graph: torch.cuda.CUDAGraph
    inputs: tuple[Tensor, ...]
    curves: Curves

    def replay(self, inputs: tuple[Tensor, ...]) -> Curves:
        with torch.inference_mode():  # the only mode that can write to tensors made in either
            for fixed, given in zip(self.inputs, inputs, strict=True):
                fixed.copy_(given)
            self.graph.replay()
        guide = None if self.curves.guide is None else self.curves.guide.clone()
        return replace(self.curves, knots=self.curves.knots.clone(), guide=guide)


class GraphedNetwork:
    """Calls a network, through a graph if it is `capturable`: it neither waits for the host nor copies from it.

    The first call with each shape runs as usual, and the second is recorded. A graph holds the addresses of the
    weights, so it is dropped when any of them changes, as when ComfyUI unloads the model.
    """

    def __init__(self, network: nn.Module, capturable: bool) -> None:
        self._network = network
        # Walking the modules at each call would take as long as the replay.
        tables = (table for module in network.modules() for table in (module._parameters, module._buffers))
        self._tables = [table for table in tables if table]
        self._addresses: list[int] = []
        self._recordings: dict[Hashable, Recording | None] = {}
        self._lock = threading.Lock()
        self._usable = capturable

    def __reduce__(self) -> tuple[type["GraphedNetwork"], tuple[nn.Module, bool]]:
        """Copies and pickles start without recordings."""
        return type(self), (self._network, self._usable)

    def __call__(self, *inputs: Tensor) -> Curves:
        if self._can_record(inputs):
            with self._lock:
                self.drop_stale()
                if recording := self._recording(inputs):
                    return recording.replay(inputs)
        curves: Curves = self._network(*inputs)
        return curves

    def drop_stale(self) -> None:
        """Frees the recordings if the weights have moved."""
        if (addresses := [weight.data_ptr() for weight in self._weights()]) != self._addresses:
            self._addresses, self._recordings = addresses, {}

    def _weights(self) -> list[Tensor]:
        return [weight for table in self._tables for weight in table.values() if weight is not None]

    def _can_record(self, inputs: tuple[Tensor, ...]) -> bool:
        if not self._usable or self._network.training or not can_capture(inputs[0]):
            return False
        differentiate = torch.is_grad_enabled() and any(each.requires_grad for each in (*inputs, *self._weights()))
        return not differentiate and sum(each[..., 0].numel() for each in inputs) <= MAX_PIXELS

    def _recording(self, inputs: tuple[Tensor, ...]) -> Recording | None:
        key = stream_of(inputs[0]), *(each.shape for each in inputs)  # two streams cannot share the fixed tensors
        if key not in self._recordings:
            if len(self._recordings) == SHAPES_KEPT:
                del self._recordings[next(iter(self._recordings))]
            self._recordings[key] = None
        elif self._recordings[key] is None:
            try:
                self._recordings[key] = record(self._network, inputs)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    self._usable = False
                    log.warning("MCT: the network runs without a CUDA graph, which takes a few ms longer (%r).", error)
        return self._recordings.get(key)


def can_capture(like: Tensor) -> bool:
    """ROCm also calls itself CUDA, and is left out because its graphs have not been tried."""
    plain = type(like) is Tensor and like.is_cuda and torch.version.hip is None
    return plain and not torch.cuda.is_current_stream_capturing()


def stream_of(like: Tensor) -> Hashable:
    return torch.cuda.current_stream(like.device).cuda_stream


def record(network: nn.Module, inputs: tuple[Tensor, ...]) -> Recording:
    device = inputs[0].device
    # All graphs write to the random generator's state. If the first made that in inference mode, the rest need it too.
    if torch.is_inference_mode_enabled():
        _inference_mode_used.set()
    with _capturing, torch.inference_mode(_inference_mode_used.is_set()), torch.no_grad(), torch.cuda.device(device):
        fixed = tuple(each.clone(memory_format=torch.contiguous_format) for each in inputs)
        graph, caller, side = torch.cuda.CUDAGraph(), torch.cuda.current_stream(), _side_stream(device)
        side.wait_stream(caller)
        with torch.cuda.stream(side):
            # cuBLAS and cuDNN set up each stream and thread at first use, which cannot be recorded.
            curves = network(*fixed)
            curves = replace(curves, knots=curves.knots.contiguous())
            with _capture(graph):
                _copy_curves(network(*fixed), curves)  # so that no tensor of the graph's own outlives the capture
        caller.wait_stream(side)
    return Recording(graph, fixed, curves)


@contextlib.contextmanager
def _capture(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """As `torch.cuda.graph`, but without emptying the memory cache of the whole process."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():  # collecting another graph would spoil this capture
            gc.disable()
            stack.callback(gc.enable)
        graph.capture_begin(capture_error_mode="thread_local")
        stack.callback(graph.capture_end)
        yield


def _copy_curves(source: Curves, target: Curves) -> None:
    target.knots.copy_(source.knots)
    if target.guide is not None and source.guide is not None:
        target.guide.copy_(source.guide)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all recordings, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)
