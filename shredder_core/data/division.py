"""Dividing a user's rows into the four splits, with all that their network and their private labels call for."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shredder_core.data.identities import share_tested_classes
from shredder_core.data.splits import Split, SplitIndices, Splits, split_indices
from shredder_core.data.unseen_holdout import HoldoutChoice, hold_out_unseen_rows
from shredder_core.errors import ShredderError
from shredder_core.spec.scenario import UNLABELLED
from shredder_core.system import limits

# The attack and test splits each need this many rows of each private label.
MIN_PRIVATE_ROWS = 5


@dataclass(frozen=True)
class LabelledRows:
    """What decides how rows are divided. Each array has a value for every row."""

    public: np.ndarray
    private: Mapping[str, np.ndarray]
    """Each private label's classes, by its name. The first is the one that defences aim at."""
    parts: np.ndarray
    """train, val or test."""

    @property
    def first_private(self) -> np.ndarray | None:
        return next(iter(self.private.values()), None)

    def plain_indices(self) -> SplitIndices:
        """Return the splits that the parts alone give. Further private labels have no say in them."""
        return split_indices(self.public, self.first_private, self.parts)

    def with_inputs(self, inputs: np.ndarray) -> Split:
        """Return all the rows as one split."""
        return Split(inputs, self.public, self.first_private, tuple(self.private.values())[1:])


@dataclass(frozen=True)
class Division:
    """The rows of each split, and what the user should know of how they were chosen."""

    rows: LabelledRows
    indices: SplitIndices
    holdout_is_unseen: bool
    notices: tuple[str, ...]

    def splits(self, inputs: np.ndarray) -> Splits:
        """Divide the inputs, with their labels."""
        return Splits.of(self.rows.with_inputs(inputs), self.indices)


def divide_rows(rows: LabelledRows, *, trained_elsewhere: bool) -> Division:
    """Choose the four splits.

    Args:
        rows: The labels and the parts.
        trained_elsewhere: Whether the network comes with weights, which may have been trained on the train part.

    Raises:
        ShredderError: If there are too few rows, too few that have a private label, or too many classes.
    """
    limits.check_classes(len(np.unique(rows.public)), "The public label")
    for name, labels in rows.private.items():
        limits.check_classes(len(np.unique(labels[labels != UNLABELLED])), f"The private label ({name})")
    holdout = HoldoutChoice(rows.plain_indices(), is_unseen=True)
    if trained_elsewhere:
        holdout = hold_out_unseen_rows(holdout.indices, rows.public, rows.first_private, rows.parts)
    shared = share_tested_classes(holdout.indices, rows.private)
    for name, labels in shared.private.items():
        if min((labels[shared.indices[split]] != UNLABELLED).sum() for split in ("attack", "test")) < MIN_PRIVATE_ROWS:
            raise ShredderError(
                f"There are too few rows to audit: hardly any in the attack or test split has a private label ({name})."
            )
    relabelled = LabelledRows(rows.public, shared.private, rows.parts)
    return Division(relabelled, shared.indices, holdout.is_unseen, (*holdout.notices, *shared.notices))
