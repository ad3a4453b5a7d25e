"""Distance correlation, which NoPeek minimises and the audit measures."""

import torch
from torch import Tensor

_WORD_BUCKETS = 2048


def as_euclidean_vectors(inputs: Tensor) -> Tensor:
    """Flatten inputs to vectors, [n, d], between which Euclidean distance is meaningful.

    The distance between token numbers is not, so a text becomes a hashed bag of words.
    """
    if inputs.is_floating_point():
        return inputs.flatten(1)
    buckets = inputs.flatten(1).long() % _WORD_BUCKETS
    return torch.zeros(len(inputs), _WORD_BUCKETS, device=inputs.device).scatter_(1, buckets, 1.0)


def distance_correlation(x: Tensor, z: Tensor) -> Tensor:
    """Székely's distance correlation of paired rows, [n, d] and [n, k]. It is 0 for independence, and at most 1."""
    x_distances = _double_centred_distances(x)
    z_distances = _double_centred_distances(z)
    covariance = (x_distances * z_distances).mean().clamp_min(1e-30)
    variance_product = x_distances.square().mean() * z_distances.square().mean()
    return (covariance / (variance_product + 1e-30).sqrt()).sqrt()


def _double_centred_distances(points: Tensor) -> Tensor:
    """The Euclidean distances between rows, [n, n], shifted so that every row and column has a mean of zero."""
    centred = points - points.mean(0)
    gram = centred @ centred.T
    squared = (gram.diagonal()[:, None] + gram.diagonal() - 2 * gram).clamp_min(0)
    # The diagonal is zero, where the square root has no gradient, so add a little.
    distances = (squared + 1e-8 * squared.mean().detach() + 1e-30).sqrt()
    return distances - distances.mean(0) - distances.mean(1, keepdim=True) + distances.mean()
