"""Muon (Jordan et al. 2024) for a network's inner matrices, and AdamW for the rest.

On `lite` it ends about 1 dB above AdamW alone after as many steps. torch's own Muon works in bfloat16,
which most processors emulate slowly, and torch 2.7 has none.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
WEIGHT_DECAY = 0.02
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ADAM_STEP_SIZE = 0.2  # the root mean square of a typical AdamW step, so that one learning rate serves both


class Optimizer:
    def __init__(self, parameters: Iterable[tuple[str, nn.Parameter]]) -> None:
        learned = {name: parameter for name, parameter in parameters if parameter.requires_grad}
        self.parameters = list(learned.values())
        self._matrices = {name: weight for name, weight in learned.items() if _is_inner_matrix(name, weight)}
        self._momenta = {name: torch.zeros_like(weight) for name, weight in self._matrices.items()}
        others = [parameter for name, parameter in learned.items() if name not in self._matrices]
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for name, weight in self._matrices.items():
            if weight.grad is not None:
                ahead = weight.grad.lerp(self._momenta[name].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                direction = _orthogonalised(ahead).reshape_as(weight) * ADAM_STEP_SIZE * max(ahead.shape) ** 0.5
                weight.mul_(1 - rate * WEIGHT_DECAY).sub_(direction, alpha=rate)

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
    return weight.dim() > 1 and weight.shape[1] > 1 and not name.startswith("head.")


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
