"""The four disjoint splits that keep an audit honest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shredder_core.errors import ShredderError
from shredder_core.spec.scenario import UNLABELLED
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.digest import digest

SPLITS = ("train", "holdout", "attack", "test")
ATTACK_SHARE = 0.2
HOLDOUT_SHARE = 0.1
TEST_SHARE = 0.2
MIN_FOR_TESTING, MIN_FOR_LEARNING = 20, 80


@dataclass(frozen=True)
class Split:
    inputs: np.ndarray
    """[n, channels, height, width]: bytes (0 to 255), or floats that the network takes as they are."""
    public: np.ndarray
    private: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.public)

    def take(self, rows: np.ndarray) -> "Split":
        private = None if self.private is None else self.private[rows]
        return Split(take_rows(self.inputs, rows), self.public[rows], private)

    @cached_property
    def inputs_key(self) -> str:
        return digest(self.inputs.shape, self.inputs.dtype.str, np.ascontiguousarray(self.inputs).data)

    @property
    def key(self) -> str:
        private = None if self.private is None else self.private.tobytes()
        return digest(self.inputs_key, self.public.tobytes(), private)


@dataclass(frozen=True)
class Splits:
    train: Split
    """What the network's weights and the defence learn from."""
    holdout: Split
    """Where every gate and every choice of a knob is made."""
    attack: Split
    """What attackers learn from."""
    test: Split
    """Only ever reported."""

    def named(self) -> dict[str, Split]:
        return {name: getattr(self, name) for name in SPLITS}

    @property
    def key(self) -> str:
        return digest([split.key for split in self.named().values()])


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, on disk if it is large."""
    pieces = 1 + len(rows) * values[:1].nbytes // (8 << 20)
    return concatenate_batches(values[piece] for piece in np.array_split(rows, pieces))


def set_aside(strata: np.ndarray, share: float, *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Positions to keep, and a `share` to set aside with every stratum in proportion. Both shuffled.

    Unlike scikit-learn's stratified split, this accepts strata of a single row.
    """
    random = np.random.default_rng(seed)
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    quota = np.floor(np.arange(len(order) + 1) * share + 0.5)
    aside = np.diff(quota) > 0
    return random.permutation(order[~aside]), random.permutation(order[aside])


def divide(strata: np.ndarray, *, seed: int = 0) -> dict[str, np.ndarray]:
    """Positions of the train, holdout and attack splits among rows that are not for testing."""
    defender, attack = set_aside(strata, ATTACK_SHARE, seed=seed)
    train, holdout = set_aside(strata[defender], HOLDOUT_SHARE, seed=seed)
    return {"train": defender[train], "holdout": defender[holdout], "attack": attack}


def split_indices(public: np.ndarray, private: np.ndarray | None, parts: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of each of the four splits, honouring the `parts` (train, val, test) that the data came in.

    Test rows are the test split, or else the val rows are, or else a stratified share. Beside test rows, val
    rows are the hold-out, since a network's own training has not seen them.
    """
    if len(np.unique(public)) < 2:
        raise ShredderError("The public label has only one class, so there is no question to answer. Give two or more.")
    strata = np.unique(np.stack([public] if private is None else [public, private]), axis=1, return_inverse=True)[
        1
    ].ravel()
    random = np.random.default_rng(0)
    rest, holdout, test = (random.permutation(np.flatnonzero(parts == part)) for part in ("train", "val", "test"))
    if not len(test):
        holdout, test = test, holdout
    if not (len(test) and len(rest)):
        (rest, test), holdout = set_aside(strata, TEST_SHARE), holdout[:0]
    if len(holdout) < MIN_FOR_TESTING:
        rest, holdout = np.concatenate([rest, holdout]), holdout[:0]
    if len(test) < MIN_FOR_TESTING or len(rest) < MIN_FOR_LEARNING:
        raise ShredderError(
            f"There are too few rows to audit: {len(rest):,} to learn from and {len(test):,} to test on. At least "
            f"{MIN_FOR_LEARNING} and {MIN_FOR_TESTING} are needed, and thousands give useful margins."
        )
    found = {name: rest[rows] for name, rows in divide(strata[rest]).items()} | {"test": test}
    if len(holdout):
        found |= {"train": np.concatenate([found["train"], found["holdout"]]), "holdout": holdout}
    if private is not None and min((private[found[name]] != UNLABELLED).sum() for name in ("attack", "test")) < 5:
        raise ShredderError(
            "There are too few rows to audit: hardly any in the attack or test split has a private label."
        )
    return found
