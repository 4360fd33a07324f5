"""Muon (Jordan et al., 2024), with which small networks learn in about half of Adam's steps."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _VARIANCE_DECAY = 0.9, 0.99
_NARROWEST = 8  # A thinner matrix, such as an output layer's, has nothing to gain from orthogonal steps.


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for matrices and convolutions, and AdamW for the rest, with steps of about one size.

    torch's own takes only 2-D weights, and computes in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    direction = self._direction(parameter, parameter.grad)
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])

    def _direction(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        state, matrix = self.state[parameter], parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _NARROWEST
        if not state:
            state["momentum"] = torch.zeros_like(parameter)
            if not matrix:
                state["variance"], state["step"] = torch.zeros_like(parameter), parameter.new_zeros(())
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        if matrix:
            return _orthogonal(gradient.lerp(momentum, _MOMENTUM).flatten(1)).view(parameter.shape)
        step = state["step"].add_(1)
        variance = state["variance"].lerp_(gradient.square(), 1 - _VARIANCE_DECAY) / (1 - _VARIANCE_DECAY**step)
        return momentum / (1 - _MOMENTUM**step) / (variance.sqrt() + 1e-8)


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with its singular values made about equal, by Newton-Schulz steps, and entries of about 0.2."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return 0.2 * max(matrix.shape) ** 0.5 * (x.T if tall else x).contiguous()
