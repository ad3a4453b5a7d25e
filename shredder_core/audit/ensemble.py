"""Combining several classifiers' scores into one attacker's evidence.

Picking the single best on a few validation rows often picks the wrong one. A weighted sum needs no such luck, and it is
usually better than its best member.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit.private_label import PrivateLabel

_TEMPERATURES = np.geomspace(0.05, 8, 12)
# No member may rule a class out by more than this many nats, so that one confident mistake cannot outvote the rest.
_MAX_EVIDENCE = 15.0
# How strongly the weights are drawn to those of a plain average. It matters only where validation rows are few.
_PULL_TO_AVERAGE = 4.0
_NEWTON_STEPS = 10
_RULED_OUT = -1e4


class Evidence(NamedTuple):
    """An attacker's evidence for each class, as private_label.py describes it. Both are [rows, classes]."""

    validation: Tensor
    test: Tensor


@dataclass(frozen=True)
class Member:
    """One classifier's evidence. That for the test rows is computed when it is needed, since it may be large."""

    validation: Tensor
    test: Callable[[], Tensor]


def calibrated(label: PrivateLabel, validation: Tensor, test: Callable[[], Tensor], *, balanced: bool) -> Member:
    """Turn a classifier's scores into evidence, at the temperature that suits the validation rows.

    `balanced` says that it was trained as if all classes were equally common.
    """
    log_prior = torch.zeros(label.classes) if balanced else label.log_prior

    def log_probabilities(scores: Tensor, temperature: float) -> Tensor:
        return (temperature * scores.nan_to_num(0, 0, 0)).log_softmax(1)

    def loss(temperature: float) -> float:
        bounded = log_probabilities(validation, temperature).clamp_min(-_MAX_EVIDENCE)
        if balanced:
            return label.validation.balanced_loss(bounded)
        return float(F.nll_loss(bounded, torch.as_tensor(label.validation.private)))

    temperature = min(_TEMPERATURES, key=loss)

    def evidence(scores: Tensor) -> Tensor:
        return log_probabilities(scores, temperature).clamp_min(-_MAX_EVIDENCE) - log_prior

    return Member(evidence(validation), lambda: evidence(test()))


def combine(label: PrivateLabel, members: Sequence[Member]) -> Evidence:
    """Weigh the members so that their sum has the least balanced cross-entropy on the validation rows."""
    known = torch.as_tensor(label.validation.known_classes)
    # The last feature lets the sum lean towards the rare classes, or away from them.
    features = torch.stack(
        [*(member.validation for member in members), label.log_prior.expand_as(members[0].validation)], 2
    )
    weights = _fit_weights(features.double(), known, label).float()
    test = weights[-1] * label.log_prior
    for weight, member in zip(weights, members, strict=False):
        test = test + weight * member.test()
    return Evidence(*(scores.masked_fill(~known, _RULED_OUT) for scores in (features @ weights, test)))


def _fit_weights(features: Tensor, known: Tensor, label: PrivateLabel) -> Tensor:
    """Fit a multinomial logistic regression on [rows, classes, features] by Newton's method."""
    rows, _, count = features.shape
    shares = torch.as_tensor(label.validation.balancing_weights)
    # Scaled thus, the weights add up to the number of equal rows that would be as informative.
    row_weights = shares / shares.square().sum().clamp_min(1e-12)
    average = torch.tensor([*(1 / (count - 1) for _ in range(count - 1)), 0], dtype=torch.float64)
    true_features = features[torch.arange(rows), torch.as_tensor(label.validation.private)]

    def log_partition(weights: Tensor) -> tuple[Tensor, Tensor]:
        scores = (features @ weights).masked_fill(~known, _RULED_OUT)
        return scores.logsumexp(1), scores.softmax(1)

    def objective(weights: Tensor) -> float:
        cross_entropy = row_weights @ (log_partition(weights)[0] - true_features @ weights)
        return float(cross_entropy + _PULL_TO_AVERAGE / 2 * (weights - average).square().sum())

    weights = average
    for _ in range(_NEWTON_STEPS):
        probabilities = log_partition(weights)[1][:, :, None]
        expected = (probabilities * features).sum(1)  # [rows, features]
        gradient = row_weights @ (expected - true_features) + _PULL_TO_AVERAGE * (weights - average)
        deviations = ((features - expected[:, None]) * (probabilities * row_weights[:, None, None]).sqrt()).flatten(
            0, 1
        )
        step = torch.linalg.solve(deviations.T @ deviations + _PULL_TO_AVERAGE * torch.eye(count), gradient)
        # A whole step can overshoot where the members are nearly certain.
        weights = min((weights - length * step for length in (1, 0.3, 0)), key=objective)
    return weights
