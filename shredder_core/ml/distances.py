"""Distance correlation, which NoPeek minimises and the audit measures."""

import torch
from torch import Tensor

_BUCKETS = 2048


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
