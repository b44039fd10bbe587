"""All that a run has learned so far, and the checkpoint that holds it."""

import copy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mct_nodes import InputError
from mct_nodes.io.container import load_tensors, save_tensors

from ..schemes.base import Scheme
from . import distributed
from .optim import OptimConfig, Optimizer

AVERAGE_DECAY = 0.998


@dataclass
class RunProgress:
    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    scores: dict[str, float] = field(default_factory=dict)  # at the best step


class State(nn.Module):
    def __init__(self, network: nn.Module, scheme: Scheme, optim_config: OptimConfig, identity: dict[str, Any]) -> None:
        """`identity` holds every setting that a resumed run must share with this one."""
        super().__init__()
        self.network, self.scheme, self.identity = network, scheme, identity
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        self.optimizer = Optimizer([*network.named_parameters(), *scheme.named_parameters("scheme")], optim_config)
        self.tally = RunProgress()

    def forward(self, batch: Any, generator: torch.Generator) -> Tensor:
        """One step's loss. DistributedDataParallel must see the whole step as one call."""
        return self.scheme.loss(self.network, batch, generator)

    @torch.no_grad()
    def update_average(self) -> None:
        decay = min(AVERAGE_DECAY, self.tally.step / (self.tally.step + 9))  # forgets the start quickly
        for averaged, current in zip(self.average.parameters(), self.network.parameters(), strict=True):
            if current.requires_grad:
                averaged.lerp_(current, 1 - decay)
        for averaged_buffer, buffer in zip(self.average.buffers(), self.network.buffers(), strict=True):
            averaged_buffer.copy_(buffer)

    def save(self, path: Path) -> None:
        tensors = self.state_dict() | self.optimizer.tensors()
        save_tensors(path, "checkpoint", tensors, {"identity": self.identity, "tally": asdict(self.tally)})

    def restore(self, path: Path) -> bool:
        """From the leader's checkpoint, so that machines need not share a disk. False if there is none."""
        found = distributed.broadcast(
            load_tensors(path, "checkpoint") if distributed.is_main_process() and path.exists() else None
        )
        if found is None:
            return False
        tensors, description = found
        for name, value in self.identity.items():
            if (before := description["identity"].get(name, value)) != value:
                raise InputError(
                    f"{path} belongs to a run whose {name} was {before}, not {value}. "
                    "Repeat that run's command to resume it, or choose another --out."
                )
        self.load_state_dict({name: tensors[name] for name in self.state_dict()})
        self.optimizer.restore(tensors)
        tally = description["tally"]
        if "best_psnr" in tally:  # as release 0.2 wrote it
            tally["scores"] = {"validation_psnr": tally.pop("best_psnr"), "untouched_psnr": tally.pop("untouched_psnr")}
        self.tally = RunProgress(**tally)
        return True
