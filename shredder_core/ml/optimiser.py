"""The optimisers that defences, attackers and networks train with."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from shredder_core.ml.mixed_precision import has_fast_bfloat16

_MUON_MOMENTUM = 0.9
_MUON_WARM_UP_SHARE = 0.05
# The quintic Newton-Schulz iteration of Jordan et al. (2024), which takes every singular value to about 1.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class AdamW:
    """Fused AdamW, whose caller sets the learning rate's schedule.

    This calls torch's functional Adam because `torch.optim.AdamW` imports `torch._dynamo` on first use, and every job
    runs in a new process. With torch 2.14.1 that import took about 2 s of CPU time and 160 MB, and preloading it in the
    fork server made a command's imports about 60% longer. With a `LambdaLR`, torch's class gave the same values bit for
    bit, but a step on a small tensor took 0.36 ms against 0.20 ms here.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, *, weight_decay: float = 0.0) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._rate = rate
        self._weight_decay = weight_decay
        # Adam's state, which `adam` updates in place.
        self._first_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._step_counts = [torch.zeros((), device=parameter.device) for parameter in self.parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], share_of_rate: float) -> None:
        """Take one step, given the gradient of each of `parameters`."""
        adam(
            params=self.parameters,
            grads=[_with_layout_of(*pair) for pair in zip(self.parameters, gradients, strict=True)],
            exp_avgs=self._first_moments,
            exp_avg_sqs=self._second_moments,
            max_exp_avg_sqs=[],
            state_steps=self._step_counts,
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._rate * share_of_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )


class Muon:
    """Momentum whose update of each weight matrix is orthogonalised (Jordan et al., 2024), for hidden layers.

    A residual decoder learns several times as fast with it as with Adam. `torch.optim.Muon` refuses convolutions'
    weights, and always works in bfloat16, which is very slow on a CPU that has no instructions for it.
    """

    def __init__(self, matrices: Iterable[Tensor], rate: float, *, weight_decay: float = 0.0) -> None:
        self.parameters = list(matrices)
        self._rate = rate
        self._weight_decay = weight_decay
        self._momenta = [torch.zeros_like(matrix) for matrix in self.parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], share_of_rate: float) -> None:
        """Take one step, given the gradient of each of `parameters`."""
        rate = self._rate * share_of_rate
        for matrix, gradient, momentum in zip(self.parameters, gradients, self._momenta, strict=True):
            momentum.lerp_(gradient, 1 - _MUON_MOMENTUM)
            update = orthogonalised(gradient.lerp(momentum, _MUON_MOMENTUM).flatten(1))
            outputs, inputs = update.shape
            matrix.mul_(1 - rate * self._weight_decay)
            matrix.sub_(update.reshape(matrix.shape), alpha=rate * math.sqrt(max(1, outputs / inputs)))


def split_hidden_weights(network: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """Return the weights of a network's hidden layers, which suit Muon, and all of its other parameters."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear)]
    hidden = {id(layer.weight): layer.weight for layer in layers[:-1] if layer.weight.requires_grad}
    others = [parameter for parameter in network.parameters() if id(parameter) not in hidden]
    return list(hidden.values()), list(others)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values of about 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    result = matrix / (matrix.norm() + 1e-12)
    if has_fast_bfloat16(matrix.device):
        result = result.bfloat16()
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), result, beta=linear)
    return result.float()


def minimise(
    loss: Tensor, optimisers: Sequence[AdamW | Muon], share_of_rate: float, inputs: Sequence[Tensor] = ()
) -> list[Tensor]:
    """Take one step of each optimiser down the gradient of `loss`. No tensor's `grad` is read or written.

    Returns the gradient of each of `inputs`, from the same backward pass.
    """
    parameters = [parameter for optimiser in optimisers for parameter in optimiser.parameters]
    gradients = iter(torch.autograd.grad(loss, [*parameters, *inputs], materialize_grads=True))
    for optimiser in optimisers:
        optimiser.step([next(gradients) for _ in optimiser.parameters], share_of_rate)
    return list(gradients)


class CosineAdam:
    """AdamW whose learning rate falls from `rate` to zero, as a cosine, over `steps` steps.

    The rate also rises linearly over the first `warm_up` share of those steps.
    """

    def __init__(
        self, parameters: Iterable[Tensor], rate: float, steps: int, *, warm_up: float = 0.0, weight_decay: float = 0.0
    ) -> None:
        self._optimisers: list[AdamW | Muon] = [AdamW(parameters, 1.0, weight_decay=weight_decay)]
        self._rate = rate
        self._steps = steps
        self._warm_up_steps = warm_up * steps
        self._steps_done = 0

    def minimise(self, loss: Tensor, inputs: Sequence[Tensor] = ()) -> list[Tensor]:
        """Take one step down the gradient of `loss`, and return its gradient for each of `inputs`."""
        gradients = minimise(loss, self._optimisers, self._current_rate(), inputs)
        self._steps_done += 1
        return gradients

    def _current_rate(self) -> float:
        warm_up = min(1.0, (self._steps_done + 1) / (self._warm_up_steps + 1))
        decay = (1 + math.cos(math.pi * min(1.0, self._steps_done / self._steps))) / 2
        return self._rate * warm_up * decay


class CosineMuon(CosineAdam):
    """The schedule of `CosineAdam`, with Muon for the weights of a network's hidden layers and Adam for all else."""

    def __init__(
        self, network: nn.Module, adam_rate: float, muon_rate: float, steps: int, *, weight_decay: float = 0.0
    ) -> None:
        hidden, others = split_hidden_weights(network)
        super().__init__(others, adam_rate, steps, warm_up=_MUON_WARM_UP_SHARE)
        # The schedule gives Adam's rate, so Muon's is a multiple of that.
        self._optimisers.append(Muon(hidden, muon_rate / adam_rate, weight_decay=weight_decay))


def _with_layout_of(parameter: Tensor, gradient: Tensor) -> Tensor:
    """Give a gradient its parameter's strides, since the fused kernel pairs their elements by position in memory."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
