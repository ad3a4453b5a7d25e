"""Untrained input layers that pool, standardise and whiten what is sent, so that it is easy to learn from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shredder_core.ml.batches import Rows, batches
from shredder_core.ml.pca import first_rows, principal_axes
from shredder_core.ml.portable import adaptive_average
from shredder_core.ml.statistics import moments

MAX_DENSE_INPUTS = 4096
"""An activation with more values than this is pooled before a dense network reads it."""
_MAX_WHITENED_VALUES = 1024
_ROWS_PER_WHITENED_VALUE = 4
_LOUD_DIRECTIONS = 128
# A direction with less than this share of the largest variance holds little but float32's rounding.
_ROUNDING_VARIANCE = 1e-11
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
        self.matrix.copy_(_whitening_matrix(batches(rows)))

    def forward(self, sent: Tensor) -> Tensor:
        return (sent @ self.matrix).clamp_(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


class StandardiseChannels(Standardise):
    """Standardises [channels, height, width] for a convolutional network, treating all positions alike if it can."""

    def fit(self, rows: Rows) -> None:
        mean, variance = moments(rows)
        channel_mean = mean.mean((1, 2), keepdim=True)
        # Subtracting each position's own mean would hide from a convolution that the positions are alike. It is done
        # only for a fixed pattern, such as stored noise, that is stronger than what varies from row to row.
        if (mean - channel_mean).square().mean() < variance.mean():
            variance = variance + (mean - channel_mean).square()
            mean = channel_mean
        self.mean.copy_(mean)
        self.spread.copy_(variance.mean((1, 2), keepdim=True).sqrt().clamp_min(1e-18))
        self.spread.clamp_(min=1e-4 * float(self.spread.mean()))


class WhitenChannels(FittedLayer):
    """ZCA whitening of the standardised channels at each position of [channels, height, width]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.whiten = Whiten(channels)

    def fit(self, rows: Rows) -> None:
        self.whiten.matrix.copy_(_whitening_matrix(batch.permute(0, 2, 3, 1).flatten(0, 2) for batch in batches(rows)))

    def forward(self, sent: Tensor) -> Tensor:
        return self.whiten(sent.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _whitening_matrix(vectors: Iterable[Tensor]) -> Tensor:
    """Return the symmetric matrix that gives these batches of centred vectors the same variance in every direction."""
    count = 0
    products = torch.zeros((), dtype=torch.float64)
    for batch in vectors:
        values = batch.cpu().double()  # In float32, rounding would drown a direction a thousandth as loud as the rest.
        products = products + values.T @ values
        count += len(values)
    variances, axes = torch.linalg.eigh(products / count)
    variances = variances.clamp_min(0)
    ridge = _ROUNDING_VARIANCE * variances.max()
    # From few rows, the smallest variances come out far too small. The ridge keeps them from being amplified.
    if count < _ROWS_PER_WHITENED_VALUE * len(variances):
        ridge = 0.3 * variances.median() + 10 * variances.mean() * (len(variances) / count) ** 2
    gains = (variances + ridge + 1e-12).rsqrt()
    gains /= (variances * gains.square()).mean().clamp_min(1e-12).sqrt()  # for a mean variance of 1
    return (axes * gains @ axes.T).float()


class WhitenLoudest(FittedLayer):
    """Whitening for long vectors: the loudest directions are turned down to the level of what is left.

    A full matrix would take many times as many rows to estimate as there are values, and too much room to store.
    """

    axes: Tensor
    """[directions, values], each scaled by the root of the share of it that is taken away."""
    gain: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(_LOUD_DIRECTIONS, size))
        self.register_buffer("gain", torch.ones(()))

    def fit(self, rows: Rows) -> None:
        vectors = first_rows(rows).cpu()
        count = max(1, min(_LOUD_DIRECTIONS, len(vectors) // _ROWS_PER_WHITENED_VALUE))
        _, axes, deviations = principal_axes(vectors, count)
        level = deviations[-1].clamp_min(_ROUNDING_VARIANCE**0.5 * deviations[0] + 1e-12)
        self.axes.zero_()[:count] = axes * (1 - level / deviations.clamp_min(level)).sqrt()[:, None]
        whitened = vectors - vectors @ self.axes.cpu().T @ self.axes.cpu()
        self.gain.fill_(1 / float(whitened.std().clamp_min(1e-6)))

    def forward(self, sent: Tensor) -> Tensor:
        return ((sent - sent @ self.axes.T @ self.axes) * self.gain).clamp_(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


class ChannelStatistics(nn.Module):
    """Turns [n, channels, ...] into [n, 3 × channels]: each channel's mean, deviation and maximum over positions."""

    def forward(self, sent: Tensor) -> Tensor:
        values = sent.flatten(2)
        return torch.cat([values.mean(2), values.std(2, correction=0), values.amax(2)], 1)


class PooledFlatten(nn.Module):
    """Flattens rows of `shape` to `size` values, with average pooling first if they exceed `MAX_DENSE_INPUTS`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._grid = _pooled_grid(shape)
        self.size = math.prod(shape) if self._grid is None else shape[0] * math.prod(self._grid)

    def forward(self, sent: Tensor) -> Tensor:
        if self._grid is not None:
            sent = adaptive_average(sent, self._grid)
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


def dense_input_layers(shape: tuple[int, ...], *, whiten_long: bool = False) -> DenseInput:
    """Make the layers that turn rows of `shape` into standardised vectors.

    Short vectors are whitened too, and long ones if `whiten_long` is set.
    """
    flatten = PooledFlatten(shape)
    layers: list[nn.Module] = [flatten, Standardise((flatten.size,))]
    if not is_long(shape):
        layers.append(Whiten(flatten.size))
    elif whiten_long:
        layers.append(WhitenLoudest(flatten.size))
    return DenseInput(layers, flatten.size)


def is_long(shape: tuple[int, ...]) -> bool:
    """Does a dense network's input, made of rows of `shape`, have too many values for a full whitening matrix?"""
    return PooledFlatten(shape).size > _MAX_WHITENED_VALUES


def is_spatial(shape: tuple[int, ...]) -> bool:
    """Is this [channels, height, width], with room for a 3×3 convolution?"""
    return len(shape) == 3 and min(shape[1:]) >= 3
