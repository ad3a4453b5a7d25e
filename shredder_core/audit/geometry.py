"""How what is sent is laid out: the measures that Scrunch and NoPeek aim at, and points for a t-SNE."""

import math

import numpy as np
from torch import Tensor

from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.linear import principal_axes

_MAX_ROWS, _MAX_VALUES = 600, 1 << 24
_PLOTTED_AXES = 30


def rows_to_use(*sets: Rows) -> int:
    return min(_MAX_ROWS, *(max(16, _MAX_VALUES // math.prod(rows.shape[1:])) for rows in sets), len(sets[0]))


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
