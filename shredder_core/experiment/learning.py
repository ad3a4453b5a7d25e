"""The learning stage of a run: fitting its defence once, or several times in order to meet a budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import TypeAdapter

from shredder_core.errors import ShredderError
from shredder_core.experiment import budget
from shredder_core.experiment.holdout import AccuracyLoss, HoldOut
from shredder_core.ml.defence import Defence, Diverged, FitResult, Problem
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.methods import Method
from shredder_core.spec.report import Budget, Epoch, Report, Trial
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
        self._problem = replace(problem, effort=report.request.effort or "standard")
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
        """Search the knob for the strongest defence that loses at most `points` on the hold-out split."""
        knob = self._method.knob
        assert knob is not None
        conclusive = budget.is_conclusive(len(self._holdout), points)
        record = self._report.budget = Budget(points=points, met=False, conclusive=conclusive, trials=[])
        record.holdout_accuracy = self._holdout.clean_accuracy()
        max_trials = budget_tries(self._problem.cut, self._method)

        def within_budget(defence: Defence) -> bool:
            return 100 * self._holdout.loss(defence, draws=1).mean <= points

        problem = replace(self._problem, within_budget=within_budget)

        def try_value(value: float) -> budget.Attempt[_Candidate | Diverged]:
            done = len(record.trials)
            stage = f"Trying {self._method.symbol} = {value:g} (try {done + 1} of at most {max_trials})"
            span = _Span(done / max_trials, (done + 1) / max_trials)
            outcome: _Candidate | Diverged
            try:
                fit = self._fit(problem, {knob.name: value} | self._request.settings, stage, span)
            except Diverged as error:
                trial = Trial(value=value, loss=1, margin=0, fits=False)
                outcome = error
            else:
                loss = self._holdout.loss(fit.defence)
                fits = fit.shortfall is None and 100 * _charged_loss(loss, fit.defence, conclusive) <= points
                trial = Trial(value=value, loss=loss.mean, margin=loss.margin, changed=loss.changed, fits=fits)
                outcome = _Candidate(fit, self._report.settings, self._report.history)
            record.trials.append(trial)
            return budget.Attempt(trial, outcome)

        chosen = budget.search(knob, points, max_trials, try_value)
        if isinstance(chosen.outcome, Diverged):
            raise chosen.outcome
        self._report.settings = chosen.outcome.settings
        self._report.history = chosen.outcome.history
        record.met = chosen.trial.fits
        record.shortfall = chosen.outcome.fit.shortfall
        return chosen.outcome.fit


def _charged_loss(loss: AccuracyLoss, defence: Defence, conclusive: bool) -> float:
    """Return the loss that is counted against a budget."""
    if conclusive:
        return loss.mean + loss.margin
    if defence.same_representation:
        # On few rows, lucky gains hide losses. The share of changed answers is an upper bound on the loss.
        return loss.changed
    return loss.mean
