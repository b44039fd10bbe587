"""The state of a run, and the checkpoint that holds it."""

import copy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mct_nodes import InputError
from mct_nodes.io.container import load_tensors, save_tensors

from .. import distributed
from ..schemes.base import Scheme
from .optim import OptimConfig, Optimizer

EMA_DECAY = 0.998
EMA_WARM_UP = 9  # the decay is step / (step + this) until that reaches EMA_DECAY

Checkpoint = tuple[dict[str, Tensor], dict[str, Any]]


@dataclass
class RunProgress:
    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    scores: dict[str, float] = field(default_factory=dict)  # at the best step


def read_checkpoint(path: Path) -> Checkpoint | None:
    """From the main process's disk, so that machines need not share one. None if there is no such file."""
    found = distributed.is_main_process() and path.exists()
    return distributed.broadcast(load_tensors(path, "checkpoint") if found else None)


class State(nn.Module):
    """`average` is the exponential moving average (EMA) of the network, and `best` is the best EMA so far."""

    def __init__(self, network: nn.Module, scheme: Scheme, optim_config: OptimConfig, identity: dict[str, Any]) -> None:
        """`identity` holds every setting that a resumed run must share with this one."""
        super().__init__()
        self.network, self.scheme, self.identity = network, scheme, identity
        saved = self.state_dict().keys()
        self._running = [name for name, _ in self.named_buffers() if name in saved]
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        self.optimizer = Optimizer([*network.named_parameters(), *scheme.named_parameters("scheme")], optim_config)
        self.progress = RunProgress()

    @property
    def running_buffers(self) -> list[Tensor]:
        """The buffers that a forward pass may change, such as batch norm's statistics."""
        return [self.get_buffer(name) for name in self._running]

    def forward(self, batch: Any, generator: torch.Generator) -> Tensor:
        """One step's loss. DistributedDataParallel must see the whole step as one call."""
        return self.scheme.loss(self.network, batch, generator)

    @torch.no_grad()
    def update_ema(self) -> None:
        decay = min(EMA_DECAY, self.progress.step / (self.progress.step + EMA_WARM_UP))
        pairs = zip(self.average.parameters(), self.network.parameters(), strict=True)
        averaged, current = zip(*(pair for pair in pairs if pair[1].requires_grad), strict=True)
        torch._foreach_lerp_(averaged, current, 1 - decay)
        for averaged_buffer, buffer in zip(self.average.buffers(), self.network.buffers(), strict=True):
            averaged_buffer.copy_(buffer)

    def save(self, path: Path) -> None:
        tensors = self.state_dict() | self.optimizer.tensors()
        save_tensors(path, "checkpoint", tensors, {"identity": self.identity, "tally": asdict(self.progress)})

    def restore(self, checkpoint: Checkpoint, path: Path) -> None:
        tensors, description = checkpoint
        for name, value in self.identity.items():
            if (before := description["identity"].get(name, value)) != value:
                raise InputError(
                    f"{path} belongs to a run whose {name} was {before}, not {value}. "
                    "Repeat that run's command to resume it, or choose another --out."
                )
        own = self.state_dict()
        # A scheme's buffer that an earlier release lacked keeps its initial value.
        optional = {name for name, _ in self.scheme.named_buffers("scheme")}
        if missing := sorted(own.keys() - tensors.keys() - optional):
            raise InputError(f"{path} is damaged: it lacks {missing[0]}. Move it away to start the run again.")
        self.load_state_dict({name: tensors.get(name, tensor) for name, tensor in own.items()})
        self.optimizer.restore(tensors)
        tally = description["tally"]
        if "best_psnr" in tally:  # as release 0.2 wrote it
            tally["scores"] = {"validation_psnr": tally.pop("best_psnr"), "untouched_psnr": tally.pop("untouched_psnr")}
        self.progress = RunProgress(**tally)
