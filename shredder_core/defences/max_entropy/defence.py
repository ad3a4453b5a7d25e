"""Maximum entropy: the network is retrained to leave a proxy attacker undecided, rather than wrong.

From Roy and Boddeti, "Mitigating Information Leakage in Image Representations: A Maximum Entropy Approach"
(CVPR 2019). With a the retrained edge's activation and CE the cross-entropy of the public label:

    sent = a
    loss = CE − λ · entropy(the proxy's probabilities for the private label)

Apart from that last term, it is adversarial training.
"""

import numpy as np
from torch import Tensor

from shredder_core.defences.adversarial import defence as adversarial
from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.defences.shared.settings import AdversarialSettings
from shredder_core.ml.defence import FitResult, Problem

build = adversarial.build


def fit(problem: Problem, settings: AdversarialSettings) -> FitResult:
    """Retrain a copy of the network against the proxy's entropy."""
    return adversarial.fit(problem, settings, measure_confusion=_mean_entropy)


def _mean_entropy(proxy: ProxyAdversary, activation: Tensor, rows: np.ndarray) -> Tensor:
    log_probabilities = proxy.network(activation).log_softmax(1)
    return -(log_probabilities.exp() * log_probabilities).sum(1).mean()
