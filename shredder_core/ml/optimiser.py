"""AdamW on a cosine schedule: the one optimiser that defences, attackers and networks all train with."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class CosineAdam:
    """Fused AdamW whose learning rate falls from `rate` to zero, as a cosine, over `steps` steps.

    The rate also rises linearly over the first `warm_up` share of those steps.

    This calls torch's functional Adam because `torch.optim.AdamW` imports `torch._dynamo` on first use, and every job
    runs in a new process. With torch 2.14.1 that import took about 2 s of CPU time and 160 MB, and preloading it in the
    fork server made a command's imports about 60% longer. With a `LambdaLR`, torch's class gave the same values bit for
    bit, but a step on a small tensor took 0.36 ms against 0.20 ms here.
    """

    def __init__(
        self, parameters: Iterable[Tensor], rate: float, steps: int, *, warm_up: float = 0.0, weight_decay: float = 0.0
    ) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._rate = rate
        self._steps = steps
        self._warm_up_steps = warm_up * steps
        self._weight_decay = weight_decay
        self._steps_done = 0
        # Adam's state, which `adam` updates in place.
        self._first_moments = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._step_counts = [torch.zeros((), device=parameter.device) for parameter in self._parameters]

    def minimise(self, loss: Tensor) -> None:
        """Take one step down the gradient of `loss`. No tensor's `grad` is read or written."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        with torch.no_grad():
            adam(
                params=self._parameters,
                grads=[_with_layout_of(*pair) for pair in zip(self._parameters, gradients, strict=True)],
                exp_avgs=self._first_moments,
                exp_avg_sqs=self._second_moments,
                max_exp_avg_sqs=[],
                state_steps=self._step_counts,
                fused=True,
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._current_rate(),
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )
        self._steps_done += 1

    def _current_rate(self) -> float:
        warm_up = min(1.0, (self._steps_done + 1) / (self._warm_up_steps + 1))
        decay = (1 + math.cos(math.pi * min(1.0, self._steps_done / self._steps))) / 2
        return self._rate * warm_up * decay


def _with_layout_of(parameter: Tensor, gradient: Tensor) -> Tensor:
    """Give a gradient its parameter's strides, since the fused kernel pairs their elements by position in memory."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
