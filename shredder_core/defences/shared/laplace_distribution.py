"""Drawing from a Laplace distribution, and fitting one to a tensor."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.randomness import exponential
from shredder_core.spec.report import Histogram

# The SSE compares the share of elements in each of these bins, in units of the fitted scale, so that one
# threshold serves every network. The outermost two bins take the tails.
_SSE_EDGES = np.concatenate([[-np.inf], np.arange(-4, 4.01, 0.5), [np.inf]])


def standard_laplace(shape: Sequence[int], random: torch.Generator) -> Tensor:
    return exponential(shape, random) - exponential(shape, random)


def descending_laplace(rows: int, size: int, random: torch.Generator) -> Tensor:
    """[rows, size]: independent standard Laplace samples, each row in descending order."""
    return from_both_ends(rows, size, random).index_select(1, place_of(torch.arange(size), size))


def place_of(ranks: Tensor, size: int) -> Tensor:
    """Where `from_both_ends` puts the samples of these ranks, 0 being the largest."""
    return torch.where(ranks < (size + 1) // 2, ranks, size // 2 + size - ranks)


def from_both_ends(rows: int, size: int, random: torch.Generator) -> Tensor:
    """Rows of sorted standard Laplace samples, made without a sort: the largest first, then the smallest.

    Running sums of size + 1 exponentials over their total are distributed as sorted uniforms. Each half is summed
    from its own end, which keeps both tails precise in float32.
    """
    half = size // 2 + 1
    sums = exponential((rows, 2, half), random).cumsum_(2)
    upper = (size + 1) // 2
    total = sums[:, 0, upper - 1] + sums[:, 1, -1]
    beyond = sums.mul_((2 / total)[:, None, None])  # twice the share of the distribution that lies further out
    # Only ranks within a few times √size of the middle can fall on the other side of it.
    sure = max(0, half - 8 * math.isqrt(size) - 32)
    outer, middle = beyond[..., :sure], beyond[..., sure:]
    inner = 2 - middle
    middle.copy_(torch.minimum(middle, inner).clamp_min_(1e-30).log_().copysign_(inner.sub_(1)).neg_())
    outer.log_()
    beyond[:, 0].neg_()
    return beyond.flatten(1)


def fit_laplace(tensors: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum-likelihood location and scale along the last dimension, which is kept."""
    ordered = tensors.sort(-1).values
    size = tensors.shape[-1]
    location = ordered[..., (size - 1) // 2 : size // 2 + 1].mean(-1, keepdim=True)
    return location, (tensors - location).abs().mean(-1, keepdim=True)


def laplace_sse(tensor: Tensor) -> float:
    """The sum of squared errors between a tensor's histogram and that of its Laplace fit."""
    location, scale = fit_laplace(tensor)
    standard = ((tensor - location) / scale.clamp_min(1e-30)).cpu().numpy()
    tail = 0.5 * np.exp(-np.abs(_SSE_EDGES))
    expected = np.diff(np.where(_SSE_EDGES < 0, tail, 1 - tail))
    return float(np.square(np.histogram(standard, _SSE_EDGES)[0] / len(standard) - expected).sum())


def histogram(name: str, tensor: Tensor) -> Histogram:
    location, scale = (float(value) for value in fit_laplace(tensor))
    reach = max(float((tensor - location).abs().max()), abs(location) * 1e-6, 1e-12) * 1.001
    bins = min(61, 2 * round(math.sqrt(len(tensor))) + 1)
    density, edges = np.histogram(
        tensor.cpu().double().numpy(), bins, range=(location - reach, location + reach), density=True
    )
    return Histogram(
        name=name,
        edges=edges.tolist(),
        density=density.tolist(),
        location=location,
        scale=scale,
        sse=laplace_sse(tensor),
    )
