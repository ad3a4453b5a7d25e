"""Drawing from a Laplace distribution, and fitting one to a tensor."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from shredder_core.spec.report import Histogram

# The SSE compares the share of elements in each of these bins, in units of the fitted scale, so that one
# threshold serves every network. The outermost two bins take the tails.
_SSE_EDGES = np.concatenate([[-np.inf], np.arange(-4, 4.01, 0.5), [np.inf]])


def _exponential(shape: Sequence[int], random: torch.Generator) -> Tensor:
    # The floor keeps every spacing above zero, and so every logarithm finite.
    return torch.rand(tuple(shape), generator=random).neg_().log1p_().neg_().clamp_min_(1e-9)


def standard_laplace(shape: Sequence[int], random: torch.Generator) -> Tensor:
    return _exponential(shape, random) - _exponential(shape, random)


def descending_laplace(rows: int, size: int, random: torch.Generator) -> Tensor:
    """[rows, size]: independent standard Laplace samples, each row in descending order, without a sort.

    Running sums of exponentials over their total are distributed as sorted uniforms. Each half is summed
    from its own end, which keeps both tails precise in float32.
    """
    spacings = _exponential((rows, size + 1), random)
    above = spacings[:, :-1].cumsum(1)
    below = spacings[:, 1:].flip(1).cumsum(1).flip(1)
    half_total = (above[:, :1] + below[:, :1]) / 2
    return torch.minimum(above, below).div_(half_total).log_().copysign_(below.sub_(above))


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
