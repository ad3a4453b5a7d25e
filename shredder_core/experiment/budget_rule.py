"""The one rule by which every defence is charged against a budget of accuracy.

A defence is charged its loss of accuracy, or of the task's own measure, on held-out rows, plus a one-sided 95% margin.
The margin grows with the number of answers that change, for better or worse, so a defence that changes many needs more
rows to prove its case.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from shredder_core.audit import utility
from shredder_core.data.splits import Split, take_rows
from shredder_core.defences.wire import with_precision
from shredder_core.ml.batches import Rows, map_batches
from shredder_core.ml.defence import Allowance, Defence
from shredder_core.ml.randomness import seeded_generator
from shredder_core.ml.statistics import Z95_ONE_SIDED
from shredder_core.ml.task import Scoring
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.effort import Effort
from shredder_core.spec.precision import Precision
from shredder_core.spec.schedule import budget_draws, budget_rows
from shredder_core.system.cache import concatenate_batches


class Charge(NamedTuple):
    """What a defence costs on the held-out rows. All four are fractions."""

    loss: float
    margin: float
    changed: float
    """The share of answers that differ from the clean network's, whether for better or worse."""
    charged: float
    """What counts against the budget."""


def loss_margin(variance: float, rows: int) -> float:
    """The one-sided 95% margin of a mean loss, given the variance of the rows' losses.

    One gain and one loss are added (Bonett and Price), so that a few rows never give a margin of zero.
    """
    return Z95_ONE_SIDED * math.sqrt(rows * variance + 2) / (rows + 2)


def is_conclusive(rows: int, points: float) -> bool:
    """Say whether there are enough rows: if no answer changes, the margin must fit in half the budget."""
    return 100 * loss_margin(0, rows) <= points / 2


def charge(
    scoring: Scoring, clean: np.ndarray, defended: np.ndarray, truth: np.ndarray, points: float, rows: int
) -> Charge:
    """Apply the rule to the clean answers, [n, ...], and the defended answers, [draws, n, ...].

    `rows` is the number of rows that the budget is judged on. It is more than n when these are only a sample of them.
    """
    losses = scoring.utility(clean, truth) - scoring.utility(defended, truth)  # [draws, n]
    loss = float(losses.mean())
    changed = float((1 - scoring.utility(defended, clean)).mean())
    if is_conclusive(rows, points):
        margin = loss_margin(float(losses.mean(0).var()), rows)
        return Charge(loss, margin, changed, charged=loss + margin)
    # On few rows, lucky gains hide losses. So a net gain earns nothing, and every answer that changes adds to the
    # margin, however many draws there are. The part of the margin that no defence could avoid is waived.
    margin = loss_margin(max(changed, float(np.square(losses).mean())), rows)
    return Charge(loss, margin, changed, charged=max(0, loss) + margin - loss_margin(0, rows))


class HeldOutAllowance(Allowance):
    """Charges defences on the hold-out split, and on rows of the attack split if the network never saw those.

    For a defence that `has_queried` the network, the rows that it may have asked about are left out.
    """

    def __init__(
        self,
        prepared: PreparedCut,
        points: float,
        seed: int,
        precision: Precision,
        effort: Effort,
        *,
        has_queried: bool = False,
    ) -> None:
        self.points = points
        self._prepared = prepared
        self._seed = seed
        self._precision = precision
        splits = prepared.splits
        attack_rows = prepared.first_queried_row if has_queried else len(splits.attack)
        self.rows = budget_rows(prepared.scenario, len(splits.holdout), attack_rows)
        self._draws = budget_draws(prepared.cut, self.rows, effort)
        self._sample_random = seeded_generator(seed, "budget sample")
        self._sample_order = torch.randperm(self.rows, generator=self._sample_random).numpy()
        self._rows_sampled = 0

    @property
    def conclusive(self) -> bool:
        return is_conclusive(self.rows, self.points)

    def charge(self, defence: Defence) -> Charge:
        """Judge a defence on all the rows. Every call uses the same draws, so the same defence gets the same charge."""
        return self._charge(defence, np.arange(self.rows), self._draws, seeded_generator(self._seed, "gate"))

    def fits(self, cost: Charge) -> bool:
        return self._share(cost) <= 1

    def spent(self, defence: Defence) -> float:
        return self._share(self.charge(defence))

    def estimate_spent(self, defence: Defence, queries: int) -> float:
        # Successive estimates take different rows and draws, so that their errors cancel.
        count = min(queries, self.rows)
        rows = self._sample_order.take(np.arange(count) + self._rows_sampled, mode="wrap")
        self._rows_sampled += count
        draws = max(1, min(self._draws, queries // count))
        return self._share(self._charge(defence, np.sort(rows), draws, self._sample_random))

    def _share(self, cost: Charge) -> float:
        return 100 * cost.charged / self.points

    def _charge(self, defence: Defence, rows: np.ndarray, draws: int, random: torch.Generator) -> Charge:
        """Charge a defence on these rows, which count through the hold-out split and on into the attack split."""
        prepared = self._prepared
        holdout, attack = prepared.splits.holdout, prepared.splits.attack
        in_holdout = rows < len(holdout)
        on_wire = with_precision(defence, self._precision)
        draws = draws if defence.mechanism.random else 1
        clean, defended, labels = [], [], []
        for split, chosen in ((holdout, rows[in_holdout]), (attack, rows[~in_holdout] - len(holdout))):
            if len(chosen):
                outputs = self._edge_outputs(defence, split, chosen)
                defended.append(
                    utility.sample_answers(prepared.scoring, on_wire, outputs, random, prepared.device, draws)
                )
                clean.append(prepared.scoring.answers_from(_take_sorted(prepared.scores(split), chosen)))
                labels.append(split.truth[chosen])
        answers = np.concatenate(defended, axis=1)
        return charge(prepared.scoring, np.concatenate(clean), answers, np.concatenate(labels), self.points, self.rows)

    def _edge_outputs(self, defence: Defence, split: Split, rows: np.ndarray) -> Rows:
        prepared = self._prepared
        if defence.edge is prepared.network.edge:
            return _take_sorted(prepared.activations(split), rows)
        inputs = _take_sorted(split.inputs, rows)
        return concatenate_batches(map_batches(defence.edge, inputs, prepared.device))


def _take_sorted(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `values[rows]`, with no copy if those are its first rows."""
    return values[: len(rows)] if rows[-1] == len(rows) - 1 else take_rows(values, rows)
