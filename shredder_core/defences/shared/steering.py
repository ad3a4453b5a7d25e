"""Spending a budget in one training: steering a value while the defence learns, and calibrating it afterwards.

Example:
    steering = Steering(problem.budget, schedule, start=settings.lambda_, low=1e-3, high=10)
    for step, rows in enumerate(batches, 1):
        optimiser.minimise(cross_entropy(rows) + steering.value * privacy_term(rows))
        if steering.is_due(step):
            steering.update(defence)
    noise_factor = calibrate(problem.budget, lambda factor: with_noise_times(defence, factor))
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from shredder_core.ml.defence import Allowance, Defence
from shredder_core.spec.schedule import STEERING_QUERIES_PER_ROW, Schedule

_UPDATES = 24
_MIN_STEPS_BETWEEN_UPDATES = 4
# After this share of the steps, the learning rate is too low for a defence to follow a change.
_LAST_UPDATE_SHARE = 0.92
_MIN_QUERIES = 256
# The gain falls to this share of its first value, so that the errors of the last estimates are averaged out.
_FINAL_GAIN_SHARE = 0.3

# Calibration aims at this share of the allowance, and stops at a defence that fits and spends at least the second.
_TARGET_SPENT = 0.99
_ENOUGH_SPENT = 0.97
_MAX_MEASUREMENTS = 7
# Until two measurements show better, the charge is taken to grow as this power of the strength.
_USUAL_POWER = 2.0
_MIN_POWER = 0.3
_MIN_SPENT = 0.05


class Steering:
    """A positive value that rises while a defence spends less than its allowance, and falls while it spends more.

    The value may be the weight of a privacy term, which makes it a Lagrange multiplier, or a scale of noise.

    Args:
        allowance: `Problem.budget`.
        schedule: The training's schedule, which sets when the value is updated and how many rows each update measures.
        start: The first value.
        low: The least value.
        high: The greatest value.
        gain: The most that one early update changes the value's logarithm by. About 0.5 suits a weight, which the
            defence follows slowly, and 0.25 a scale, which acts at once.
        wait: The share of the steps before the first update, in which the defence learns to answer at all.
    """

    def __init__(
        self,
        allowance: Allowance,
        schedule: Schedule,
        *,
        start: float,
        low: float,
        high: float,
        gain: float = 0.5,
        wait: float = 0.1,
    ) -> None:
        self.value = start
        self._allowance = allowance
        self._low = low
        self._high = high
        self._gain = gain
        first, last = wait * schedule.steps, _LAST_UPDATE_SHARE * schedule.steps
        updates = max(1, min(_UPDATES, int((last - first) / _MIN_STEPS_BETWEEN_UPDATES)))
        self._due_steps = {round(first + (last - first) * number / updates) for number in range(1, updates + 1)}
        training_rows = schedule.steps * schedule.members * schedule.batch_size
        self._queries = max(_MIN_QUERIES, round(STEERING_QUERIES_PER_ROW * training_rows / updates))
        self._updates_done = 0

    def is_due(self, steps_done: int) -> bool:
        """Say whether `update` should be called after this many steps."""
        return steps_done in self._due_steps

    def update(self, defence: Defence) -> None:
        """Estimate what the defence spends as it stands, and move `value`. It must be in evaluation mode."""
        unspent = 1 - self._allowance.estimate_spent(defence, self._queries)
        progress = self._updates_done / len(self._due_steps)
        gain = self._gain * (1 - (1 - _FINAL_GAIN_SHARE) * progress)
        self.value = min(self._high, max(self._low, self.value * math.exp(gain * max(-1, min(1, unspent)))))
        self._updates_done += 1


class _Measurement(NamedTuple):
    strength: float
    spent: float


def calibrate(
    allowance: Allowance, defence_at: Callable[[float], Defence], *, low: float = 1 / 8, high: float = 2
) -> float:
    """Find the strength at which a trained defence spends its allowance, with no further training.

    Args:
        allowance: `Problem.budget`.
        defence_at: Gives the defence at a strength, such as a factor on its noise. At 1 it is as it was trained.
        low: The least strength.
        high: The greatest strength.

    Returns:
        The greatest strength that was measured to keep the budget, or else the one that was charged least.
    """
    measured: list[_Measurement] = []
    strength = 1.0
    while len(measured) < _MAX_MEASUREMENTS and all(strength != earlier.strength for earlier in measured):
        measured.append(_Measurement(strength, allowance.spent(defence_at(strength))))
        if _ENOUGH_SPENT <= measured[-1].spent <= 1:
            break
        is_last_chance = len(measured) == _MAX_MEASUREMENTS - 1 and all(each.spent > 1 for each in measured)
        strength = low if is_last_chance else min(high, max(low, _next_strength(measured)))
    if fitting := [each.strength for each in measured if each.spent <= 1]:
        return max(fitting)
    return min(measured, key=lambda each: each.spent).strength


def _next_strength(measured: list[_Measurement]) -> float:
    """Estimate where the charge meets the allowance, taking it to be a power of the strength."""
    fitting = max((each for each in measured if each.spent <= 1), default=None)
    failing = min((each for each in measured if each.spent > 1 and (not fitting or each > fitting)), default=None)
    if fitting and failing:
        position = _log_ratio(_TARGET_SPENT, fitting.spent) / _log_ratio(failing.spent, fitting.spent)
        return fitting.strength * (failing.strength / fitting.strength) ** min(0.9, max(0.1, position))
    latest = measured[-1]
    power = _USUAL_POWER
    if len(measured) > 1:
        earlier = measured[-2]
        power = max(_MIN_POWER, _log_ratio(latest.spent, earlier.spent) / math.log(latest.strength / earlier.strength))
    return latest.strength * math.exp(_log_ratio(_TARGET_SPENT, latest.spent) / power)


def _log_ratio(spent: float, other: float) -> float:
    """The logarithm of a ratio of two charges, either of which may be negative."""
    return math.log(max(spent, _MIN_SPENT) / max(other, _MIN_SPENT))
