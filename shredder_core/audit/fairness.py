"""How differently the cloud's answers treat the groups of the private label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shredder_core.spec.scenario import UNLABELLED

_MIN_GROUP_ROWS = 20


class FairnessGaps(NamedTuple):
    """The widest gaps between two groups. A gap is None if there are not two groups to compare."""

    parity: float | None
    """Demographic parity: the gap in how often an answer is given."""
    opportunity: float | None
    """Equal opportunity: the gap in how often an answer is given to those for whom it is true."""


def fairness_gaps(answers: np.ndarray, public: np.ndarray, private: np.ndarray) -> FairnessGaps:
    """Measure the gaps in answers of [draws, n]. Groups of under 20 rows are left out.

    Of two public classes, the second is the positive one. Of more, the one with the widest gap counts.
    """
    classes = np.unique(public)
    positive_classes = classes[1:] if len(classes) == 2 else classes
    groups = [private == group for group in np.unique(private) if group != UNLABELLED]
    parity_gaps = []
    opportunity_gaps = []
    for positive in positive_classes:
        positive_rates = (answers == positive).mean(0)  # [n]
        parity_gaps.append(_gap(positive_rates, groups))
        opportunity_gaps.append(_gap(positive_rates, [group & (public == positive) for group in groups]))
    return FairnessGaps(parity=_widest(parity_gaps), opportunity=_widest(opportunity_gaps))


def _gap(rates: np.ndarray, groups: Sequence[np.ndarray]) -> float | None:
    """Return the range of the groups' mean rates. Each group is a mask over the rows."""
    means = [rates[group].mean() for group in groups if group.sum() >= _MIN_GROUP_ROWS]
    return float(np.ptp(means)) if len(means) > 1 else None


def _widest(class_gaps: Sequence[float | None]) -> float | None:
    return max((gap for gap in class_gaps if gap is not None), default=None)
