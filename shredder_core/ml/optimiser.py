"""Adam on a cosine schedule: the one optimiser that everything here trains with."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class CosineAdam:
    """Calls torch's functional Adam. Its optimiser classes import the compiler, which takes seconds."""

    def __init__(
        self, parameters: Iterable[Tensor], rate: float, steps: int, *, warm_up: float = 0.0, weight_decay: float = 0.0
    ) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._rate, self._steps, self._warm_up, self._decay = rate, steps, warm_up * steps, weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._counts = [torch.zeros((), device=parameter.device) for parameter in self._parameters]
        self._done = 0

    def minimise(self, loss: Tensor) -> None:
        """One step down the gradient of `loss`. Other tensors that it depends on are left alone."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        rise = min(1.0, (self._done + 1) / (self._warm_up + 1))
        fall = (1 + math.cos(math.pi * min(1.0, self._done / self._steps))) / 2
        self._done += 1
        with torch.no_grad():
            adam(
                self._parameters,
                [_laid_out_like(*pair) for pair in zip(gradients, self._parameters, strict=True)],
                self._means,
                self._squares,
                [],
                self._counts,
                fused=True,
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._rate * rise * fall,
                weight_decay=self._decay,
                eps=1e-8,
                maximize=False,
            )


def _laid_out_like(gradient: Tensor, parameter: Tensor) -> Tensor:
    # The fused kernel walks memory in order, whatever the strides.
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
