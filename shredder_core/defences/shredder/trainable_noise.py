"""The noise tensors of all the members as one trainable module, for each of the two recipes."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shredder_core.defences.shared.laplace_distribution import descending_laplace, fit_laplace, standard_laplace
from shredder_core.defences.shredder.orders import descending_order, ranks_from_orders

# Samples in the tails vary most from draw to draw, so moving an element outwards also enlarges its fresh noise. The
# gradient includes that effect with this weight, which moves the elements that the cloud depends on to middle ranks.
_TAIL_WEIGHT = 2.0
# Each step moves the shape this share of the way towards a true Laplace's, so that its ranks stay evenly spaced.
_RELAXATION = 0.001
# Drawing sorted samples costs more than a training step does, so training reuses a bank of draws. Queries never do.
_MAX_BANK_VALUES = 1 << 21
_MAX_BANK_ROWS = 4096
_MIN_BANK_ROWS = 16


class NoiseDraws(NamedTuple):
    """The noise for one training step."""

    values: Tensor  # [members, draws, d]
    scale: Tensor | None  # [members, 1, 1]: the Laplace scale, if that is a parameter


class LiteralNoise(nn.Module):
    """The papers' recipe: the tensor itself is trained, and is replaced by samples only afterwards."""

    def __init__(self, members: int, size: int, location: float, scale: float, random: torch.Generator) -> None:
        super().__init__()
        self.values = nn.Parameter(location + scale * standard_laplace((members, size), random))

    def forward(self, draws: int) -> NoiseDraws:
        """Return the tensors themselves, as a single draw however many are asked for."""
        return NoiseDraws(self.values[:, None], scale=None)

    def tensors(self) -> Tensor:
        """The learned tensors, [members, d]."""
        return self.values.detach()


class SampledNoise(nn.Module):
    """The default recipe: location + scale × shape, trained through the sampler that queries will use.

    `shape` is a tensor of which only the order matters. The forward pass replaces it by new Laplace samples in that
    order. Its gradient is a straight-through estimate, while those of the location and the scale are exact.

    The logarithm of the scale learns `scale_speed` times as fast as the other parameters.
    """

    bank: Tensor
    """Sorted standard Laplace samples, [bank rows, d]."""
    rank_means: Tensor
    """The mean sample at each rank, [d]."""

    def __init__(
        self, members: int, size: int, location: float, scale: float, random: torch.Generator, *, scale_speed: float = 1
    ) -> None:
        super().__init__()
        self._scale_speed = scale_speed
        self._random = random
        self.location = nn.Parameter(torch.full((members, 1, 1), location))
        self.log_scale = nn.Parameter(torch.full((members, 1, 1), math.log(scale) / scale_speed))
        self.shape = nn.Parameter(standard_laplace((members, 1, size), random))
        bank_rows = max(_MIN_BANK_ROWS, min(_MAX_BANK_ROWS, _MAX_BANK_VALUES // size))
        self.register_buffer("bank", descending_laplace(bank_rows, size, random))
        self.register_buffer("rank_means", self.bank.mean(0))

    @property
    def scale(self) -> Tensor:
        if self._scale_speed == 1:  # the usual case, which saves an operation in each step
            return self.log_scale.exp()
        return (self.log_scale * self._scale_speed).exp()

    def forward(self, draws: int) -> NoiseDraws:
        """Draw noise `draws` times for each member. This also normalises `shape` in place."""
        scale = self.scale
        shape = self.shape.detach()
        members, _, size = shape.shape
        order = descending_order(shape)
        ranks = ranks_from_orders(order)
        expected = self.rank_means.index_select(0, ranks.flatten()).view(ranks.shape)  # [members, 1, d]

        # Hold the shape at a median of 0 and a scale of 1, so that a step of Adam means the same throughout.
        shape.sub_(shape.gather(2, order[..., size // 2, None]))
        shape.div_(shape.abs().mean(-1, keepdim=True).clamp_min_(1e-12))
        shape.lerp_(expected, _RELAXATION)

        bank_rows = torch.randint(len(self.bank), (members * draws,), generator=self._random)
        sorted_samples = self.bank.index_select(0, bank_rows.to(self.bank.device)).view(members, draws, size)
        samples = sorted_samples.gather(2, ranks.expand_as(sorted_samples))
        return NoiseDraws(_StraightThroughSampler.apply(self.location, scale, self.shape, samples, expected), scale)

    @torch.no_grad()
    def tensors(self) -> Tensor:
        """The learned tensors, [members, d]. Their Laplace fits are exactly the trained locations and scales."""
        fit = fit_laplace(self.shape)
        return (self.location + self.scale * (self.shape - fit.location) / fit.scale.clamp_min(1e-12))[:, 0]


class _StraightThroughSampler(torch.autograd.Function):
    """Computes location + scale × samples, and passes the samples' gradient to the shape that they stand in for."""

    @staticmethod
    def forward(
        context: Any, location: Tensor, scale: Tensor, shape: Tensor, samples: Tensor, expected: Tensor
    ) -> Tensor:
        context.save_for_backward(scale, samples, expected)
        return (samples * scale).add_(location)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        scale, samples, expected = context.saved_tensors
        # Sums over the draws, each [members, 1, d].
        total = gradient.sum(1, keepdim=True)  # Σ gradient
        weighted = (gradient * samples).sum(1, keepdim=True)  # Σ gradient · sample
        fresh = torch.addcmul(weighted, total, expected, value=-1)  # Σ gradient · (sample − expected)

        location_gradient = total.sum(2, keepdim=True)
        scale_gradient = weighted.sum(2, keepdim=True)
        # scale · (total + tail weight · fresh), with the sign of `fresh` turned to point outwards.
        shape_gradient = torch.addcmul(total, expected.sign(), fresh, value=_TAIL_WEIGHT).mul_(scale)
        return location_gradient, scale_gradient, shape_gradient, None, None
