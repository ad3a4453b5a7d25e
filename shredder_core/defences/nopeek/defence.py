"""NoPeek (Vepakomma et al., 2020): retrain so that the activation's distances say little of the input's.

loss = (1 − α) · CE + α · distance correlation(input, activation)
"""

import numpy as np
from torch import Tensor

from shredder_core.defences.nopeek import NoPeekSettings
from shredder_core.defences.shared.training import build_retrainable, resolved, retrain, retrainable
from shredder_core.ml.defence import FitResult, Problem
from shredder_core.ml.distances import as_points, distance_correlation

build = build_retrainable


def fit(problem: Problem, settings: NoPeekSettings) -> FitResult:
    defence, schedule = retrainable(problem), settings.schedule(problem.cut, len(problem.train))

    def loss(activation: Tensor, rows: np.ndarray) -> Tensor:
        dependence = distance_correlation(as_points(problem.read(problem.train.inputs, rows)), activation.flatten(1))
        return (1 - settings.alpha) * problem.utility(defence.cloud(activation), rows) + settings.alpha * dependence

    return FitResult(
        defence, resolved=resolved(schedule), parameters=retrain(problem, settings, schedule, defence, loss)
    )
