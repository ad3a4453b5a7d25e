"""NoPeek: the network is retrained so that distances between activations say little of those between inputs.

From Vepakomma et al., "NoPeek: Information Leakage Reduction to Share Activations in Distributed Deep Learning" (2020).
With x the input, a the retrained edge's activation and CE the cross-entropy of the public label:

    sent = a
    loss = (1 − α) · CE + α · distance correlation(x, a)
"""

import numpy as np
from torch import Tensor

from shredder_core.defences.nopeek import NoPeekSettings
from shredder_core.defences.shared.training import retrain, trainable_copy
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.distances import as_euclidean_vectors, distance_correlation


def build(site: Site, settings: NoPeekSettings) -> Defence:
    """Make the defence untrained: a copy of the network."""
    return trainable_copy(site)


def fit(problem: Problem, settings: NoPeekSettings) -> FitResult:
    """Retrain a copy of the network."""
    defence = build(problem, settings)
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort)

    def loss(activation: Tensor, rows: np.ndarray) -> Tensor:
        inputs = as_euclidean_vectors(problem.read(problem.train.inputs, rows))
        correlation = distance_correlation(inputs, activation.flatten(1))
        cross_entropy = problem.cross_entropy(defence.cloud(activation), rows)
        return (1 - settings.alpha) * cross_entropy + settings.alpha * correlation

    return retrain(problem, settings, schedule, defence, loss)
