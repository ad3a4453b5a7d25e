"""Principal component analysis, which initialises a defence's new layers and projects the audit's plots."""

from typing import NamedTuple

import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.randomness import seeded

_MAX_SAMPLE_VALUES = 1 << 24
_MIN_SAMPLE_ROWS = 16
_MAX_SAMPLE_ROWS = 4096
# A randomised SVD is more accurate if it looks for a few more axes than are wanted.
_OVERSAMPLING = 6


class PrincipalAxes(NamedTuple):
    """The leading principal components of some vectors, which make their best linear autoencoder."""

    mean: Tensor  # [d]
    axes: Tensor  # [count, d]
    deviations: Tensor  # [count]: the standard deviation along each axis


def first_rows(rows: Rows) -> Tensor:
    """Read as many of the first rows as fit comfortably in memory."""
    affordable_rows = _MAX_SAMPLE_VALUES // as_tensor(rows[:1]).numel()
    return as_tensor(rows[: max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, affordable_rows))])


def principal_axes(vectors: Tensor, count: int) -> PrincipalAxes:
    """Find the `count` leading axes of `vectors`, [n, d]. If the data has fewer, the remaining ones are zero."""
    mean = vectors.mean(0)
    rank = min(count + _OVERSAMPLING, *vectors.shape)
    with seeded(0, "principal axes"):
        _, singular_values, right_vectors = torch.svd_lowrank(vectors - mean, rank, niter=3)
    axes = torch.zeros(count, len(mean))
    axes[:rank] = right_vectors.T[:count]
    deviations = torch.zeros(count)
    deviations[:rank] = singular_values[:count] / len(vectors) ** 0.5
    return PrincipalAxes(mean, axes, deviations)
