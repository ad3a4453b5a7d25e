"""Untrained input layers that pool, standardise and whiten what is sent, so that it is easy to learn from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.batches import Rows, batches
from shredder_core.ml.statistics import moments

MAX_DENSE_INPUTS = 4096
"""An activation with more values than this is pooled before a dense network reads it."""
_MAX_WHITENED_VALUES = 1024
# Standardised values are clipped to this, or units that almost never fire would give a few enormous ones.
_MAX_DEVIATIONS = 12.0


class FittedLayer(nn.Module, ABC):
    """A layer whose values are computed from data in one pass, rather than trained."""

    @abstractmethod
    def fit(self, rows: Rows) -> None:
        """Set the layer's buffers from examples of its input."""


class Standardise(FittedLayer):
    """Subtracts each element's mean and divides by each channel's deviation, which undoes any shift or shrinking."""

    mean: Tensor
    spread: Tensor
    """The standard deviation of each channel, [channels, 1, ...]."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape[0], *(1 for _ in shape[1:])))

    def fit(self, rows: Rows) -> None:
        mean, variance = moments(rows)
        channel_variance = variance.view(len(variance), -1).mean(1)
        # A little of the average variance is added, so that a constant channel is not divided by zero.
        deviation = (channel_variance + 1e-4 * channel_variance.mean()).sqrt().clamp_min(1e-18)
        self.mean.copy_(mean)
        self.spread.copy_(deviation.view_as(self.spread))

    def forward(self, sent: Tensor) -> Tensor:
        return ((sent - self.mean) / self.spread).clamp_(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


class RestoreMoments(nn.Module):
    """Gives standardised values the mean and deviation of `rows`, for a network that was trained on such rows."""

    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.moments = Standardise(tuple(rows.shape[1:]))
        self.moments.fit(rows)

    def forward(self, sent: Tensor) -> Tensor:
        return torch.addcmul(self.moments.mean, sent, self.moments.spread)


class Whiten(FittedLayer):
    """ZCA whitening of standardised vectors, so that a few directions of high variance cannot mask the rest."""

    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.eye(size))

    def fit(self, rows: Rows) -> None:
        covariance = sum((batch.T @ batch).cpu().double() for batch in batches(rows)) / len(rows)
        variances, axes = torch.linalg.eigh(covariance)
        # A variance far below the median is rounding error, or cannot be estimated from so few rows. The ridge
        # keeps such directions from being amplified.
        estimation_error = max(1e-4, (len(variances) / len(rows)) ** 2 * 10)
        ridge = variances.clamp_min(0).median() * 0.3 + variances.mean() * estimation_error
        gains = (variances.clamp_min(0) + ridge + 1e-12).rsqrt()
        gains /= (variances * gains.square()).mean().clamp_min(1e-12).sqrt()  # for a mean variance of 1
        self.matrix.copy_(axes * gains @ axes.T)

    def forward(self, sent: Tensor) -> Tensor:
        return sent @ self.matrix


class PooledFlatten(nn.Module):
    """Flattens rows of `shape` to `size` values, with average pooling first if they exceed `MAX_DENSE_INPUTS`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._grid = _pooled_grid(shape)
        self.size = math.prod(shape) if self._grid is None else shape[0] * math.prod(self._grid)

    def forward(self, sent: Tensor) -> Tensor:
        if self._grid is not None:
            pool: Callable[..., Tensor] = F.adaptive_avg_pool2d if sent.ndim == 4 else F.adaptive_avg_pool1d
            sent = pool(sent, self._grid)
        return sent.flatten(1)


def _pooled_grid(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The length, or the height and width, to pool rows of `shape` to. None if they need not or cannot be pooled."""
    channels, *sides = shape
    if math.prod(shape) <= MAX_DENSE_INPUTS or len(sides) not in (1, 2):
        return None
    max_positions = max(1, MAX_DENSE_INPUTS // channels)
    max_side = math.isqrt(max_positions) if len(sides) == 2 else max_positions
    return tuple(min(side, max_side) for side in sides)


class DenseInput(NamedTuple):
    """The layers that go before a dense network, and the length of the vectors that they give it."""

    layers: list[nn.Module]
    size: int


def dense_input_layers(shape: tuple[int, ...]) -> DenseInput:
    """Make the layers that turn rows of `shape` into standardised vectors, whitened too if they are short."""
    flatten = PooledFlatten(shape)
    layers: list[nn.Module] = [flatten, Standardise((flatten.size,))]
    if flatten.size <= _MAX_WHITENED_VALUES:
        layers.append(Whiten(flatten.size))
    return DenseInput(layers, flatten.size)


def is_spatial(shape: tuple[int, ...]) -> bool:
    """Is this [channels, height, width], with room for a 3×3 convolution?"""
    return len(shape) == 3 and min(shape[1:]) >= 3
