"""Adversarial training: the edge is retrained to raise the loss of a proxy attacker that keeps up with it.

loss = CE − λ · CE(private)
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.defences.shared.settings import AdversarialSettings
from shredder_core.defences.shared.training import build_retrainable, resolved, retrain, retrainable
from shredder_core.ml.defence import FitResult, Problem

build = build_retrainable


def fit(
    problem: Problem,
    settings: AdversarialSettings,
    confusion: Callable[[ProxyAdversary, Tensor, np.ndarray], Tensor] = ProxyAdversary.confusion,
) -> FitResult:
    defence, schedule = retrainable(problem), settings.schedule(problem.cut, len(problem.train))
    proxy = ProxyAdversary(problem, schedule.steps)

    def loss(activation: Tensor, rows: np.ndarray) -> Tensor:
        proxy.practise(activation, rows)
        return problem.utility(defence.cloud(activation), rows) - settings.lambda_ * confusion(proxy, activation, rows)

    return FitResult(
        defence, resolved=resolved(schedule), parameters=retrain(problem, settings, schedule, defence, loss)
    )
