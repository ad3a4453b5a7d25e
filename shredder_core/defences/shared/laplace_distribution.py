"""Drawing from a Laplace distribution, and fitting one to a tensor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.randomness import exponential
from shredder_core.spec.learning_record import Histogram

# The SSE compares the share of elements in each of these bins. They are in units of the fitted scale, so that one
# threshold serves every network. The outermost two bins take the tails.
_SSE_BIN_EDGES = np.concatenate([[-np.inf], np.arange(-4, 4.01, 0.5), [np.inf]])
_MAX_HISTOGRAM_BINS = 61


class LaplaceFit(NamedTuple):
    """The parameters of a Laplace distribution."""

    location: Tensor
    scale: Tensor


def standard_laplace(shape: Sequence[int], random: torch.Generator) -> Tensor:
    """Draw from the Laplace distribution with location 0 and scale 1."""
    return exponential(shape, random) - exponential(shape, random)


def descending_laplace(rows: int, size: int, random: torch.Generator) -> Tensor:
    """Draw standard Laplace samples, [rows, size], with each row in descending order."""
    return folded_sorted_laplace(rows, size, random).index_select(1, folded_positions(torch.arange(size), size))


def folded_positions(ranks: Tensor, size: int) -> Tensor:
    """The columns in which `folded_sorted_laplace` puts the samples of these ranks. Rank 0 is the largest."""
    return torch.where(ranks < (size + 1) // 2, ranks, size // 2 + size - ranks)


def folded_sorted_laplace(rows: int, size: int, random: torch.Generator) -> Tensor:
    """Draw `size` sorted standard Laplace samples for each row, in linear time.

    The first half of a row runs from the largest sample down to the median, and the second half from the smallest up
    to the median. One or two columns are spare, so read the result with `folded_positions`.

    The running sums of size + 1 exponentials, divided by their total, are distributed as sorted uniforms, and the
    inverse CDF makes those Laplace. Summing each half from its own end keeps both tails precise in float32.
    """
    half = size // 2 + 1
    sums = exponential((rows, 2, half), random).cumsum_(2)
    upper_count = (size + 1) // 2
    total = sums[:, 0, upper_count - 1] + sums[:, 1, -1]
    # Twice the probability of lying further out than the sample: p. The steps below change it in place, for speed.
    samples = sums.mul_((2 / total)[:, None, None])
    if torch.compiler.is_exporting():
        return _folded_inverse_cdf(samples).flatten(1)

    # The inverse CDF is log p below the median (p < 1), and −log(2 − p) above it. Only ranks within a few times
    # √size of the middle can cross the median, so the others need no test.
    tail_count = max(0, half - 8 * math.isqrt(size) - 32)
    tail = samples[..., :tail_count]
    middle = samples[..., tail_count:]
    mirrored = 2 - middle
    middle.copy_(torch.minimum(middle, mirrored).clamp_min_(1e-30).log_().copysign_(mirrored.sub_(1)).neg_())
    tail.log_()
    samples[:, 0].neg_()  # the upper half
    return samples.flatten(1)


def _folded_inverse_cdf(p: Tensor) -> Tensor:
    """The last steps of `folded_sorted_laplace`, without the writes to slices that are slow in an exported graph."""
    logarithm = torch.minimum(p, 2 - p).clamp_min(1e-30).log()
    return torch.where(p < 1, logarithm, -logarithm) * torch.tensor([[-1.0], [1.0]])


def fit_laplace(tensors: Tensor) -> LaplaceFit:
    """Fit a Laplace distribution along the last dimension, by maximum likelihood. That dimension is kept, as 1."""
    size = tensors.shape[-1]
    median = tensors.sort(-1).values[..., (size - 1) // 2 : size // 2 + 1].mean(-1, keepdim=True)
    return LaplaceFit(location=median, scale=(tensors - median).abs().mean(-1, keepdim=True))


def laplace_sse(tensor: Tensor) -> float:
    """The sum of squared errors (SSE) between a tensor's histogram and that of its Laplace fit."""
    location, scale = fit_laplace(tensor)
    standardised = ((tensor - location) / scale.clamp_min(1e-30)).cpu().numpy()
    observed_shares = np.histogram(standardised, _SSE_BIN_EDGES)[0] / len(standardised)
    tail_probability = 0.5 * np.exp(-np.abs(_SSE_BIN_EDGES))
    cdf = np.where(_SSE_BIN_EDGES < 0, tail_probability, 1 - tail_probability)
    return float(np.square(observed_shares - np.diff(cdf)).sum())


def noise_histogram(name: str, tensor: Tensor) -> Histogram:
    """Make the report's histogram of a flat noise tensor, with its Laplace fit."""
    fit = fit_laplace(tensor)
    location = float(fit.location)
    half_width = max(float((tensor - location).abs().max()), abs(location) * 1e-6, 1e-12) * 1.001
    bins = min(_MAX_HISTOGRAM_BINS, 2 * round(math.sqrt(len(tensor))) + 1)
    density, edges = np.histogram(
        tensor.cpu().double().numpy(), bins, range=(location - half_width, location + half_width), density=True
    )
    return Histogram(
        name=name,
        edges=edges.tolist(),
        density=density.tolist(),
        location=location,
        scale=float(fit.scale),
        sse=laplace_sse(tensor),
    )
