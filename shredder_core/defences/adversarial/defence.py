"""Adversarial training: the network is retrained to raise the loss of a proxy attacker that learns alongside it.

This is the usual baseline of adversarial representation learning, and follows no single paper. With a the retrained
edge's activation and CE cross-entropy:

    sent = a
    loss = CE(public) − λ · CE(private)

CE(private) is the proxy's, and is capped at chance for each input.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.defences.shared.settings import AdversarialSettings
from shredder_core.defences.shared.training import retrain, trainable_copy
from shredder_core.ml.defence import Defence, FitResult, Problem, Site

ConfusionMeasure = Callable[[ProxyAdversary, Tensor, np.ndarray], Tensor]
"""Says how confused a proxy is by a batch's activations, given the batch's row numbers."""


def build(site: Site, settings: AdversarialSettings) -> Defence:
    """Make the defence untrained: a copy of the network."""
    return trainable_copy(site)


def fit(
    problem: Problem, settings: AdversarialSettings, measure_confusion: ConfusionMeasure = ProxyAdversary.capped_loss
) -> FitResult:
    """Retrain a copy of the network. The proxy takes one step before each of the network's."""
    defence = build(problem, settings)
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort)
    proxy = ProxyAdversary(problem, schedule.steps)

    def loss(activation: Tensor, rows: np.ndarray) -> Tensor:
        proxy.train_step(activation, rows)
        cross_entropy = problem.cross_entropy(defence.cloud(activation), rows)
        confusion = measure_confusion(proxy, activation, rows)
        return cross_entropy - settings.lambda_ * confusion

    return retrain(problem, settings, schedule, defence, loss)
