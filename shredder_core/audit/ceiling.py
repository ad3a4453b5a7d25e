"""Turning a bound on information, in bits, into a ceiling on any attacker's accuracy."""

import numpy as np

_GRID_STEPS = 100_000


def fano_ceiling(bits: float, majority_share: float) -> float:
    """Return the highest average accuracy that `bits` allow, on a label whose commonest class has this share.

    By Fano's inequality, an accuracy a needs at least KL(Bernoulli(a) ‖ Bernoulli(majority_share)) of information.
    """
    if majority_share >= 1 or bits >= -np.log2(majority_share):
        return 1.0
    accuracies = np.linspace(majority_share, 1, _GRID_STEPS + 1)[:-1]
    right_term = accuracies * np.log2(accuracies / majority_share)
    wrong_term = (1 - accuracies) * np.log2((1 - accuracies) / (1 - majority_share))
    return float(np.interp(bits, right_term + wrong_term, accuracies, right=1))
