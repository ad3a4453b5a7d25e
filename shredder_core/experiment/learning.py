"""The learning stage of a run: fitting its defence once, or several times in order to meet a budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import TypeAdapter

from shredder_core.errors import ShredderError, counted
from shredder_core.experiment import budget
from shredder_core.experiment.budget_rule import HeldOutAllowance
from shredder_core.experiment.holdout import HoldOut
from shredder_core.ml.defence import Defence, Diverged, FitResult, Problem
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.learning_record import Budget, Epoch, Trial
from shredder_core.spec.methods import Knob, Method
from shredder_core.spec.report import Report
from shredder_core.spec.request import ENGINE
from shredder_core.spec.schedule import budget_tries
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import cached_arrays
from shredder_core.system.digest import digest

_HISTORY = TypeAdapter(list[Epoch])


class _Span(NamedTuple):
    """A stretch of the learning stage, which goes from 0 to 1."""

    start: float
    end: float

    def at(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)


@dataclass(frozen=True)
class _Candidate:
    """A defence that a budget's search has fitted, with what the report says of it if it is chosen."""

    fit: FitResult
    settings: dict[str, Any]
    history: list[Epoch]


class DefenceTrainer:
    """Fits a run's defence, and fills in its report's `settings`, `history` and `budget` as it goes.

    `set_stage` is given a description and the share of learning that is done.
    """

    def __init__(
        self,
        report: Report,
        method: Method,
        problem: Problem,
        holdout: HoldOut,
        prepared: PreparedCut,
        set_stage: Callable[[str, float], None],
    ) -> None:
        self._report = report
        self._request = report.request
        self._method = method
        unseen_inputs = problem.unseen_inputs if method.white_box else None
        self._problem = replace(problem, effort=report.request.effort or "standard", unseen_inputs=unseen_inputs)
        self._holdout = holdout
        self._prepared = prepared
        self._set_stage = set_stage
        self._learned_in_this_run = False
        self.cached_seconds = 0.0
        """The time that an earlier run spent on learning which this one read from the cache."""

    def train(self) -> FitResult:
        """Fit the defence with the request's settings, or with the strongest knob that keeps its budget."""
        if self._request.budget is None:
            return self._fit(self._problem, self._request.settings, "Learning", _Span(0, 1))
        return self._fit_within_budget(self._request.budget)

    def _fit(self, problem: Problem, settings: dict[str, Any], stage: str, span: _Span) -> FitResult:
        """Fit the defence once, and replace the report's settings and history with this fit's."""
        report = self._report
        report.settings = dict(settings)
        report.history = []
        self._set_stage(stage, span.start)

        def on_epoch(epoch: float, fraction: float, defence: Defence) -> None:
            report.history.append(self._holdout.history_point(epoch, defence))
            self._set_stage(stage, span.at(fraction))

        has_learned_once = False

        def learn_once(learn: Callable[[], Arrays]) -> Arrays:
            nonlocal has_learned_once
            if has_learned_once:  # A second call would get the first one's result.
                raise ShredderError(f"{self._method.name} calls learn_once twice. Do all of that learning in one call.")
            has_learned_once = True
            return self._learn_once(learn)

        problem = replace(problem, on_epoch=on_epoch, learn_once=learn_once)
        # This seeds any layer that a defence makes without a seed of its own.
        with seeded(self._request.seed, "defence"):
            fit = self._method.implementation().fit(problem, self._method.settings.model_validate(settings))
        # Digesting a large network takes seconds, and tests show that the built-in defences leave it alone.
        if self._request.plugin and self._prepared.network_has_changed():
            raise ShredderError(
                f"{self._method.name} changed the network's own halves, so it could not be stored. "
                "Train copies of them, made with copy.deepcopy."
            )
        fit.defence.frozen()
        report.settings |= fit.resolved
        if not report.history:
            report.history = [self._holdout.history_point(0, fit.defence)]
        return fit

    def _learn_once(self, learn: Callable[[], Arrays]) -> Arrays:
        """Cache learning that does not depend on the knob.

        Its history and its time are cached with it, so that a report does not depend on which runs came before.
        """

        def learn_and_record() -> Arrays:
            started = time.perf_counter()
            arrays = learn()
            self._learned_in_this_run = True
            return arrays | {
                "_history": np.frombuffer(_HISTORY.dump_json(self._report.history), np.uint8),
                "_seconds": np.array([time.perf_counter() - started]),
            }

        arrays = cached_arrays(
            digest(ENGINE, self._prepared.key, self._request.learning_key, torch.get_num_threads()), learn_and_record
        )
        self._report.history = _HISTORY.validate_json(arrays.pop("_history").tobytes())
        seconds = arrays.pop("_seconds").item()
        if not self._learned_in_this_run:
            self.cached_seconds = seconds
        return arrays

    def _fit_within_budget(self, points: float) -> FitResult:
        """Fit the strongest defence that is charged at most `points`, and record how that went."""
        request = self._request
        knob = self._method.knob
        assert knob is not None
        allowance = HeldOutAllowance(
            self._prepared,
            points,
            request.seed,
            request.precision,
            self._problem.effort,
            has_queried=self._problem.unseen_inputs is not None,
        )
        record = self._report.budget = Budget(
            points=points,
            met=False,
            conclusive=allowance.conclusive,
            trials=[],
            holdout_accuracy=self._holdout.clean_accuracy(),
            rows=allowance.rows,
        )
        problem = replace(self._problem, within_budget=lambda defence: allowance.spent(defence) <= 1)
        settings = self._method.settings.model_validate(request.settings)
        if settings.spends_budget():
            fit = self._fit_steered(replace(problem, budget=allowance), knob, points)
            trial = _judge(fit, fit.resolved[knob.name], allowance)
            record.trials.append(trial)
        else:
            max_trials = budget_tries(problem.cut, self._method, settings)
            fit, trial = self._search(problem, knob, allowance, max_trials, record.trials)
        record.met = trial.fits
        record.shortfall = fit.shortfall
        return fit

    def _fit_steered(self, problem: Problem, knob: Knob, points: float) -> FitResult:
        """Fit a defence that spends the budget itself, in one training."""
        fit = self._fit(
            problem, self._request.settings, f"Learning within a budget of {counted(points, 'point')}", _Span(0, 1)
        )
        if fit.resolved.get(knob.name) is None:
            raise ShredderError(
                f"{self._method.name} spends its budget itself, so its fit must return the value that {knob.name} "
                "ended at in FitResult.resolved."
            )
        # The defence may have been calibrated since its last point, and the history must end at what is stored.
        history = self._report.history
        history[-1] = self._holdout.history_point(history[-1].epoch, fit.defence)
        return fit

    def _search(
        self, problem: Problem, knob: Knob, allowance: HeldOutAllowance, max_trials: int, trials: list[Trial]
    ) -> tuple[FitResult, Trial]:
        """Fit the defence at several values of its knob, adding each to `trials`, and return the best."""

        def try_value(value: float) -> budget.Attempt[_Candidate | Diverged]:
            done = len(trials)
            stage = f"Trying {self._method.symbol} = {value:g} (try {done + 1} of at most {max_trials})"
            span = _Span(done / max_trials, (done + 1) / max_trials)
            outcome: _Candidate | Diverged
            try:
                fit = self._fit(problem, {knob.name: value} | self._request.settings, stage, span)
            except Diverged as error:
                trial = Trial(value=value, loss=1, margin=0, charged=1, fits=False)
                outcome = error
            else:
                trial = _judge(fit, value, allowance)
                outcome = _Candidate(fit, self._report.settings, self._report.history)
            trials.append(trial)
            return budget.Attempt(trial, outcome)

        chosen = budget.search(knob, allowance.points, max_trials, try_value)
        if isinstance(chosen.outcome, Diverged):
            raise chosen.outcome
        self._report.settings = chosen.outcome.settings
        self._report.history = chosen.outcome.history
        return chosen.outcome.fit, chosen.trial


def _judge(fit: FitResult, value: float, allowance: HeldOutAllowance) -> Trial:
    """Charge a fitted defence by the budget's rule."""
    cost = allowance.charge(fit.defence)
    return Trial(value=value, fits=fit.shortfall is None and allowance.fits(cost), **cost._asdict())
