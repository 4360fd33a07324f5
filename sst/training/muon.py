"""Muon (Jordan et al., 2024), with which small networks learn in about half of Adam's steps."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_MOMENTUM, _VARIANCE_DECAY = 0.9, 0.99
_NARROWEST = 8  # A thinner matrix, such as an output layer's, has nothing to gain from orthogonal steps.


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for matrices and convolutions, and AdamW for the rest, with steps of about one size.

    torch's own takes only 2-D weights, and computes in bfloat16, which most CPUs emulate slowly.
    Weights of one shape are stepped together, since a GPU would otherwise wait for thousands of tiny launches.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
            others: list[Tensor] = []
            for parameter in group["params"]:
                if parameter.grad is not None:
                    matrix = parameter.ndim > 1 and min(len(parameter), parameter.shape[1:].numel()) >= _NARROWEST
                    (by_shape[parameter.shape] if matrix else others).append(parameter)
            for alike in by_shape.values():
                self._orthogonal_step(alike, group["lr"], group["weight_decay"])
            self._adam_step(others, group["lr"], group["weight_decay"])

    def _states(self, parameters: list[Tensor], name: str, scalar: bool = False) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = parameter.new_zeros(()) if scalar else torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]

    def _orthogonal_step(self, parameters: list[Tensor], lr: float, weight_decay: float) -> None:
        gradients, momenta = _gradients(parameters), self._states(parameters, "momentum")
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
        torch._foreach_mul_(parameters, 1 - lr * weight_decay)
        torch._foreach_sub_(parameters, _orthogonal(ahead.flatten(2)).view(ahead.shape).unbind(), alpha=lr)

    def _adam_step(self, parameters: list[Tensor], lr: float, weight_decay: float) -> None:
        adamw(
            parameters,
            _gradients(parameters),
            self._states(parameters, "momentum"),
            self._states(parameters, "variance"),
            [],
            self._states(parameters, "step", scalar=True),
            fused=True,
            amsgrad=False,
            beta1=_MOMENTUM,
            beta2=_VARIANCE_DECAY,
            lr=lr,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [parameter.grad for parameter in parameters if parameter.grad is not None]


def _orthogonal(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values made about equal, by Newton-Schulz steps, and entries of about 0.2."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices.mT if tall else matrices) / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return 0.2 * max(matrices.shape[1:]) ** 0.5 * (x.mT if tall else x).contiguous()
