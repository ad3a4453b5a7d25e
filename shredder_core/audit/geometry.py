"""How what is sent is laid out: the measures that Scrunch and NoPeek aim at, and points for a t-SNE."""

import math

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.linear import principal_axes

_MOST_ROWS, _MOST_VALUES = 600, 1 << 24
_BUCKETS, _PLOTTED_AXES = 2048, 30


def rows_to_use(*sets: Rows) -> int:
    return min(_MOST_ROWS, *(max(16, _MOST_VALUES // math.prod(rows.shape[1:])) for rows in sets), len(sets[0]))


def as_points(inputs: Tensor) -> Tensor:
    """[n, d] whose distances mean something. Tokens become which words are present, hashed."""
    if inputs.is_floating_point():
        return inputs.flatten(1)
    return torch.zeros(len(inputs), _BUCKETS, device=inputs.device).scatter_(
        1, inputs.flatten(1).long() % _BUCKETS, 1.0
    )


def _centred_distances(points: Tensor) -> Tensor:
    centred = points - points.mean(0)
    gram = centred @ centred.T
    squared = (gram.diagonal()[:, None] + gram.diagonal() - 2 * gram).clamp_min(0)
    # The square root has no gradient at zero, which is where the diagonal is.
    distances = (squared + 1e-8 * squared.mean().detach() + 1e-30).sqrt()
    return distances - distances.mean(0) - distances.mean(1, keepdim=True) + distances.mean()


def distance_correlation(x: Tensor, z: Tensor) -> Tensor:
    """Székely's, on plain Euclidean distances between the rows of [n, d]: 0 for independence, at most 1."""
    a, b = _centred_distances(x), _centred_distances(z)
    return ((a * b).mean().clamp_min(1e-30) / (a.square().mean() * b.square().mean() + 1e-30).sqrt()).sqrt()


def intra_class(points: Tensor, labels: np.ndarray) -> tuple[float, float]:
    """The mean distance from a row's public class's centre, and the share of all variance that lies within classes."""
    offsets = points.clone()
    for label in np.unique(labels):
        offsets[labels == label] -= points[labels == label].mean(0)
    total = float((points - points.mean(0)).square().sum())
    return float(offsets.norm(dim=1).mean()), float(offsets.square().sum()) / total if total else 0.0


def for_plotting(rows: Rows) -> np.ndarray:
    """The rows along their leading axes, which is all that a t-SNE needs."""
    points = as_tensor(rows[:]).flatten(1)
    mean, axes, _ = principal_axes(points, min(_PLOTTED_AXES, points.shape[1]))
    return ((points - mean) @ axes.T).numpy()
