"""Scrunch: the network is retrained so that each public class's activations gather at that class's centre.

From "Scrunch: Preventing Sensitive Property Inference through Privacy-Preserving Representation Learning" (anonymous
submission), equations 1 and 2. With a the retrained edge's activation and CE the cross-entropy of the public label:

    sent        = a
    centre loss = ‖a − the centre of a's public class‖² / 2
    loss        = λ · centre loss + (1 − λ) · CE

Here a is in units of the clean activation's RMS, and the centre loss is divided by the number of values in a, so that
one λ serves every cut.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.defences.scrunch import ScrunchSettings
from shredder_core.defences.shared.training import retrain, trainable_copy
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.pca import first_rows, principal_axes


def build(site: Site, settings: ScrunchSettings) -> Defence:
    """Make the defence untrained: a copy of the network."""
    return trainable_copy(site)


def fit(problem: Problem, settings: ScrunchSettings) -> FitResult:
    """Retrain a copy of the network."""
    defence = build(problem, settings)
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort)
    centres = _ClassCentres(problem, settings)

    def loss(activation: Tensor, rows: np.ndarray) -> Tensor:
        labels = problem.read(problem.train.public, rows)
        offsets = centres.offsets(activation, labels)
        centres.update(offsets, labels)
        centre_loss = offsets.square().sum(1).mean() / (2 * problem.cut.size)
        cross_entropy = problem.cross_entropy(defence.cloud(activation), rows)
        return settings.lambda_ * centre_loss + (1 - settings.lambda_) * cross_entropy

    return retrain(problem, settings, schedule, defence, loss)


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
