"""All that a run has learned so far, and the checkpoint that holds it."""

import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from mct_nodes import InputError
from mct_nodes.backbones import Backbone
from mct_nodes.storage import load_tensors, save_tensors

from .optimizer import Optimizer

AVERAGE_DECAY = 0.998


@dataclass
class Tally:
    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_psnr: float = 0.0
    untouched_psnr: float = 0.0


class State:
    def __init__(self, network: Backbone, identity: dict[str, Any]) -> None:
        """`identity` holds every setting that a resumed run must share with this one."""
        self.network, self.identity = network, identity
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        self.optimizer = Optimizer(network.named_parameters())
        self.tally = Tally()

    @torch.no_grad()
    def update_average(self) -> None:
        decay = min(AVERAGE_DECAY, self.tally.step / (self.tally.step + 9))  # forgets the start quickly
        for averaged, current in zip(self.average.parameters(), self.network.parameters(), strict=True):
            if current.requires_grad:
                averaged.lerp_(current, 1 - decay)

    def save(self, path: Path) -> None:
        tensors = self._networks().state_dict() | self.optimizer.tensors()
        save_tensors(path, "checkpoint", tensors, {"identity": self.identity, "tally": asdict(self.tally)})

    def restore(self, path: Path) -> None:
        tensors, description = load_tensors(path, "checkpoint")
        for name, value in self.identity.items():
            if (before := description["identity"].get(name)) != value:
                raise InputError(
                    f"{path} belongs to a run whose {name} was {before}, not {value}. "
                    "Repeat that run's command to resume it, or choose another --out."
                )
        networks = self._networks()
        networks.load_state_dict({name: tensors[name] for name in networks.state_dict()})
        self.optimizer.restore(tensors)
        self.tally = Tally(**description["tally"])

    def _networks(self) -> torch.nn.Module:
        return torch.nn.ModuleDict({"network": self.network, "average": self.average, "best": self.best})
