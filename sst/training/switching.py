"""AdamW that gives way to SGD, as one optimiser, so that a run has one state to save."""

import torch

_MOMENTUM = 0.9


class AdamWThenSGD(torch.optim.AdamW):
    """Takes steps of SGD with Nesterov's momentum while `switched` is set."""

    switched = False

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if not self.switched:
            super().step()
            return
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    state, gradient = self.state[parameter], parameter.grad.add(parameter, alpha=group["weight_decay"])
                    if "velocity" not in state:
                        state["velocity"] = torch.zeros_like(parameter)
                    velocity = state["velocity"].mul_(_MOMENTUM).add_(gradient)
                    parameter.sub_(gradient.add_(velocity, alpha=_MOMENTUM), alpha=group["lr"])
