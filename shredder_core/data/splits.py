"""The four disjoint splits that keep an audit honest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shredder_core.files import digest

SPLITS = ("train", "holdout", "attack", "test")
ATTACK_SHARE = 0.2
HOLDOUT_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    inputs: np.ndarray
    """[n, channels, height, width]: bytes (0 to 255), or floats that the network takes as they are."""
    public: np.ndarray
    private: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.public)

    def take(self, rows: np.ndarray | slice) -> "Split":
        private = None if self.private is None else self.private[rows]
        return Split(self.inputs[rows], self.public[rows], private)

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
