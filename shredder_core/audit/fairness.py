"""How differently the answers treat the private label's groups."""

import numpy as np

from shredder_core.spec.scenario import UNLABELLED

_FEWEST = 20


def gaps(answers: np.ndarray, public: np.ndarray, private: np.ndarray) -> tuple[float | None, float | None]:
    """The gaps in demographic parity and in equal opportunity, from answers of [draws, n].

    Each is the widest between two groups: in how often an answer is given, and in how often it is given to those
    for whom it is true. Of two classes the second is the positive one; of more, the worst counts. Groups of under
    20 rows are left out, and a gap without two groups to compare is None.
    """
    classes = np.unique(public)
    groups = [private == group for group in np.unique(private) if group != UNLABELLED]

    def widest(qualified: bool) -> float | None:
        spreads = []
        for answer in classes[1:] if len(classes) == 2 else classes:
            given = (answers == answer).mean(0)
            among = (group & (public == answer) if qualified else group for group in groups)
            rates = [given[rows].mean() for rows in among if rows.sum() >= _FEWEST]
            spreads += [float(np.ptp(rates))] if len(rates) > 1 else []
        return max(spreads, default=None)

    return widest(False), widest(True)
