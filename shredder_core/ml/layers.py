"""The fixed first steps of an attacker's network, which put what is sent into a form that is easy to learn."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.batches import Rows, batches
from shredder_core.ml.statistics import moments

MAX_DENSE_INPUTS = 4096
"""The most values that a dense network is given."""
_MAX_WHITENED = 1024
# Units that almost never fire would otherwise give a few enormous values.
_CLIP = 12.0


class FittedLayer(nn.Module, ABC):
    """A layer that is worked out from the attacker's data in one pass, rather than trained."""

    @abstractmethod
    def fit(self, rows: Rows) -> None: ...


class Standardise(FittedLayer):
    """Remove each element's mean and each channel's scale, so that no shift or shrinking hides anything."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape[0], *(1 for _ in shape[1:])))

    def fit(self, rows: Rows) -> None:
        mean, variance = moments(rows)
        channels = variance.view(len(variance), -1).mean(1)
        self.mean.copy_(mean)
        self.spread.copy_((channels + 1e-4 * channels.mean()).sqrt().clamp_min(1e-18).view_as(self.spread))

    def forward(self, sent: Tensor) -> Tensor:
        return ((sent - self.mean) / self.spread).clamp_(-_CLIP, _CLIP)


class RestoreMoments(nn.Module):
    """Give standardised values the moments of `rows`, which is what a trained network expects."""

    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.moments = Standardise(tuple(rows.shape[1:]))
        self.moments.fit(rows)

    def forward(self, sent: Tensor) -> Tensor:
        return torch.addcmul(self.moments.mean, sent, self.moments.spread)


class Whiten(FittedLayer):
    """Even out the directions of standardised vectors, so that a few loud ones cannot drown the rest."""

    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.eye(size))

    def fit(self, rows: Rows) -> None:
        covariance = sum((batch.T @ batch).cpu().double() for batch in batches(rows)) / len(rows)
        values, vectors = torch.linalg.eigh(covariance)
        # Directions far below the median one are rounding error, or unknowable from so few rows.
        floor = values.clamp_min(0).median() * 0.3 + values.mean() * max(1e-4, (len(values) / len(rows)) ** 2 * 10)
        gains = (values.clamp_min(0) + floor + 1e-12).rsqrt()
        gains /= (values * gains.square()).mean().clamp_min(1e-12).sqrt()
        self.matrix.copy_(vectors * gains @ vectors.T)

    def forward(self, sent: Tensor) -> Tensor:
        return sent @ self.matrix


class PooledFlatten(nn.Module):
    """Flatten, having averaged neighbouring positions if there would be more than `MAX_DENSE_INPUTS` values."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        positions = max(1, MAX_DENSE_INPUTS // shape[0])
        sides = (math.isqrt(positions),) * 2 if len(shape) == 3 else (positions,)
        wide = math.prod(shape) > MAX_DENSE_INPUTS and len(shape) in (2, 3)
        self._grid = tuple(min(pair) for pair in zip(sides, shape[1:], strict=True)) if wide else None
        self.size = math.prod(shape) if self._grid is None else shape[0] * math.prod(self._grid)

    def forward(self, sent: Tensor) -> Tensor:
        if self._grid is not None:
            pool: Callable[..., Tensor] = F.adaptive_avg_pool2d if sent.ndim == 4 else F.adaptive_avg_pool1d
            sent = pool(sent, self._grid)
        return sent.flatten(1)


def as_vectors(shape: tuple[int, ...]) -> tuple[list[nn.Module], int]:
    """Layers that turn rows of `shape` into well-conditioned vectors, and the length of those."""
    narrow = PooledFlatten(shape)
    whiten = [Whiten(narrow.size)] if narrow.size <= _MAX_WHITENED else []
    return [narrow, Standardise((narrow.size,)), *whiten], narrow.size


def is_spatial(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and min(shape[1:]) >= 3
