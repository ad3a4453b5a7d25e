"""Proxy attackers, which a defence trains against. They guide its learning, and the audit never uses them."""

import math

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.data.splits import take_rows
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Problem
from shredder_core.ml.distances import as_euclidean_vectors
from shredder_core.ml.layers import PooledFlatten
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.portable import adaptive_average
from shredder_core.ml.randomness import seeded
from shredder_core.networks.training import BATCH_SIZE, train_network
from shredder_core.spec.scenario import UNLABELLED

_FROZEN_STEPS = 800
_FROZEN_MAX_EPOCHS = 30
_FROZEN_HIDDEN_UNITS = 84

_ADVERSARY_HIDDEN_UNITS = 128
_ADVERSARY_LEARNING_RATE = 3e-3
_THUMBNAIL_SIDE = 16
# Guessing another input at random gives √2 times the ℓ1 error of guessing the mean, if the inputs are Gaussian.
_CHANCE_RECONSTRUCTION_LOSS = math.sqrt(2)


def private_labels(problem: Problem) -> np.ndarray:
    """Return the training split's private labels, or raise `ShredderError` if it has none."""
    if problem.train.private is None:
        raise ShredderError("This defence needs private labels, and the data has none.")
    return problem.train.private


def count_private_classes(problem: Problem) -> int:
    return int(private_labels(problem).max()) + 1


def train_frozen_proxy(problem: Problem) -> nn.Module:
    """Train a classifier of the private label on the clean training activations, and freeze it."""
    activations = problem.train.activations
    labels = private_labels(problem)
    labelled = labels != UNLABELLED
    if not labelled.all():
        activations = take_rows(activations, np.flatnonzero(labelled))
        labels = labels[labelled]
    flatten = PooledFlatten(problem.cut.shape)
    epochs = min(_FROZEN_MAX_EPOCHS, _FROZEN_STEPS * BATCH_SIZE / len(labels))
    with seeded(problem.seed, "proxy") as random:
        proxy = nn.Sequential(
            flatten,
            nn.Linear(flatten.size, _FROZEN_HIDDEN_UNITS),
            nn.ReLU(),
            nn.Linear(_FROZEN_HIDDEN_UNITS, count_private_classes(problem)),
        )
        train_network(proxy, activations, labels, epochs=epochs, random=random, device=problem.device)
    return proxy.requires_grad_(False)


class ProxyAdversary:
    """A proxy attacker that keeps learning while the defence learns against it, for `steps` steps.

    It predicts the private label, or a small copy of the input if `reconstructs_input` is true.
    """

    def __init__(self, problem: Problem, steps: int, *, reconstructs_input: bool = False) -> None:
        self._problem = problem
        self._reconstructs_input = reconstructs_input
        self._chance_loss: float
        if reconstructs_input:
            outputs = self._targets(np.arange(2)).shape[1]
            self._chance_loss = _CHANCE_RECONSTRUCTION_LOSS
        else:
            outputs = count_private_classes(problem)
            self._chance_loss = math.log(outputs)
        flatten = PooledFlatten(problem.cut.shape)
        with seeded(problem.seed, "sparring"):
            self.network = nn.Sequential(
                flatten,
                # Without this, shrinking the activation would be enough to fool the proxy.
                nn.BatchNorm1d(flatten.size, eps=1e-6),
                nn.Linear(flatten.size, _ADVERSARY_HIDDEN_UNITS),
                nn.ReLU(),
                nn.Linear(_ADVERSARY_HIDDEN_UNITS, outputs),
            ).to(problem.device)
        # So long a schedule keeps the learning rate level, and the defence cannot win by outlasting the proxy.
        self._optimiser = CosineAdam(self.network.parameters(), _ADVERSARY_LEARNING_RATE, 100 * steps)

    def train_step(self, sent: Tensor, rows: np.ndarray) -> None:
        """Take one step on what was sent for these rows of the training split. The defence gets no gradient."""
        self._optimiser.minimise(self.row_losses(sent.detach(), rows).mean())

    def row_losses(self, sent: Tensor, rows: np.ndarray) -> Tensor:
        """The proxy's loss on each row, [n]: the ℓ1 error over that of guessing the mean, or cross-entropy.

        The cross-entropy of a row with no private label is zero.
        """
        predictions = self.network(sent)
        targets = self._targets(rows)
        if self._reconstructs_input:
            return (predictions - targets).abs().mean(1) / (targets - targets.mean(0)).abs().mean().clamp_min(1e-12)
        return F.cross_entropy(predictions, targets, ignore_index=UNLABELLED, reduction="none")

    def capped_loss(self, sent: Tensor, rows: np.ndarray) -> Tensor:
        """The mean loss, with each row's capped at chance, since a proxy that is reliably wrong leaks too."""
        return self.row_losses(sent, rows).clamp(max=self._chance_loss).mean()

    def _targets(self, rows: np.ndarray) -> Tensor:
        """What the proxy should predict for these rows."""
        if not self._reconstructs_input:
            return self._problem.read(private_labels(self._problem), rows)
        inputs = self._problem.read(self._problem.train.inputs, rows)
        if inputs.ndim == 4:  # pictures
            return adaptive_average(inputs, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)).flatten(1)
        return as_euclidean_vectors(inputs)
