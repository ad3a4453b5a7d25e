"""Mutual information as the Shredder papers estimate it, with the ITE toolbox's `MIShannon_DKL`.

Half of the rows form a sample of the joint distribution of the input x and the activation z. The other half, with
x and z shuffled apart, form a sample of the product of their marginals. For each of the m joint rows, let ρ be the
distance to its third neighbour in the joint sample, and ν that to its third in the product sample. Then

    I = dimensions · mean ln(ν/ρ) + ln(m/(m−1)), in nats.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, batches

MAX_ROWS = 10_000
_NEIGHBOUR_RANK = 3
_MAX_FEATURES = 2048
# A feature is dropped if it has a higher correlation than this with an earlier one, over this many rows.
_MAX_CORRELATION = 0.98
_CORRELATION_ROWS = 2000
# Distances are computed for blocks of rows, and searched in smaller blocks that fit a core's cache.
_BLOCK_ROWS = 256
_SEARCH_ROWS = 32
_EXACT_DISTANCE_ROWS = 128
# Values are clipped to this many times a typical row's largest. Larger ones would swamp the distances between all other
# rows in float32, or overflow. The estimate rests on near neighbours, so it hardly matters how far off an outlier is.
_MAX_OUTLIER_RATIO = 1000


def ranking_distances(points: Tensor) -> Iterator[np.ndarray]:
    """Yield, in blocks of rows, the [n, n] squared distances between points, each less its row's squared norm.

    The norm is the same for all of a row's neighbours, so leaving it out does not change their ranking.
    """
    centred = points - points.mean(0)
    squared_norms = centred.square().sum(1)
    for block in centred.split(_BLOCK_ROWS):
        yield torch.addmm(squared_norms, block, centred.T, alpha=-2).numpy()


class InputFeatures:
    """The inputs' features, [n, features]. Their distances are the same for every run, so they may be given."""

    def __init__(self, features: Tensor, distances: np.ndarray | None = None) -> None:
        self.features = features
        self._distances = distances

    def __len__(self) -> int:
        return len(self.features)

    def distance_blocks(self) -> Iterator[np.ndarray]:
        """Yield what `ranking_distances` yields for the features."""
        if self._distances is None:
            return ranking_distances(self.features)
        return iter(np.split(self._distances, range(_BLOCK_ROWS, len(self), _BLOCK_ROWS)))


@dataclass(frozen=True)
class _Sample:
    """Pairs of a row of x and a row of z, among which the joint rows look for a neighbour."""

    x_rows: np.ndarray
    z_rows: np.ndarray
    rank: int
    """Which neighbour is wanted, counting the nearest as 1."""
    neighbours: np.ndarray
    """[scales, joint rows]: the position of that neighbour in this sample. `_Shuffle.search` fills it in."""


class _Shuffle:
    """One random division of the rows into a joint sample and a product sample."""

    def __init__(self, rows: int, scales: Sequence[float], random: torch.Generator) -> None:
        half = rows // 2
        order = torch.randperm(rows, generator=random).numpy()
        joint_rows = np.sort(order[:half])
        product_rows = order[half : 2 * half]
        # Those rows are in random order already, so one more permutation makes x and z independent.
        partners = product_rows[torch.randperm(half, generator=random).numpy()]
        shape = (len(scales), half)
        self._scales = scales
        self._joint_rows = joint_rows
        # A row's nearest neighbour in the joint sample is itself, so the rank there is one higher.
        self._joint = _Sample(joint_rows, joint_rows, _NEIGHBOUR_RANK + 1, np.empty(shape, np.int64))
        self._product = _Sample(
            np.sort(product_rows), partners[product_rows.argsort()], _NEIGHBOUR_RANK, np.empty(shape, np.int64)
        )

    def search(self, first_row: int, x_block: np.ndarray, z_block: np.ndarray) -> None:
        """Find the neighbours of the joint rows that lie in one block of distances, which starts at `first_row`."""
        start, stop = np.searchsorted(self._joint_rows, [first_row, first_row + len(x_block)])
        for query_start in range(start, stop, _SEARCH_ROWS):
            queries = slice(query_start, min(query_start + _SEARCH_ROWS, stop))
            block_rows = self._joint_rows[queries] - first_row
            x_to_all = torch.from_numpy(x_block[block_rows])
            z_to_all = torch.from_numpy(z_block[block_rows])
            for sample in (self._joint, self._product):
                x_to_sample = _take_columns(x_to_all, sample.x_rows)
                z_to_sample = _take_columns(z_to_all, sample.z_rows)
                for index, scale in enumerate(self._scales):
                    distances = x_to_sample.add(z_to_sample, alpha=scale**2).numpy()
                    sample.neighbours[index, queries] = _kth_smallest(distances, sample.rank)

    def estimates(self, x: Tensor, z: Tensor) -> list[float]:
        """Return the estimate for each scale, once every block has been searched. It is NaN after an overflow."""
        m = len(self._joint_rows)
        dimensions = x.shape[1] + z.shape[1]
        estimates = []
        for index in range(len(self._scales)):
            rho = self._neighbour_distances(x, z, self._joint, index)
            nu = self._neighbour_distances(x, z, self._product, index)
            # Duplicate rows are at distance zero, where a density estimate says nothing.
            usable = (rho > 0) & (nu > 0)
            if not np.isfinite([rho, nu]).all():
                estimates.append(math.nan)
                continue
            mean_log_ratio = float(np.log(nu[usable] / rho[usable]).mean()) if usable.any() else 0.0
            estimates.append(dimensions * mean_log_ratio + math.log(m / (m - 1)))
        return estimates

    def _neighbour_distances(self, x: Tensor, z: Tensor, sample: _Sample, scale_index: int) -> np.ndarray:
        """Measure the distances to the chosen neighbours directly, since the blocks lose small ones to rounding."""
        neighbours = sample.neighbours[scale_index]
        x_distances = _exact_distances(x, self._joint_rows, sample.x_rows[neighbours])
        z_distances = _exact_distances(z, self._joint_rows, sample.z_rows[neighbours])
        return np.hypot(x_distances, self._scales[scale_index] * z_distances)


def _take_columns(values: Tensor, columns: np.ndarray) -> Tensor:
    return values.gather(1, torch.from_numpy(columns).expand(len(values), -1))


def _kth_smallest(values: np.ndarray, k: int) -> np.ndarray:
    """Return the column of each row's k-th smallest value. This overwrites `values`."""
    # For a small k, a few vectorised passes are far faster than a partial sort.
    for _ in range(k - 1):
        values[np.arange(len(values)), values.argmin(1)] = np.inf
    return values.argmin(1)


def _exact_distances(points: Tensor, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
    """Return the distance from each of `rows` to its counterpart in `other_rows`."""
    blocks = torch.from_numpy(rows).split(_EXACT_DISTANCE_ROWS)
    other_blocks = torch.from_numpy(other_rows).split(_EXACT_DISTANCE_ROWS)
    distances = [
        points.index_select(0, block).sub_(points.index_select(0, other_block)).norm(dim=1)
        for block, other_block in zip(blocks, other_blocks, strict=True)
    ]
    return torch.cat(distances).double().numpy()


def estimate(
    x: InputFeatures, z: Tensor, randoms: Sequence[torch.Generator], scales: Sequence[float] = (1,)
) -> np.ndarray:
    """Estimate I(x; scale · z) on one shuffle for each generator. `z` is [n, features]; returns [shuffles, scales].

    Squared distances add over x and z, so one pass over all pairs of rows serves every shuffle and every scale.
    """
    shuffles = [_Shuffle(len(x), scales, random) for random in randoms]
    for index, (x_block, z_block) in enumerate(zip(x.distance_blocks(), ranking_distances(z), strict=True)):
        for shuffle in shuffles:
            shuffle.search(index * _BLOCK_ROWS, x_block, z_block)
    return np.array([shuffle.estimates(x.features, z) for shuffle in shuffles])


def choose_features(rows: Rows, *, picture: bool = False) -> np.ndarray:
    """Return the indices of the flattened features to estimate from: all of them, unless they are many.

    If they are many, follow the self-supervised paper: keep one colour channel, and drop constant and collinear
    features. They are first thinned at random to a number whose correlations can be computed.
    """
    size = math.prod(rows.shape[1:])
    if size <= _MAX_FEATURES:
        return np.arange(size)
    if picture:
        size //= rows.shape[1]
    candidates = np.sort(np.random.default_rng(0).permutation(size)[:_MAX_FEATURES])
    values = take_features(rows[:_CORRELATION_ROWS], candidates)
    varying = values.std(0) > 0
    if varying.sum() < 2:
        return candidates
    collinear = (torch.corrcoef(values[:, varying].T).abs().triu(1) > _MAX_CORRELATION).any(0)
    return candidates[varying.numpy()][~collinear.numpy()]


def take_features(rows: Rows, indices: np.ndarray) -> Tensor:
    """Return these features of the first `MAX_ROWS` rows, as [n, features], with gross outliers clipped."""
    columns = slice(None) if len(indices) == math.prod(rows.shape[1:]) else indices
    features = torch.cat([batch.flatten(1)[:, columns].float() for batch in batches(rows[:MAX_ROWS])]).nan_to_num_()
    row_peaks = torch.maximum(features.amax(1), -features.amin(1))
    if not row_peaks.any():
        return features
    limit = min(_MAX_OUTLIER_RATIO * float(row_peaks[row_peaks > 0].median()), float(row_peaks.max()))
    return features.clamp_(-limit, limit)
