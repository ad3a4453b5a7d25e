"""The geometry of what is sent: the spread within classes that Scrunch reduces, and points for a t-SNE."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.pca import principal_axes

_MAX_ROWS = 600
_MIN_ROWS = 16
_MAX_VALUES = 1 << 24
_TSNE_AXES = 30


class IntraClassSpread(NamedTuple):
    """How far rows lie from the others of their class."""

    distance: float
    """The mean distance from a row to its class's centre."""
    share: float
    """The share of all variance that lies within classes. It does not fall when the rows merely shrink."""


def affordable_rows(*row_sets: Rows) -> int:
    """Return how many rows to measure, so that those of each of these sets fit in memory."""
    widest_row = max(math.prod(rows.shape[1:]) for rows in row_sets)
    return min(_MAX_ROWS, max(_MIN_ROWS, _MAX_VALUES // widest_row), len(row_sets[0]))


def intra_class_spread(points: Tensor, labels: np.ndarray) -> IntraClassSpread:
    """Measure the spread of [n, features] points within their classes."""
    offsets = points.clone()
    for label in np.unique(labels):
        offsets[labels == label] -= points[labels == label].mean(0)
    within_classes = float(offsets.square().sum())
    total = float((points - points.mean(0)).square().sum())
    return IntraClassSpread(distance=float(offsets.norm(dim=1).mean()), share=within_classes / total if total else 0.0)


def principal_components(rows: Rows) -> np.ndarray:
    """Project rows on to their leading principal axes, which is all that a t-SNE needs."""
    points = as_tensor(rows[:]).flatten(1)
    mean, axes, _ = principal_axes(points, min(_TSNE_AXES, points.shape[1]))
    return ((points - mean) @ axes.T).numpy()
