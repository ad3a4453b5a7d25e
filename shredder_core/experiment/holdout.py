"""What is measured on the hold-out split while a defence learns: the points of the live chart."""

import math

import numpy as np
from torch import nn

from shredder_core.audit import traffic
from shredder_core.defences.wire import with_precision
from shredder_core.ml.batches import map_all
from shredder_core.ml.defence import Defence
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.learning_record import Epoch
from shredder_core.spec.precision import Precision
from shredder_core.spec.scenario import UNLABELLED

# A point of the history is measured on as many rows as cost this much, within the two limits.
_HISTORY_OPERATIONS = 4e9
MIN_HISTORY_ROWS = 12
MAX_HISTORY_ROWS = 2000
# A rough cost of drawing the noise and measuring it, for each value of the activation.
_NOISE_OPERATIONS = 2000


class HoldOut:
    """Measures defences on the hold-out split, so that no choice of a defence depends on the test split."""

    def __init__(
        self, prepared: PreparedCut, seed: int, frozen_attacker: nn.Module | None, precision: Precision = "float32"
    ) -> None:
        self._prepared = prepared
        self._seed = seed
        self._frozen_attacker = frozen_attacker
        self._precision = precision
        self._split = prepared.splits.holdout

    def clean_accuracy(self) -> float:
        """Return the undefended network's accuracy."""
        return float(self._prepared.scoring.utility(self._prepared.answers(self._split), self._split.truth).mean())

    def history_point(self, epoch: float, defence: Defence) -> Epoch:
        """Measure one point of the history, for a defence that is still learning."""
        clean = self._prepared.edge_outputs(defence, self._split, self._history_rows(defence))
        # Every point uses the same draw, so that the curves move only because the defence does.
        random = seeded_generator(self._seed, "history")
        sent = traffic.send(with_precision(defence, self._precision).mechanism, clean, random, self._prepared.device)
        utility = self._prepared.scoring.measure(
            defence.cloud, sent, self._split.truth[: len(sent)], self._prepared.device
        )
        point = Epoch(epoch=round(epoch, 4), inverse_snr=None, accuracy=utility)
        if defence.same_representation:
            point.inverse_snr = traffic.inverse_snr(clean, sent)
            point.private_accuracy = self._frozen_attacker_accuracy(sent)
        return point

    def _history_rows(self, defence: Defence) -> int:
        cut = self._prepared.cut
        operations_per_row = cut.cloud_operations + _NOISE_OPERATIONS * cut.size
        # The network's own edge is free, because its activations are cached.
        if defence.edge is not self._prepared.network.edge:
            operations_per_row += cut.edge_operations
        return max(MIN_HISTORY_ROWS, min(MAX_HISTORY_ROWS, math.ceil(_HISTORY_OPERATIONS / operations_per_row)))

    def _frozen_attacker_accuracy(self, sent: np.ndarray) -> float | None:
        """Score the frozen attacker on the rows whose class it has learned. None if there are none."""
        private = self._split.private
        known = self._prepared.splits.attack.private
        if self._frozen_attacker is None or private is None or known is None:
            return None
        labels = np.where(np.isin(private, known), private, UNLABELLED)[: len(sent)]
        return self._accuracy(self._frozen_attacker, sent, labels) if (labels != UNLABELLED).any() else None

    def _accuracy(self, classifier: nn.Module, sent: np.ndarray, labels: np.ndarray) -> float:
        """Return the accuracy on the labelled rows among the first `len(sent)`."""
        labels = labels[: len(sent)]
        predictions = map_all(classifier, sent, self._prepared.device).argmax(1).numpy()
        return float((predictions == labels).sum() / max(1, (labels != UNLABELLED).sum()))
