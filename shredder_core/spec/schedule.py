"""Choosing the batch size and the length of learning, so that its cost is about the same at every cut.

The sizes below are those of standard effort. Another effort multiplies the automatic epochs, and changes nothing else.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from shredder_core.spec.effort import LEARNING_WORK, Effort
from shredder_core.spec.methods import Method
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.spec.settings import Settings

MAX_EPOCHS = 1000

# The automatic sizes of a Shredder collection. A cheap cut gets the largest of each.
FULL_MEMBERS = 20
MIN_MEMBERS = 2
FULL_BATCH = 32
MIN_BATCH = 4
FULL_STEPS = 900
ENOUGH_STEPS = 300
"""Rather than take fewer steps than this, a schedule shrinks its batch."""
MIN_STEPS = 60
_COLLECTION_OPERATIONS = 1.5e11  # about ten seconds on a laptop

# The automatic sizes for a defence that trains modules.
_MAX_TRAINING_BATCH = 64
_MIN_TRAINING_BATCH = 8
_MIN_TRAINING_STEPS = 100
_FULL_FROZEN_STEPS = 1500
_MAX_TRAINING_EPOCHS = 30
_TRAINING_OPERATIONS = 5e11

# Drawing and applying noise costs about this many operations for each element.
_NOISE_OPERATIONS = 200

# How many values of the knob a budget tries.
_BUDGET_TRIES = 6
_COSTLY_BUDGET_TRIES = 4
# A budget is judged on up to this many rows, with as many draws of the noise as these limits allow at standard effort.
_BUDGET_ROWS = 10_000
_BUDGET_QUERIES = 30_000
_BUDGET_OPERATIONS = 1e11
_MIN_BUDGET_DRAWS = 2
_MAX_BUDGET_DRAWS = 8
_SAMPLING_OPERATIONS = 1000
STEERING_QUERIES_PER_ROW = 0.2
"""A defence that spends its budget itself measures this many held-out queries for each row that it trains on."""

# Roughly how many points a run's history has.
_MIN_CHECKPOINTS = 12
_MAX_CHECKPOINTS = 40


@dataclass(frozen=True)
class Schedule:
    """How long a defence learns for, and on what batches."""

    members: int
    """How many noise tensors learn side by side, each on its own batch. It is 1 for defences other than Shredder."""
    batch_size: int
    epochs: float
    steps_per_epoch: float

    @property
    def steps(self) -> int:
        return max(1, round(self.epochs * self.steps_per_epoch))

    @cached_property
    def checkpoints(self) -> frozenset[int]:
        """The steps after which the history gets a point. They are evenly spaced, and include the last step."""
        if self.epochs < _MIN_CHECKPOINTS:
            epochs_between = 1 / math.ceil(_MIN_CHECKPOINTS / self.epochs)
        else:
            epochs_between = math.ceil(self.epochs / _MAX_CHECKPOINTS)
        points = range(1, math.ceil(self.epochs / epochs_between))
        return frozenset({self.steps, *(round(point * epochs_between * self.steps_per_epoch) for point in points)})


def is_heavy(cut: Cut) -> bool:
    """Does even the smallest automatic collection cost more than a collection should?"""
    return _affordable_collection_rows(cut) < MIN_MEMBERS * MIN_BATCH * MIN_STEPS


def budget_tries(cut: Cut, method: Method, settings: Settings) -> int:
    """How many values of the knob a budget may try. It tries fewer if each one is costly."""
    if settings.spends_budget():
        return 1
    retrains_for_each_try = method.retrains and not (method.knob and method.knob.after_training)
    return _COSTLY_BUDGET_TRIES if is_heavy(cut) or retrains_for_each_try else _BUDGET_TRIES


def budget_rows(scenario: Scenario, holdout_rows: int, attack_rows: int) -> int:
    """How many rows a budget is judged on. The attack split adds to the hold-out's if the network never saw it."""
    if not scenario.trained_here:
        return holdout_rows
    return _clamp(_BUDGET_ROWS, holdout_rows, holdout_rows + attack_rows)


def budget_draws(cut: Cut, rows: int, effort: Effort) -> int:
    """How many draws of a defence's noise a budget averages over, on each of its rows."""
    queries = min(_BUDGET_QUERIES, _BUDGET_OPERATIONS / (cut.cloud_operations + _SAMPLING_OPERATIONS * cut.size))
    return _clamp(LEARNING_WORK[effort] * queries / rows, _MIN_BUDGET_DRAWS, _MAX_BUDGET_DRAWS)


def plan_collection(
    cut: Cut, rows: int, *, members: int | None, batch_size: int | None, epochs: float | None, effort: Effort
) -> Schedule:
    """Plan a Shredder collection on `rows` training inputs, choosing each size that is None.

    As the cut gets costlier, the plan gives up members first, then steps, and then batch size.
    """
    affordable_rows = _affordable_collection_rows(cut)
    members = members or _clamp(affordable_rows / (FULL_STEPS * (batch_size or FULL_BATCH)), MIN_MEMBERS, FULL_MEMBERS)
    rows_per_member = affordable_rows / min(members, FULL_MEMBERS)
    batch_size = batch_size or _clamp(_power_of_two_below(rows_per_member / ENOUGH_STEPS), MIN_BATCH, FULL_BATCH)
    steps_per_epoch = rows / (members * batch_size)
    if not epochs:
        steps = _clamp(rows_per_member / batch_size, MIN_STEPS, FULL_STEPS)
        exact_epochs = steps / steps_per_epoch
        rounded_epochs = math.ceil(exact_epochs) if exact_epochs > 5 else _two_figures(exact_epochs)
        epochs = _at_effort(rounded_epochs, effort)
    return Schedule(members, batch_size, epochs, steps_per_epoch)


def plan_training(
    cut: Cut,
    rows: int,
    *,
    batch_size: int | None,
    epochs: float | None,
    effort: Effort,
    frozen: bool = False,
    work: float = 1,
) -> Schedule:
    """Plan the training of a defence's modules on `rows` inputs, choosing each size that is None.

    `frozen` says that training starts from stored activations and leaves the network's weights alone, which is
    cheaper. `work` multiplies the operations that may be spent, for a defence that needs more than most.
    """
    if frozen:
        operations_per_row = 2 * cut.cloud_operations + _NOISE_OPERATIONS * cut.size
        full_steps = _FULL_FROZEN_STEPS
    else:
        operations_per_row = 3 * (cut.edge_operations + cut.cloud_operations)
        full_steps = FULL_STEPS
    affordable_rows = work * _TRAINING_OPERATIONS / operations_per_row
    if not batch_size:
        # The factor of 1.5 makes this the nearest power of two, roughly, rather than the one below.
        ideal_batch = _power_of_two_below(affordable_rows / ENOUGH_STEPS * 1.5)
        batch_size = _clamp(ideal_batch, _MIN_TRAINING_BATCH, _MAX_TRAINING_BATCH)
    if not epochs:
        steps = _clamp(affordable_rows / batch_size, _MIN_TRAINING_STEPS, round(work * full_steps))
        epochs = _at_effort(_two_figures(min(steps * batch_size / rows, _MAX_TRAINING_EPOCHS)), effort)
    return Schedule(members=1, batch_size=batch_size, epochs=epochs, steps_per_epoch=rows / batch_size)


def _at_effort(standard_epochs: float, effort: Effort) -> float:
    """Scale the epochs of standard effort, to a number that is short enough to show."""
    return float(f"{min(standard_epochs * LEARNING_WORK[effort], MAX_EPOCHS):.3g}")


def _affordable_collection_rows(cut: Cut) -> float:
    """How many rows a whole collection may send through the cloud half while it learns."""
    return _COLLECTION_OPERATIONS / (cut.cloud_operations + _NOISE_OPERATIONS * cut.size)


def _clamp(value: float, low: int, high: int) -> int:
    return int(max(low, min(high, value)))


def _power_of_two_below(value: float) -> float:
    return 2 ** math.floor(math.log2(value))


def _two_figures(value: float) -> float:
    return float(f"{value:.2g}")
