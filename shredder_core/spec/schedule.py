"""Choosing the batch size and the length of learning, so that its cost is about the same at every cut.

A Shredder collection has limits for each effort. The other sizes are those of standard effort, and another effort
multiplies the automatic epochs.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from shredder_core.spec.effort import LEARNING_WORK, Effort
from shredder_core.spec.methods import Method
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.spec.settings import Settings

MAX_EPOCHS = 1000

FULL_MEMBERS = 20
"""The size of a standard Shredder collection at a cheap cut."""
FULL_BATCH = 32
FULL_STEPS = 900
ENOUGH_STEPS = 300
_MIN_MEMBERS = 2
_ENOUGH_BATCH = 8
_MIN_BATCH = 4
# A cut is heavy if a row costs more than this to send through its noise and its cloud half.
_HEAVY_OPERATIONS = 3e8


class _CollectionLimits(NamedTuple):
    """The automatic sizes of a Shredder collection at one effort. A cheap cut gets the first three."""

    members: int
    rows_per_step: int
    steps: int
    enough_steps: int
    """Rather than take fewer steps than this, a collection gives up members."""
    min_steps: int
    operations: float
    """What all its rows may cost on their way forward."""


_COLLECTION_LIMITS: dict[Effort, _CollectionLimits] = {
    "quick": _CollectionLimits(FULL_MEMBERS, 640, 300, enough_steps=150, min_steps=20, operations=5e10),
    "standard": _CollectionLimits(FULL_MEMBERS, 640, FULL_STEPS, ENOUGH_STEPS, min_steps=60, operations=6e11),
    "thorough": _CollectionLimits(100, 1600, 2000, enough_steps=600, min_steps=240, operations=2.4e12),
}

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
    """Is the cloud half so costly that even the smallest collection takes a long time?"""
    return _operations_per_noisy_row(cut) > _HEAVY_OPERATIONS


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

    As the cut gets costlier, the plan gives up batch size first, then steps, and members last. The papers' estimate of
    mutual information sees the variety of the members as noise, so their number matters most.
    """
    limits = _COLLECTION_LIMITS[effort]
    affordable_rows = limits.operations / _operations_per_noisy_row(cut)
    affordable_members = affordable_rows / (limits.enough_steps * (batch_size or _ENOUGH_BATCH))
    members = members or _clamp(affordable_members, _MIN_MEMBERS, limits.members)
    counted_members = min(members, limits.members)  # A user who asks for more accepts the time that they take.
    rows_per_member = affordable_rows / counted_members
    if not batch_size:
        smallest = _ENOUGH_BATCH if rows_per_member >= limits.enough_steps * _ENOUGH_BATCH else _MIN_BATCH
        ideal_batch = min(rows_per_member / limits.steps, limits.rows_per_step / counted_members)
        batch_size = _clamp(_power_of_two_below(ideal_batch), smallest, FULL_BATCH)
    steps_per_epoch = rows / (members * batch_size)
    if not epochs:
        exact_epochs = _clamp(rows_per_member / batch_size, limits.min_steps, limits.steps) / steps_per_epoch
        epochs = min(MAX_EPOCHS, math.ceil(exact_epochs) if exact_epochs > 5 else _two_figures(exact_epochs))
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


def _operations_per_noisy_row(cut: Cut) -> int:
    return cut.cloud_operations + _NOISE_OPERATIONS * cut.size


def _clamp(value: float, low: int, high: int) -> int:
    return int(max(low, min(high, value)))


def _power_of_two_below(value: float) -> float:
    return 2 ** math.floor(math.log2(value))


def _two_figures(value: float) -> float:
    return float(f"{value:.2g}")
