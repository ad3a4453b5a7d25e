"""A whole collection's noise as one batched, trainable tensor."""

import math

import torch
from torch import Tensor, nn

from shredder_core.defences.noise.collection import descending_order
from shredder_core.defences.noise.distribution import descending_laplace, fit_laplace, standard_laplace

# Tail ranks vary most from draw to draw, so moving an element outwards enlarges its fresh noise too. The
# gradient carries that, with this weight. It sends the elements that the cloud depends on to the middle.
_TAIL_SLOPE = 2.0
# Each step moves the shape this share of the way to a true Laplace's, so that equal steps pass equal ranks.
_RELAXATION = 0.001
_BANK_VALUES = 1 << 21


class LiteralNoise(nn.Module):
    """The papers' recipe: the tensor itself is trained, and only afterwards replaced by samples."""

    def __init__(self, members: int, size: int, location: float, scale: float, random: torch.Generator) -> None:
        super().__init__()
        self.values = nn.Parameter(location + scale * standard_laplace((members, size), random))

    def forward(self, draws: int) -> Tensor:
        return self.values[:, None]

    def tensors(self) -> Tensor:
        return self.values.detach()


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
        self.register_buffer("bank", descending_laplace(max(16, _BANK_VALUES // size), size, random))
        self.register_buffer("typical", self.bank.mean(0))
        self._random = random

    @property
    def scale(self) -> Tensor:
        return (self.log_scale * self._stride).exp()

    def forward(self, draws: int) -> Tensor:
        """[members, draws, d]"""
        members, _, size = self.shape.shape
        with torch.no_grad():
            order = descending_order(self.shape)
            self._standardise(self.shape.gather(2, order))
            picks = torch.randint(len(self.bank), (members * draws,), generator=self._random)
            fresh = self.bank.index_select(0, picks.to(self.bank.device)).view(members, draws, size)
            sampled = torch.empty_like(fresh).scatter_(2, order.expand_as(fresh), fresh)
            typical = torch.empty_like(self.shape).scatter_(2, order, self.typical.expand_as(order))
            slope = 1 + _TAIL_SLOPE * typical.sign() * (sampled - typical)
            self.shape.lerp_(typical, _RELAXATION)
        return self.location + self.scale * torch.addcmul(sampled, slope, self.shape - self.shape.detach())

    def _standardise(self, ordered: Tensor) -> None:
        """Only the shape's order matters, so pin its spread: a step then means the same throughout."""
        self.shape.sub_(ordered[..., ordered.shape[-1] // 2, None])
        self.shape.div_(self.shape.abs().mean(-1, keepdim=True).clamp_min(1e-12))

    def tensors(self) -> Tensor:
        """[members, d], whose Laplace fits are exactly the trained locations and scales."""
        with torch.no_grad():
            centre, spread = fit_laplace(self.shape)
            return (self.location + self.scale * (self.shape - centre) / spread.clamp_min(1e-12))[:, 0]
