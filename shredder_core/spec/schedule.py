"""How much learning a cut can afford."""

import math
from dataclasses import dataclass
from functools import cached_property

from shredder_core.spec.methods import Method
from shredder_core.spec.scenario import Cut

MAX_EPOCHS = 1000
MEMBERS, MIN_MEMBERS = 20, 2
BATCH, SMALLEST_BATCH = 32, 4
STEPS, FEW_STEPS, MIN_STEPS = 900, 300, 60
TRIES, FEW_TRIES = 6, 4
# Operations that automatic settings spend on one collection: some ten seconds of a laptop's time.
_WORK = 1.5e11
_TRAINING_WORK = 5e11
# Drawing and applying noise costs about this many operations for each element.
_PER_ELEMENT = 200
_MAX_POINTS, _MIN_POINTS = 40, 12


@dataclass(frozen=True)
class Schedule:
    members: int
    batch_size: int
    epochs: float
    steps_per_epoch: float

    @property
    def steps(self) -> int:
        return max(1, round(self.epochs * self.steps_per_epoch))

    @cached_property
    def checkpoints(self) -> frozenset[int]:
        """Steps after which to measure: each epoch, within epochs if they are few, and the last."""
        if self.epochs < _MIN_POINTS:
            interval = 1 / math.ceil(_MIN_POINTS / self.epochs)
        else:
            interval = math.ceil(self.epochs / _MAX_POINTS)
        points = range(1, math.ceil(self.epochs / interval))
        return frozenset({self.steps, *(round(point * interval * self.steps_per_epoch) for point in points)})


def _affordable_rows(cut: Cut) -> float:
    return _WORK / (cut.cloud_operations + _PER_ELEMENT * cut.size)


def is_heavy(cut: Cut) -> bool:
    """Does even the smallest automatic collection cost more than it should?"""
    return _affordable_rows(cut) < MIN_MEMBERS * SMALLEST_BATCH * MIN_STEPS


def budget_tries(cut: Cut, method: Method) -> int:
    each_retrains = method.retrains and not (method.knob and method.knob.after_training)
    return FEW_TRIES if is_heavy(cut) or each_retrains else TRIES


def plan_collection(
    cut: Cut, rows: int, *, members: int | None, batch_size: int | None, epochs: float | None
) -> Schedule:
    """The sizes that are given, or automatic ones. A costly cut gives up members, then steps, then its batch."""
    affordable = _affordable_rows(cut)
    members = members or _within(MIN_MEMBERS, affordable / (STEPS * (batch_size or BATCH)), MEMBERS)
    each = affordable / min(members, MEMBERS)
    batch = batch_size or _within(SMALLEST_BATCH, 2 ** math.floor(math.log2(each / FEW_STEPS)), BATCH)
    steps_per_epoch = rows / (members * batch)
    affordable_epochs = _within(MIN_STEPS, each / batch, STEPS) / steps_per_epoch
    automatic = math.ceil(affordable_epochs) if affordable_epochs > 5 else float(f"{affordable_epochs:.2g}")
    return Schedule(members, batch, epochs or float(min(automatic, MAX_EPOCHS)), steps_per_epoch)


def plan_training(
    cut: Cut, rows: int, *, batch_size: int | None, epochs: float | None, frozen: bool = False, effort: float = 1
) -> Schedule:
    """For a defence that trains modules: through the whole network, or from the cut on if that is `frozen`."""
    each = (
        2 * cut.cloud_operations + _PER_ELEMENT * cut.size
        if frozen
        else 3 * (cut.edge_operations + cut.cloud_operations)
    )
    affordable = effort * _TRAINING_WORK / each
    batch = batch_size or _within(8, 2 ** math.floor(math.log2(affordable / FEW_STEPS * 1.5)), 64)
    affordable_epochs = _within(100, affordable / batch, round(effort * (1500 if frozen else STEPS))) * batch / rows
    return Schedule(1, batch, epochs or float(f"{min(affordable_epochs, 30):.2g}"), rows / batch)


def _within(low: int, value: float, high: int) -> int:
    return int(max(low, min(high, value)))
