"""Moments of rows, and margins of error."""

import math

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, batches


def moments(rows: Rows) -> tuple[Tensor, Tensor]:
    """The mean and variance of each element over the rows."""
    total, squares = torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
    for batch in batches(rows):
        values = batch.double()
        total, squares = total + values.sum(0), squares + values.square().sum(0)
    mean = total / len(rows)
    return mean.float(), (squares / len(rows) - mean.square()).clamp_min(0).float()


def mean_where(chosen: Tensor, values: Tensor) -> Tensor:
    """Zero if none is chosen."""
    return (values * chosen).sum() / chosen.sum().clamp_min(1)


def root_mean_square(rows: Rows) -> float:
    mean, variance = moments(rows)
    return float((mean.square() + variance).mean().sqrt())


Z95 = 1.959964


def wilson_margin(rate: float, count: int) -> float:
    """Half the width of Wilson's 95% interval for a rate measured on `count` inputs."""
    return Z95 * math.sqrt(rate * (1 - rate) / count + (Z95 / count / 2) ** 2) / (1 + Z95**2 / count)


def paired_margin(differences: np.ndarray) -> float:
    """The 95% margin of a mean of per-input differences in [−1, 1].

    One gain and one loss are added (Bonett and Price), so that few inputs never give a margin of zero.
    """
    padded = np.concatenate([differences, [-1, 1]])
    return Z95 * float(padded.std()) / math.sqrt(len(padded))
