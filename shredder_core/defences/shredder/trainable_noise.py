"""A whole collection's noise as one batched, trainable tensor."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from shredder_core.defences.shared.laplace_distribution import descending_laplace, fit_laplace, standard_laplace
from shredder_core.defences.shredder.collection import descending_order, inverse

# Tail ranks vary most from draw to draw, so moving an element outwards enlarges its fresh noise too. The
# gradient carries that, with this weight. It sends the elements that the cloud depends on to the middle.
_TAIL_SLOPE = 2.0
# Each step moves the shape this share of the way to a true Laplace's, so that equal steps pass equal ranks.
_RELAXATION = 0.001
_BANK_VALUES, _BANK_ROWS = 1 << 21, 4096


class LiteralNoise(nn.Module):
    """The papers' recipe: the tensor itself is trained, and only afterwards replaced by samples."""

    def __init__(self, members: int, size: int, location: float, scale: float, random: torch.Generator) -> None:
        super().__init__()
        self.values = nn.Parameter(location + scale * standard_laplace((members, size), random))

    def forward(self, draws: int) -> tuple[Tensor, None]:
        return self.values[:, None], None

    def tensors(self) -> Tensor:
        return self.values.detach()


class _ThroughTheSampler(torch.autograd.Function):
    """location + scale × samples. The shape gets the gradient of the samples that stand in for it."""

    @staticmethod
    def forward(
        context: Any, location: Tensor, scale: Tensor, shape: Tensor, sampled: Tensor, typical: Tensor
    ) -> Tensor:
        context.kept = scale, sampled, typical
        return (sampled * scale).add_(location)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        scale, sampled, typical = context.kept
        plain, weighted = gradient.sum(1, keepdim=True), (gradient * sampled).sum(1, keepdim=True)
        # The sum over draws of gradient × (1 + tail slope × how much further out than usual the sample is).
        outwards = torch.addcmul(weighted, plain, typical, value=-1)
        shape = torch.addcmul(plain, typical.sign(), outwards, value=_TAIL_SLOPE).mul_(scale)
        return plain.sum(2, keepdim=True), weighted.sum(2, keepdim=True), shape, None, None


class SampledNoise(nn.Module):
    """location + scale × shape, trained through the sampler that queries will use.

    Going forward, the shape is replaced by fresh samples in its order. Its gradient passes through
    that replacement, while those of the location and the scale are exact.
    """

    bank: Tensor
    typical: Tensor

    def __init__(
        self, members: int, size: int, location: float, scale: float, random: torch.Generator, *, stride: float = 1
    ) -> None:
        super().__init__()
        self._stride = stride
        self.location = nn.Parameter(torch.full((members, 1, 1), location))
        self.log_scale = nn.Parameter(torch.full((members, 1, 1), math.log(scale) / stride))
        self.shape = nn.Parameter(standard_laplace((members, 1, size), random))
        # Drawing costs more than a step does, so training reuses draws. Queries never do.
        rows = max(16, min(_BANK_ROWS, _BANK_VALUES // size))
        self.register_buffer("bank", descending_laplace(rows, size, random))
        self.register_buffer("typical", self.bank.mean(0))
        self._random = random

    @property
    def scale(self) -> Tensor:
        return (self.log_scale if self._stride == 1 else self.log_scale * self._stride).exp()

    def forward(self, draws: int) -> tuple[Tensor, Tensor]:
        """The noise, [members, draws, d], and its scale."""
        shape, bank, scale = self.shape.detach(), self.bank, self.scale
        members, _, size = shape.shape
        order = descending_order(shape)
        # Only the shape's order matters, so pin its spread: a step then means the same throughout.
        shape.sub_(shape.gather(2, order[..., size // 2, None]))
        shape.div_(shape.abs().mean(-1, keepdim=True).clamp_min_(1e-12))
        ranks = inverse(order)
        picks = torch.randint(len(bank), (members * draws,), generator=self._random)
        fresh = bank.index_select(0, picks.to(bank.device)).view(members, draws, size)
        sampled, typical = fresh.gather(2, ranks.expand_as(fresh)), self.typical.take(ranks)
        shape.lerp_(typical, _RELAXATION)
        return _ThroughTheSampler.apply(self.location, scale, self.shape, sampled, typical), scale

    def tensors(self) -> Tensor:
        """[members, d], whose Laplace fits are exactly the trained locations and scales."""
        with torch.no_grad():
            centre, spread = fit_laplace(self.shape)
            return (self.location + self.scale * (self.shape - centre) / spread.clamp_min(1e-12))[:, 0]
