"""Adam, as in the paper; or Muon (Jordan et al. 2024) for a network's inner matrices and AdamW for the rest.

On `lite` Muon ends about 1 dB above AdamW alone after as many steps. torch's own Muon works in bfloat16,
which most processors emulate slowly, and torch 2.7 has none.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
WARM_UP = 0.03
MAX_GRADIENT_NORM = 0.5
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ADAM_STEP_SIZE = 0.2  # the root mean square of a typical AdamW step, so that one learning rate serves both


@dataclass(frozen=True)
class OptimConfig:
    learning_rate: float
    decay: Callable[[float], float]  # the share of that rate, as the run goes from 0 to 1
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    muon: bool = False

    def rate(self, progress: float) -> float:
        return self.learning_rate * self.decay(progress)


MUON = OptimConfig(
    3e-3, lambda progress: min(0.1 + progress / WARM_UP, 1, 1.5 * (1 - progress)), (0.9, 0.98), 0.02, True
)


class Optimizer:
    def __init__(self, parameters: Iterable[tuple[str, nn.Parameter]], optim_config: OptimConfig) -> None:
        learned = {name: parameter for name, parameter in parameters if parameter.requires_grad}
        self.optim_config = optim_config
        self.param_groups = [{"params": list(learned.values())}]  # where GradScaler looks for them
        self._matrices = {
            name: each for name, each in learned.items() if optim_config.muon and _is_inner_matrix(name, each)
        }
        self._momenta = {name: torch.zeros_like(weight) for name, weight in self._matrices.items()}
        others = [parameter for name, parameter in learned.items() if name not in self._matrices]
        adam = torch.optim.AdamW if optim_config.muon else torch.optim.Adam
        self._adam = adam(others, betas=optim_config.betas, weight_decay=optim_config.weight_decay, fused=True)

    def zero_grad(self) -> None:
        for parameter in self.param_groups[0]["params"]:
            parameter.grad = None

    @torch.no_grad()
    def step(self, rate: float) -> bool:
        """False, with the weights left alone, if the gradient is not finite."""
        limit = MAX_GRADIENT_NORM if self.optim_config.muon else torch.inf
        if not nn.utils.clip_grad_norm_(self.param_groups[0]["params"], limit).isfinite():
            return False
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for name, weight in self._matrices.items():
            if weight.grad is not None:
                nesterov = weight.grad.lerp(self._momenta[name].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                direction = _orthogonalised(nesterov).reshape_as(weight)
                length = rate * ADAM_STEP_SIZE * max(nesterov.shape) ** 0.5
                weight.mul_(1 - rate * self.optim_config.weight_decay).sub_(direction, alpha=length)
        return True

    def tensors(self) -> dict[str, Tensor]:
        tensors = {f"muon.{name}": momentum for name, momentum in self._momenta.items()}
        for index, moments in self._adam.state_dict()["state"].items():
            tensors.update({f"adam.{index}.{name}": value for name, value in moments.items()})
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            kind, _, rest = key.partition(".")
            if kind == "muon":
                self._momenta[rest].copy_(value)
            elif kind == "adam":
                index, name = rest.split(".")
                moments.setdefault(int(index), {})[name] = value
        self._adam.load_state_dict({**self._adam.state_dict(), "state": moments})


def _is_inner_matrix(name: str, weight: Tensor) -> bool:
    return weight.dim() > 1 and weight.shape[1] > 1 and "head" not in name.split(".")


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if matrix.is_cuda else matrix.dtype)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
