"""Means and variances of rows, and 95% margins of error."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, batches

Z95 = 1.959964
"""95% of a normal distribution lies within this many standard deviations of its mean."""
Z95_ONE_SIDED = 1.644854
"""95% of it lies below this many standard deviations above its mean."""


class Moments(NamedTuple):
    """Each element's mean and variance. Both have the shape of one row."""

    mean: Tensor
    variance: Tensor


def moments(rows: Rows) -> Moments:
    """Compute the mean and variance of each element over the rows, a batch at a time."""
    total = torch.zeros((), dtype=torch.float64)
    total_of_squares = torch.zeros((), dtype=torch.float64)
    for batch in batches(rows):
        values = batch.double()
        total = total + values.sum(0)
        total_of_squares = total_of_squares + values.square().sum(0)
    mean = total / len(rows)
    variance = (total_of_squares / len(rows) - mean.square()).clamp_min(0)
    return Moments(mean.float(), variance.float())


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the values where `mask` is true, or zero if it is true nowhere."""
    return (values * mask).sum() / mask.sum().clamp_min(1)


def root_mean_square(rows: Rows) -> float:
    """The root mean square of all the values in all the rows."""
    # The squares of large values overflow float32.
    mean_squares = sum(float(batch.double().square().flatten(1).mean(1).sum()) for batch in batches(rows))
    return math.sqrt(mean_squares / len(rows))


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """The two ends of Wilson's 95% interval for a rate measured on `count` inputs."""
    shrinkage = 1 + Z95**2 / count
    centre = (rate + Z95**2 / (2 * count)) / shrinkage
    half_width = Z95 * math.sqrt(rate * (1 - rate) / count + (Z95 / count / 2) ** 2) / shrinkage
    return centre - half_width, centre + half_width


def wilson_margin(rate: float, count: int) -> float:
    """The margin for which `rate` ± margin covers Wilson's 95% interval, whose centre is nearer to a half."""
    low, high = wilson_interval(rate, count)
    return max(rate - low, high - rate)


def paired_margin(differences: np.ndarray) -> float:
    """The 95% margin of a mean of per-input differences in [−1, 1].

    One gain and one loss are added (Bonett and Price), so that a few inputs never give a margin of zero.
    """
    padded = np.concatenate([differences, [-1, 1]])
    return Z95 * float(padded.std()) / math.sqrt(len(padded))


def mean_margin(values: np.ndarray) -> float:
    """The 95% margin of the mean of a score that is measured on each of several inputs."""
    return Z95 * float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 1.0
