"""What a bound in bits means for any attacker."""

import numpy as np


def fano_ceiling(bits: float, commonest: float) -> float:
    """The highest average accuracy that `bits` allow, where guessing blind is right a share `commonest` of the time.

    By Fano's inequality, an accuracy a needs at least KL(Bernoulli(a) ‖ Bernoulli(commonest)) of information.
    """
    if commonest >= 1 or bits >= -np.log2(commonest):
        return 1.0
    accuracies = np.linspace(commonest, 1, 100_001)[:-1]
    needed = accuracies * np.log2(accuracies / commonest) + (1 - accuracies) * np.log2(
        (1 - accuracies) / (1 - commonest)
    )
    return float(np.interp(bits, needed, accuracies, right=1))
