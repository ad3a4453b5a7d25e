"""Everything that is measured on the hold-out split: the live history, and the gates of a budget."""

import math

import numpy as np
from torch import Tensor, nn

from shredder_core.audit import traffic, utility
from shredder_core.defences.wire import with_precision
from shredder_core.ml.batches import map_all
from shredder_core.ml.defence import Defence
from shredder_core.ml.randomness import seeded_generator
from shredder_core.ml.statistics import paired_margin
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.precision import Precision
from shredder_core.spec.report import Epoch
from shredder_core.spec.scenario import UNLABELLED

# A point of the history looks at up to this many rows, fewer where they are costly.
MAX_HISTORY_ROWS, MIN_HISTORY_ROWS, _WATCH_OPERATIONS = 2000, 12, 4e9


class HoldOut:
    def __init__(
        self, prepared: PreparedCut, seed: int, frozen: nn.Module | None, precision: Precision = "float32"
    ) -> None:
        self._prepared, self._seed, self._frozen = prepared, seed, frozen
        self._split, self._precision = prepared.splits.holdout, precision

    def __len__(self) -> int:
        return len(self._split)

    def watch(self, epoch: float, defence: Defence) -> Epoch:
        prepared, cut = self._prepared, self._prepared.cut
        cost = (
            cut.cloud_operations + 2000 * cut.size + cut.edge_operations * (defence.edge is not prepared.network.edge)
        )
        rows = max(MIN_HISTORY_ROWS, min(MAX_HISTORY_ROWS, math.ceil(_WATCH_OPERATIONS / cost)))
        clean = prepared.through_edge(defence, self._split, rows)
        # The same draw at every point, so that the curves move only because the defence does.
        sent = traffic.send(
            with_precision(defence, self._precision).mechanism,
            clean,
            seeded_generator(self._seed, "history"),
            prepared.device,
        )

        def accuracy(network: nn.Module, labels: np.ndarray) -> float:
            scores: Tensor = map_all(network, sent, prepared.device)
            labelled = max(1, (labels[:rows] != UNLABELLED).sum())
            return float((scores.argmax(1).numpy() == labels[:rows]).sum() / labelled)

        same, private = defence.same_representation, self._split.private
        return Epoch(
            epoch=round(epoch, 4),
            inverse_snr=traffic.inverse_snr(clean, sent) if same else None,
            accuracy=accuracy(defence.cloud, self._split.public),
            private_accuracy=accuracy(self._frozen, private) if same and self._frozen and private is not None else None,
        )

    def loss(self, defence: Defence, *, draws: int | None = None) -> tuple[float, float, float]:
        """The accuracy that a defence loses, the margin of that, and the share of answers that it changes."""
        prepared, labels = self._prepared, self._split.public
        draws = draws or utility.affordable_draws(defence, prepared.cut, len(self))
        rows = prepared.through_edge(defence, self._split)
        answers = utility.answers(
            with_precision(defence, self._precision), rows, seeded_generator(self._seed, "gate"), prepared.device, draws
        )
        clean = prepared.scores(self._split).argmax(1)
        differences = (clean == labels) - (answers == labels).mean(0)
        return float(differences.mean()), paired_margin(differences), float((answers != clean).mean())
