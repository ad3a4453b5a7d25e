"""Scrunch: the network is retrained so that each public class's activations gather at that class's centre.

From "Scrunch: Preventing Sensitive Property Inference through Privacy-Preserving Representation Learning" (anonymous
submission), equations 1 and 2. With a the retrained edge's activation and CE the cross-entropy of the public label:

    sent        = a
    centre loss = ‖a − the centre of a's public class‖² / 2
    loss        = λ · centre loss + (1 − λ) · CE

Here a is in units of the clean activation's RMS, and the centre loss is divided by the number of values in a, so that
one λ serves every cut. The paper does neither, so its λ is far stronger than the same number here: see `from_paper`.
"""

from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.defences.scrunch import ScrunchSettings
from shredder_core.defences.shared.training import retrain, trainable_copy
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.pca import first_rows, principal_axes

# A stronger λ than this, applied at once, shrinks the activation to a constant before the cloud can follow. So training
# starts here, and reaches a stronger λ after this share of its steps.
_MAX_STARTING_LAMBDA = 0.99
_RAMP_SHARE = 0.6


def build(site: Site, settings: ScrunchSettings) -> Defence:
    """Make the defence untrained: a copy of the network."""
    return trainable_copy(site)


def fit(problem: Problem, settings: ScrunchSettings) -> FitResult:
    """Retrain a copy of the network."""
    defence = build(problem, settings)
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort)
    centres = _ClassCentres(problem, settings)
    steps = count()

    def loss(activation: Tensor, rows: np.ndarray) -> Tensor:
        labels = problem.read(problem.train.public, rows)
        offsets = centres.offsets(activation, labels)
        centres.update(offsets, labels)
        centre_loss = offsets.square().sum(1).mean() / (2 * problem.cut.size)
        cross_entropy = problem.cross_entropy(defence.cloud(activation), rows)
        lambda_ = ramped(settings.lambda_, next(steps) / schedule.steps)
        return lambda_ * centre_loss + (1 - lambda_) * cross_entropy

    return retrain(problem, settings, schedule, defence, loss)


def from_paper(paper_lambda: float, problem: Problem) -> float:
    """Return the λ that weighs the two terms as the paper's λ does, whose centre loss is in the activation's units."""
    centre_weight = paper_lambda * problem.cut.size * problem.rms**2
    return centre_weight / (centre_weight + 1 - paper_lambda)


def ramped(lambda_: float, progress: float) -> float:
    """Return the λ in force after this share of the steps. The cross-entropy's weight falls geometrically."""
    if lambda_ <= _MAX_STARTING_LAMBDA:
        return lambda_
    position = min(1.0, progress / _RAMP_SHARE)
    return float(1 - (1 - _MAX_STARTING_LAMBDA) ** (1 - position) * (1 - lambda_) ** position)


class _ClassCentres:
    """A moving centre for each public class, which starts at the mean of its clean activations."""

    def __init__(self, problem: Problem, settings: ScrunchSettings) -> None:
        self._rms = problem.rms
        self._rate = settings.centre_rate
        clean = first_rows(problem.train.activations).flatten(1)
        # A wide activation goes through a fixed autoencoder first. A linear one needs no training.
        self._projection: Tensor | None = None  # [d, code size]
        if problem.cut.size > settings.code_size:
            self._projection = principal_axes(clean, settings.code_size).axes.T.to(problem.device)

        codes = self._encode(clean.to(problem.device))
        labels = problem.read(problem.train.public, np.arange(len(codes)))
        one_hot = F.one_hot(labels, len(problem.scenario.public.classes)).float()
        self._centres = one_hot.T @ codes / one_hot.sum(0).clamp_min(1)[:, None]  # [classes, code size]

    def offsets(self, activation: Tensor, labels: Tensor) -> Tensor:
        """The vector from each row's class centre to its encoded activation."""
        return self._encode(activation) - self._centres[labels]

    @torch.no_grad()
    def update(self, offsets: Tensor, labels: Tensor) -> None:
        """Move each centre part of the way towards its class's rows in this batch."""
        class_counts = torch.bincount(labels, minlength=len(self._centres))
        self._centres.index_add_(0, labels, self._rate * offsets / (1 + class_counts[labels, None]))

    def _encode(self, activation: Tensor) -> Tensor:
        flat = activation.flatten(1) / self._rms
        return flat if self._projection is None else flat @ self._projection
