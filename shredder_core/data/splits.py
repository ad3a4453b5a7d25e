"""Dividing data into four disjoint splits, so that no figure is measured on rows that anyone learned from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shredder_core.errors import ShredderError
from shredder_core.spec.scenario import UNLABELLED
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.digest import digest

SPLIT_NAMES = ("train", "holdout", "attack", "test")
# Each share is taken from the rows that the one before it left.
TEST_SHARE = 0.2
ATTACK_SHARE = 0.2
HOLDOUT_SHARE = 0.1
MIN_TEST_ROWS = 20
MIN_LEARNING_ROWS = 80
CHUNK_BYTES = 8 * 2**20

SplitIndices = dict[str, np.ndarray]
"""The row indices of each split, by its name."""


@dataclass(frozen=True)
class Split:
    """Inputs with their labels, as class indices."""

    inputs: np.ndarray
    """[n, ...]: bytes (0 to 255), tokens, or floats that the network takes as they are."""
    public: np.ndarray
    private: np.ndarray | None = None
    other_private: tuple[np.ndarray, ...] = ()
    """One array for each of the scenario's further private labels, in their order."""
    shown_rows: int | None = None
    """How many rows at its start were framed for pages to show, if any were."""
    targets: np.ndarray | None = None
    """Each row's several labels as 0 or 1, a regression's standardised targets, or a mask of class numbers."""

    @property
    def truth(self) -> np.ndarray:
        """The right answers, against which the cloud's are judged."""
        return self.public if self.targets is None else self.targets

    def __len__(self) -> int:
        return len(self.public)

    def take(self, rows: np.ndarray) -> "Split":
        """Return a split of these rows alone."""
        private = None if self.private is None else self.private[rows]
        other_private = tuple(labels[rows] for labels in self.other_private)
        targets = None if self.targets is None else self.targets[rows]
        return Split(take_rows(self.inputs, rows), self.public[rows], private, other_private, targets=targets)

    @cached_property
    def inputs_key(self) -> str:
        """A digest of the inputs."""
        return digest(self.inputs.shape, self.inputs.dtype.str, np.ascontiguousarray(self.inputs).data)

    @property
    def key(self) -> str:
        """A digest of the inputs and all the labels."""
        private = None if self.private is None else self.private.tobytes()
        others = [*self.other_private, *([] if self.targets is None else [self.targets])]
        return digest(self.inputs_key, self.public.tobytes(), private, *(labels.tobytes() for labels in others))


@dataclass(frozen=True)
class Splits:
    """All the data of a scenario."""

    train: Split
    """The network and the defence learn from this."""
    holdout: Split
    """The defence is validated, and its settings are chosen, on this."""
    attack: Split
    """Attackers learn from this."""
    test: Split
    """The reported figures are measured on this. Nothing is learned from it or chosen by it."""

    @classmethod
    def of(cls, all_rows: Split, indices: SplitIndices) -> "Splits":
        """Divide rows into the four splits."""
        return cls(**{name: all_rows.take(rows) for name, rows in indices.items()})

    def with_targets(self, targets: np.ndarray, indices: SplitIndices) -> "Splits":
        """Add each row's targets, given the rows that each split was made of."""
        return Splits(**{name: replace(split, targets=targets[indices[name]]) for name, split in self.named().items()})

    def named(self) -> dict[str, Split]:
        """Return the splits by name, in the order of SPLITS."""
        return {"train": self.train, "holdout": self.holdout, "attack": self.attack, "test": self.test}

    @property
    def key(self) -> str:
        """A digest of all four splits."""
        return digest([split.key for split in self.named().values()])


class Partition(NamedTuple):
    """Row indices in two disjoint sets, each shuffled."""

    remaining: np.ndarray
    held_out: np.ndarray


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `values[rows]`, on disk if it is large."""
    chunk_count = 1 + len(rows) * values[:1].nbytes // CHUNK_BYTES
    return concatenate_batches(values[chunk] for chunk in np.array_split(rows, chunk_count))


def stratified_split(strata: np.ndarray, share: float, *, seed: int = 0) -> Partition:
    """Hold out a `share` of the rows, with every stratum in proportion.

    Unlike scikit-learn's stratified split, this accepts strata of a single row.
    """
    random = np.random.default_rng(seed)
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    # Going through the strata in turn, a row is held out whenever the rounded running quota goes up.
    quota = np.floor(np.arange(len(order) + 1) * share + 0.5)
    is_held_out = np.diff(quota) > 0
    return Partition(random.permutation(order[~is_held_out]), random.permutation(order[is_held_out]))


def label_strata(public: np.ndarray, private: np.ndarray | None) -> np.ndarray:
    """Number each row's stratum: its combination of a public and a private class."""
    labels = np.stack([public] if private is None else [public, private])  # [1 or 2, n]
    return np.unique(labels, axis=1, return_inverse=True)[1].ravel()


def split_learning_rows(strata: np.ndarray, *, seed: int = 0) -> SplitIndices:
    """Return the row indices of the train, holdout and attack splits, for rows that are not for testing."""
    defender, attack = stratified_split(strata, ATTACK_SHARE, seed=seed)
    train, holdout = stratified_split(strata[defender], HOLDOUT_SHARE, seed=seed)
    return {"train": defender[train], "holdout": defender[holdout], "attack": attack}


def split_indices(public: np.ndarray, private: np.ndarray | None, parts: np.ndarray) -> SplitIndices:
    """Return the row indices of each of the four splits, honouring the `parts` (train, val, test) of the rows.

    The test split is the test part, or else the val part, or else a stratified share of the rows. Beside a test
    part, the val part is the hold-out, since the network's own training has not seen it.
    """
    classes = np.unique(public).tolist()
    if len(classes) < 2 and classes != [UNLABELLED]:
        raise ShredderError("The public label has only one class, so there is no question to answer. Give two or more.")
    strata = label_strata(public, private)

    random = np.random.default_rng(0)
    learning = random.permutation(np.flatnonzero(parts == "train"))
    holdout = random.permutation(np.flatnonzero(parts == "val"))
    test = random.permutation(np.flatnonzero(parts == "test"))
    no_rows = holdout[:0]
    if not len(test):
        test = holdout
        holdout = no_rows
    if not (len(test) and len(learning)):
        learning, test = stratified_split(strata, TEST_SHARE)
        holdout = no_rows
    if len(holdout) < MIN_TEST_ROWS:
        learning = np.concatenate([learning, holdout])
        holdout = no_rows
    if len(test) < MIN_TEST_ROWS or len(learning) < MIN_LEARNING_ROWS:
        raise ShredderError(
            f"There are too few rows to audit: {len(learning):,} to learn from and {len(test):,} to test on. At least "
            f"{MIN_LEARNING_ROWS} and {MIN_TEST_ROWS} are needed, and thousands give useful margins."
        )

    indices = {name: learning[rows] for name, rows in split_learning_rows(strata[learning]).items()}
    indices["test"] = test
    if len(holdout):
        indices["train"] = np.concatenate([indices["train"], indices["holdout"]])
        indices["holdout"] = holdout
    return indices
