"""What differs between kinds of input when they are reconstructed. `inversions.py` lists the cases."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.measures import MeasureName
from shredder_core.spec.query_trace import Display
from shredder_core.system.arrays import Arrays

Measures = dict[str, float]
"""How good reconstructions are, by the names of the report's fields: `ssim`, `words` and so on."""


class Recovery(NamedTuple):
    """What an attacker makes of one query."""

    display: Display | None = None
    ssim: float | None = None


class Inversion(ABC):
    """The decoders of one kind of input, and how they are scored."""

    main_measure: MeasureName
    """The measure to quote where there is room for only one."""
    display_version: tuple[int, ...] = ()
    """Changes with what `display` returns, so that the cache gives no samples of an earlier form."""
    uses_public_inputs = False
    """True if the attacker has few inputs of its own, and public ones can stand in for more."""
    public_sources: int | None = None
    """How many photographs those public inputs are crops of."""
    own_sources: int | None = None
    """How many photographs the attacker's own inputs are crops of, if they are."""

    def __init__(self, prepared: PreparedCut, scored_rows: int) -> None:
        self._prepared = prepared
        self.scored_rows = scored_rows
        """Reconstructions are scored on this many rows from the start of the test split."""

    @abstractmethod
    def target_of(self, inputs: Tensor) -> Tensor:
        """Return what a perfect decoder would output for a batch of the network's inputs."""

    def targets(self, split: Split) -> Rows:
        """Return the same for a whole split."""
        return LazyRows(self.target_of, split.inputs, "cpu")

    def comparable_inputs(self, split: Split) -> Rows:
        """Return a split's inputs in a form whose distances mean something, for the estimate of mutual information."""
        return split.inputs

    def public_inputs(self, seed: int) -> np.ndarray:
        """Return public inputs for the residual decoder to train on as well. Only for `uses_public_inputs`."""
        raise NotImplementedError

    @abstractmethod
    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        """Return the main measure for each row of a batch."""

    @abstractmethod
    def score_rows(self, reconstructions: Rows) -> Arrays:
        """Score each reconstruction of the test split, by each measure."""

    def summarise(self, row_scores: Arrays) -> Measures:
        """Turn what `score_rows` returned into the report's figures."""
        return {measure: float(scores.mean()) for measure, scores in row_scores.items()}

    def details(self, scores: Arrays, clean_scores: Arrays) -> dict[str, Any]:
        """Return any further fields of the report's section, given `score_rows` with the defence and without."""
        return {}

    @abstractmethod
    def recoveries(self, reconstructions: Tensor, inputs: Tensor) -> list[Recovery]:
        """Show what was recovered of each of these inputs."""

    @abstractmethod
    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        """Turn reconstructions of these test rows into the array that a page shows."""

    def display_inputs(self, rows: np.ndarray) -> np.ndarray:
        """Turn these test inputs into the array that a page shows."""
        return self.display(as_tensor(self.targets(self._prepared.splits.test)[rows]), rows)

    def clip(self, reconstructions: Tensor) -> Tensor:
        """Bring a plug-in attack's reconstructions into the range that `score_rows` expects."""
        return reconstructions


class TrainedInversion(Inversion):
    """An inversion whose decoders are networks that are trained by gradient descent."""

    @abstractmethod
    def architectures_for(self, sent_shape: tuple[int, ...]) -> list[str]:
        """Return the names of the first pass's architectures that suit what is sent."""

    @abstractmethod
    def build(self, architecture: str, sent_shape: tuple[int, ...]) -> AttackerNetwork:
        """Build an untrained decoder of the first pass."""

    @abstractmethod
    def build_residual(self, sent_shape: tuple[int, ...], width: int) -> AttackerNetwork:
        """Build the untrained decoder of the second pass."""

    @abstractmethod
    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        """Return the training loss of a batch."""
