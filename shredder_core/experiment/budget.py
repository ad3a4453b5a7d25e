"""Choosing the strongest setting of a knob that keeps within a budget of accuracy."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from shredder_core.ml.statistics import paired_margin
from shredder_core.spec.methods import Knob
from shredder_core.spec.report import Trial

Result = TypeVar("Result")
# The search stops once a setting that fits and one that does not are this close, as a ratio.
_CLOSE_ENOUGH = 1.12
_STRIDE = 4


def can_tell(rows: int, points: float) -> bool:
    """Is a hold-out of this size large enough? Not if its margin would take half the budget with nothing lost."""
    return 100 * paired_margin(np.zeros(rows)) <= points / 2


def search(
    knob: Knob, points: float, tries: int, attempt: Callable[[float], tuple[Trial, Result]]
) -> tuple[list[Trial], Trial, Result]:
    """All trials, and the strongest that fits with its result. If none fits, the one that loses least."""
    trials: list[Trial] = []
    best: tuple[Trial, Result] | None = None
    value: float | None = knob.values[len(knob.values) // 2]
    while value is not None:
        trial, result = attempt(value)
        trials.append(trial)
        if best is None or _rank(trial) > _rank(best[0]):
            best = trial, result
        value = _next(knob, points / 100, trials, tries) if len(trials) < tries else None
    assert best is not None
    return trials, *best


def _rank(trial: Trial) -> tuple[bool, float]:
    return trial.fits, trial.value if trial.fits else -trial.loss


def _next(knob: Knob, budget: float, trials: list[Trial], tries: int) -> float | None:
    def strength(value: float) -> float:
        return value / (1 - value) if knob.is_share else value

    strongest = max((trial for trial in trials if trial.fits), key=lambda trial: trial.value, default=None)
    above = [trial for trial in trials if not trial.fits and (strongest is None or trial.value > strongest.value)]
    weakest = min(above, key=lambda trial: trial.value, default=None)
    if weakest is None:
        assert strongest is not None
        aim = min(strength(knob.limit), strength(strongest.value) * _STRIDE)
    elif strongest is None:
        # The last try is no privacy term at all, the nearest that the method can come.
        aim = 0 if len(trials) == tries - 1 else strength(weakest.value) / _STRIDE
    elif strength(weakest.value) <= strength(strongest.value) * _CLOSE_ENOUGH or strongest.value == 0:
        return None
    else:
        # Loss grows roughly as a power of the knob, so aim where that line meets the budget.
        low, high = (max(trial.loss + trial.margin, budget / 20) for trial in (strongest, weakest))
        share = math.log(0.97 * budget / low) / math.log(high / low) if low < budget < high else 0.5
        aim = strength(strongest.value) * (strength(weakest.value) / strength(strongest.value)) ** min(
            0.8, max(0.2, share)
        )
    value = round(1 - float(f"{1 / (1 + aim):.3g}"), 9) if knob.is_share else float(f"{aim:.3g}")
    return None if any(trial.value == value for trial in trials) else value
