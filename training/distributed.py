"""The processes that torchrun starts for one run. Without torchrun there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

Value = TypeVar("Value")


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def is_main_process() -> bool:
    """Only the main process validates, reports and writes files."""
    return rank() == 0


@contextmanager
def init_distributed() -> Iterator[torch.device]:
    """Joins the process group, if there is one, and gives this process's device."""
    device, launched = torch.device("cpu"), dist.is_available() and dist.is_torchelastic_launched()
    if torch.cuda.is_available():
        device = torch.device("cuda", dist.get_node_local_rank() if launched else 0)
        torch.cuda.set_device(device)
    if not launched:
        yield device
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def wrap_ddp(module: nn.Module) -> nn.Module:
    """The module, with its gradients averaged over the processes. Each process keeps its own buffers."""
    return DistributedDataParallel(module, broadcast_buffers=False) if size() > 1 else module


def all_reduce_max(*values: float) -> list[float]:
    """The maximum of each value over the processes, so that all take the same decisions."""
    found = torch.tensor(values, dtype=torch.float64)
    if size() > 1:
        dist.all_reduce(found, dist.ReduceOp.MAX)
    return found.tolist()


def broadcast(value: Value) -> Value:
    carried = [value]
    if size() > 1:
        dist.broadcast_object_list(carried)
    return carried[0]
