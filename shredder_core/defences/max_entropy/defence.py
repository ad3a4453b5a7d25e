"""Maximum entropy (Roy and Boddeti, CVPR 2019): the edge is retrained to leave a proxy attacker undecided.

loss = CE − λ · entropy(the proxy's guess)
"""

import numpy as np
from torch import Tensor

from shredder_core.defences.adversarial import defence as adversarial
from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.defences.shared.settings import AdversarialSettings
from shredder_core.defences.shared.training import build_retrainable
from shredder_core.ml.defence import FitResult, Problem

build = build_retrainable


def _entropy(proxy: ProxyAdversary, activation: Tensor, rows: np.ndarray) -> Tensor:
    guess = proxy.network(activation).log_softmax(1)
    return -(guess.exp() * guess).sum(1).mean()


def fit(problem: Problem, settings: AdversarialSettings) -> FitResult:
    return adversarial.fit(problem, settings, _entropy)
