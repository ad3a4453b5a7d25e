"""Giving attackers rows of the people who are tested, where a data set's own parts keep people apart.

A data set such as CelebA puts each person in one part only. An attacker who never saw a person cannot name them, so
the audit would find nothing, whatever the activation reveals.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shredder_core.data.splits import MIN_TEST_ROWS, SplitIndices
from shredder_core.errors import counted
from shredder_core.spec.leaks import MAX_UNSEEN_SHARE
from shredder_core.spec.scenario import UNLABELLED


class SharedClasses(NamedTuple):
    """Splits whose attack and test rows have the same private classes."""

    indices: SplitIndices
    private: dict[str, np.ndarray]
    """Each private label's class for every row, by the label's name."""
    notices: tuple[str, ...]


def share_tested_classes(indices: SplitIndices, private: Mapping[str, np.ndarray]) -> SharedClasses:
    """Move test rows to the attack split, for each private label whose tested classes that split lacks.

    Attack rows of classes that are never tested then lose that label, since they would only teach an attacker wrong
    answers. They still serve the other labels and the decoders.
    """
    random = np.random.default_rng(0)
    attack = indices["attack"]
    test = indices["test"]
    shared_names = []
    notices = []
    for name, labels in private.items():
        unseen_share = _unseen_share(labels[attack], labels[test])
        if unseen_share <= MAX_UNSEEN_SHARE:
            continue
        cause = f"Of the test rows, {unseen_share:.0%} belong to classes of {name} that the attack split lacked"
        is_moved = _rows_to_move(labels[attack], labels[test])
        if (~is_moved).sum() < MIN_TEST_ROWS:
            notices.append(f"{cause}, and they are too few to share. No attacker can name those classes.")
            continue
        attack = random.permutation(np.concatenate([attack, test[is_moved]]))
        test = test[~is_moved]
        shared_names.append(name)
        notices.append(
            f"{cause}, so {counted(is_moved.sum(), 'test row')} moved to the attack split. Attackers learn each "
            "tested class from some of its rows, and are graded on the others."
        )

    relabelled = dict(private)
    for name in shared_names:
        relabelled[name] = _without_untested_classes(private[name], attack, test)
    return SharedClasses(indices | {"attack": attack, "test": test}, relabelled, tuple(notices))


def _unseen_share(attack_labels: np.ndarray, test_labels: np.ndarray) -> float:
    labelled = test_labels[test_labels != UNLABELLED]
    return float(np.isin(labelled, attack_labels, invert=True).sum() / max(1, len(labelled)))


def _rows_to_move(attack_labels: np.ndarray, test_labels: np.ndarray) -> np.ndarray:
    """Mark the test rows that even out each class which has over twice as many test rows as attack rows."""
    attack_counts = Counter(attack_labels.tolist())
    quotas = {
        label: (count - attack_counts[label] + 1) // 2
        for label, count in Counter(test_labels.tolist()).items()
        if label != UNLABELLED and count > 2 * attack_counts[label]
    }
    is_moved = np.zeros(len(test_labels), bool)
    for row, label in enumerate(test_labels.tolist()):  # The test split is shuffled, so the first rows will do.
        if quotas.get(label):
            is_moved[row] = True
            quotas[label] -= 1
    return is_moved


def _without_untested_classes(labels: np.ndarray, attack: np.ndarray, test: np.ndarray) -> np.ndarray:
    tested_classes = np.setdiff1d(labels[test], [UNLABELLED])
    if len(tested_classes) < 2:  # The attacker would have nothing to choose between.
        return labels
    kept = labels.copy()
    kept[attack[np.isin(labels[attack], tested_classes, invert=True)]] = UNLABELLED
    return kept
