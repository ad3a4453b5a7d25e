"""Searching for the strongest value of a defence's knob that keeps within a budget of accuracy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from shredder_core.spec.learning_record import Trial
from shredder_core.spec.methods import Knob

Outcome = TypeVar("Outcome")

# Until the budget lies between two trials, each trial is this many times stronger or weaker than the last.
_STEP_RATIO = 4
# The search stops once a value that fits and one that does not are within this ratio.
_STOP_RATIO = 1.12
# Interpolation aims a little under the budget, and keeps away from both ends of its interval.
_TARGET_SHARE_OF_BUDGET = 0.97
_MIN_POSITION = 0.2
_MAX_POSITION = 0.8


@dataclass(frozen=True)
class Attempt(Generic[Outcome]):
    """One value's trial, with whatever the caller needs if that value is chosen."""

    trial: Trial
    outcome: Outcome


def search(
    knob: Knob, points: float, max_trials: int, try_value: Callable[[float], Attempt[Outcome]]
) -> Attempt[Outcome]:
    """Return the strongest attempt that is charged at most `points`, or else the one that is charged least."""
    best = try_value(knob.values[len(knob.values) // 2])
    trials = [best.trial]
    while len(trials) < max_trials:
        value = _next_value(knob, points / 100, trials, is_last=len(trials) == max_trials - 1)
        if value is None:
            break
        attempt = try_value(value)
        trials.append(attempt.trial)
        if _is_better(attempt.trial, best.trial):
            best = attempt
    return best


def _is_better(trial: Trial, other: Trial) -> bool:
    if trial.fits != other.fits:
        return trial.fits
    if trial.fits:
        return trial.value > other.value
    return trial.charge < other.charge


def _next_value(knob: Knob, budget: float, trials: list[Trial], *, is_last: bool) -> float | None:
    """Return the value to try next, or None if the search is over. `budget` is a fraction, like a trial's loss."""
    fitting = max((trial for trial in trials if trial.fits), key=lambda trial: trial.value, default=None)
    too_strong = [trial for trial in trials if not trial.fits and (fitting is None or trial.value > fitting.value)]
    failing = min(too_strong, key=lambda trial: trial.value, default=None)
    if failing is None:
        assert fitting is not None
        strength = min(_strength(knob, knob.limit), _strength(knob, fitting.value) * _STEP_RATIO)
    elif fitting is None:
        # If nothing has fitted by the last trial, zero is the nearest that the defence can come.
        strength = 0 if is_last else _strength(knob, failing.value) / _STEP_RATIO
    else:
        low = _strength(knob, fitting.value)
        high = _strength(knob, failing.value)
        if low == 0 or high <= low * _STOP_RATIO:
            return None
        strength = low * (high / low) ** _position_of_budget(budget, fitting, failing)
    value = _rounded_value(knob, strength)
    return None if any(trial.value == value for trial in trials) else value


def _position_of_budget(budget: float, fitting: Trial, failing: Trial) -> float:
    """Estimate where the loss meets the budget, from 0 at `fitting` to 1 at `failing`.

    The loss grows roughly as a power of the knob, so this interpolates between logarithms.
    """
    smallest_loss = budget / 20
    low = max(fitting.charge, smallest_loss)
    high = max(failing.charge, smallest_loss)
    if not low < budget < high:
        return 0.5
    position = math.log(_TARGET_SHARE_OF_BUDGET * budget / low) / math.log(high / low)
    return min(_MAX_POSITION, max(_MIN_POSITION, position))


def _strength(knob: Knob, value: float) -> float:
    """Put a value on the scale on which the search multiplies and divides. For a share, that is its odds."""
    return value / (1 - value) if knob.is_share else value


def _rounded_value(knob: Knob, strength: float) -> float:
    """Invert `_strength`, to three significant figures. For a share, those are the figures of 1 − share."""
    if not knob.is_share:
        return float(f"{strength:.3g}")
    remainder = float(f"{1 / (1 + strength):.3g}")
    return round(1 - remainder, 9)
