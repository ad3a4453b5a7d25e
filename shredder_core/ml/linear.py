"""Linear maps that start a defence's new layers somewhere sensible."""

import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.randomness import seeded

_VALUES = 1 << 24


def first_rows(rows: Rows) -> Tensor:
    """As many of the first rows as fit comfortably in memory."""
    return as_tensor(rows[: max(16, min(4096, _VALUES // as_tensor(rows[:1]).numel()))])


def principal_axes(vectors: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean [d], the leading axes [count, d] and the deviation along each: the best linear autoencoder.

    Where the data has fewer axes than `count`, the rest are zero.
    """
    mean = vectors.mean(0)
    with seeded(0, "principal axes"):
        _, values, axes = torch.svd_lowrank(vectors - mean, min(count + 6, *vectors.shape), niter=3)
    found, deviations = torch.zeros(count, len(mean)), torch.zeros(count)
    found[: len(values)], deviations[: len(values)] = axes.T[:count], values[:count] / len(vectors) ** 0.5
    return mean, found, deviations
