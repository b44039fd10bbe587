"""A device that stands in for a GPU where there is none.

Its tensors say that they are on "meta", but hold real values. As on a card, an operation that mixes them with CPU
tensors raises, and they have no numpy view. Launches, copies from the host and waits for the device are counted.
"""

import contextlib
from dataclasses import dataclass, field

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
CPU = torch.device("cpu")
# Their result, or its shape, goes to the host.
WAITING = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "_linalg_check_errors", "allclose"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
FREE = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view", "lift_fresh"}


@dataclass
class Traffic:
    launches: list[str] = field(default_factory=list)
    uploads: list[str] = field(default_factory=list)
    waits: list[str] = field(default_factory=list)

    def clear(self):
        self.launches, self.uploads, self.waits = [], [], []


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.held = values
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held!r})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {}, Traffic())


def _run(operation, args, kwargs, traffic):
    name = operation.overloadpacket.__name__
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    there = [tensor for tensor in tensors if isinstance(tensor, OnDevice)]
    target = kwargs.get("device") or (args[0].device if name == "copy_" else DEVICE if there else CPU)
    if not there and target != DEVICE:
        return operation(*args, **kwargs)

    here = [tensor for tensor in tensors if not isinstance(tensor, OnDevice) and tensor.dim()]
    if name in ("_to_copy", "copy_") and (not there or here or target != DEVICE):
        (traffic.uploads if target == DEVICE else traffic.waits).append(name)
    elif name in INDEXING and args[0].is_meta and all(any(each is index for index in args[1]) for each in here):
        traffic.uploads += [name] * len(here)
        traffic.waits += [name for index in args[1] if index is not None and index.dtype == torch.bool]
    elif here:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    if name in WAITING:
        traffic.waits.append(name)
    if not operation.is_view and name not in FREE:
        traffic.launches.append(name)

    inner_args, inner_kwargs = tree_map(lambda leaf: getattr(leaf, "held", leaf), (args, kwargs))
    result = operation(*inner_args, **(inner_kwargs | ({"device": CPU} if "device" in kwargs else {})))
    if target != DEVICE:
        return result
    written = {id(tensor.held): tensor for tensor in there} if operation._schema.is_mutable else {}

    def wrapped(leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        same = written.get(id(leaf))
        return same if same is not None and same.shape == leaf.shape else OnDevice(leaf)

    return tree_map(wrapped, result)


class _Operations(TorchDispatchMode):
    def __init__(self, traffic):
        super().__init__()
        self.traffic = traffic

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {}, self.traffic)


class _PythonData(TorchFunctionMode):
    """torch drops the values of lists that are bound for "meta" before any operation sees them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, first = dict(kwargs or {}), args[0] if args else None
        if function in (torch.tensor, torch.as_tensor) and str(kwargs.get("device")) == str(DEVICE):
            return function(*args, **(kwargs | {"device": None})).to(DEVICE)
        if isinstance(first, OnDevice):
            if function is torch.Tensor.new_tensor:
                return torch.tensor(args[1], **({"dtype": first.dtype} | kwargs)).to(DEVICE)
            if function is torch.Tensor.tolist:
                return first.detach().cpu().tolist()
            if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
                index = args[1] if isinstance(args[1], tuple) else (args[1],)
                index = tuple(torch.tensor(each) if isinstance(each, list) else each for each in index)
                value = [each if torch.is_tensor(each) else first.new_full((), each) for each in args[2:]]
                return function(first, index, *value)
        return function(*args, **kwargs)


@contextlib.contextmanager
def stand_in_device():
    """While it is open, tensors and networks can be moved to DEVICE. It does not work in inference mode."""
    traffic = Traffic()
    with _PythonData(), _Operations(traffic):
        yield traffic
