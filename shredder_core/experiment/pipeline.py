"""One run, from request to report: the one place where data, networks, defences and the audit meet."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from shredder_core.analysis.verdict import conclude
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.defences.probe import MECHANISM_PROBE, probe_mechanism
from shredder_core.defences.restoring import check_round_trip
from shredder_core.defences.wire import with_precision
from shredder_core.experiment import budget
from shredder_core.experiment.holdout import HoldOut
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence, Diverged, FitResult, Problem
from shredder_core.ml.devices import choose_device
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Budget, Cost, Epoch, Labels, Report, Trial
from shredder_core.spec.request import ENGINE, Request
from shredder_core.spec.schedule import budget_tries
from shredder_core.system.arrays import Arrays, add_prefix
from shredder_core.system.cache import cached_arrays
from shredder_core.system.digest import digest
from shredder_core.system.fork import run_in_fork

Progress = Callable[[Report], None]
"""Told of the report so far. It may raise, to stop the run."""
# Where on the progress bar learning starts and ends.
_LEARNING = (0.05, 0.55)
_HISTORY = TypeAdapter(list[Epoch])


@dataclass(frozen=True)
class RunResult:
    report: Report
    artefacts: dict[str, np.ndarray]


def run(
    request: Request,
    workload: Workload,
    progress: Progress = lambda report: None,
    device: str = "auto",
    spare_core: Callable[[], bool] = lambda: False,
) -> RunResult:
    """If there is a `spare_core` when the audit begins, the decoder trains there. The report is the same."""
    return _Experiment(request, workload, progress, device).run(spare_core)


class _Experiment:
    def __init__(self, request: Request, workload: Workload, progress: Progress, device: str) -> None:
        self._request, self._progress, self._method = (
            request,
            progress,
            METHODS.find_unchanged(request.method, request.origin),
        )
        self._prepared = PreparedCut(workload, workload.scenario.cut(request.cut), choose_device(device))
        self._baseline = Baseline(self._prepared)
        self._report = Report.pending(request)
        self._recalled_seconds, self._learned_once = 0.0, False
        self._report.status = "running"
        scenario = workload.scenario
        self._report.labels = Labels(
            kind=scenario.kind,
            public=scenario.public.name,
            private=scenario.private and scenario.private.name,
            samples=[scenario.caption(sample) for sample in scenario.samples],
        )
        self._report.versions = _versions() | {"device": str(self._prepared.device)}

    def run(self, spare_core: Callable[[], bool]) -> RunResult:
        report, started = self._report, time.perf_counter()
        self._report_progress("Computing activations", 0)
        prepared = self._prepared
        problem = prepared.problem(self._request.seed)
        self._report_progress("Training the frozen attacker", 0.02)
        holdout = HoldOut(
            prepared,
            self._request.seed,
            self._baseline.frozen if self._baseline.attribute else None,
            self._request.precision,
        )
        ready = time.perf_counter()
        if self._request.budget is None:
            fit = self._learn(problem, holdout, self._request.settings, "Learning", *_LEARNING)
        else:
            fit = self._meet_budget(problem, holdout, self._request.budget)
        learned = time.perf_counter()
        report.seconds.prepare, report.seconds.learn = ready - started, learned - ready + self._recalled_seconds
        stored, probe = fit.defence.arrays(prepared.network), self._check_and_probe(fit.defence)
        report.noise = fit.noise.model_copy(update={"stored_bytes": sum(array.nbytes for array in stored.values())})
        can_fork = prepared.device.type == "cpu" and torch.get_num_threads() == 1
        kept = self._audit(fit, can_fork and spare_core()) | add_prefix("map", fit.maps)
        report.seconds.audit = time.perf_counter() - learned
        report.status, report.stage, report.progress = "finished", None, 1
        conclude(report, prepared.scenario)
        return RunResult(report, add_prefix("defence", stored) | add_prefix(MECHANISM_PROBE, probe) | kept)

    def _check_and_probe(self, defence: Defence) -> Arrays:
        """Check that the defence survives being stored, and return the probe by which it is recognised later."""
        site = self._prepared.site
        inputs = as_tensor(self._prepared.splits.train.inputs[:2], site.device)
        check_round_trip(site, self._method, self._report.settings, defence, inputs)
        return probe_mechanism(defence.mechanism, tuple(defence.edge(inputs).shape[1:]), site.device)

    def _report_progress(self, stage: str, progress: float) -> None:
        self._report.stage, self._report.progress = stage, progress
        self._progress(self._report)

    def _learn(
        self, problem: Problem, holdout: HoldOut, values: dict[str, Any], stage: str, start: float, end: float
    ) -> FitResult:
        report = self._report
        report.settings, report.history = dict(values), []
        self._report_progress(stage, start)

        def watch(epoch: float, fraction: float, defence: Defence) -> None:
            report.history.append(holdout.watch(epoch, defence))
            self._report_progress(stage, start + fraction * (end - start))

        watched = replace(problem, on_epoch=watch, learn_once=self._learn_once)
        with seeded(self._request.seed, "defence"):  # for layers that a defence makes without a seed of its own
            fit = self._method.implementation().fit(watched, self._method.settings.model_validate(values))
        fit.defence.frozen()
        report.settings |= fit.resolved
        report.history = report.history or [holdout.watch(0, fit.defence)]
        return fit

    def _learn_once(self, learn: Callable[[], Arrays]) -> Arrays:
        """Its history and its time are kept with it, so that a report does not depend on what ran before."""
        report = self._report

        def recorded() -> Arrays:
            started, arrays = time.perf_counter(), learn()
            self._learned_once = True
            history = _HISTORY.dump_json(report.history)
            return arrays | {
                "_history": np.frombuffer(history, np.uint8),
                "_seconds": np.array([time.perf_counter() - started]),
            }

        family = self._request.model_copy(update={"budget": None, "scenario": ""}).family
        arrays = cached_arrays(digest(ENGINE, self._prepared.key, family, torch.get_num_threads()), recorded)
        report.history, seconds = _HISTORY.validate_json(arrays.pop("_history").tobytes()), arrays.pop("_seconds")
        self._recalled_seconds = 0 if self._learned_once else float(seconds[0])
        return arrays

    def _meet_budget(self, problem: Problem, holdout: HoldOut, points: float) -> FitResult:
        knob, report = self._method.knob, self._report
        assert knob is not None
        conclusive = budget.can_tell(len(holdout), points)
        report.budget = Budget(points=points, met=False, conclusive=conclusive, trials=[])
        tried, tries = report.budget.trials, budget_tries(problem.cut, self._method)
        gated = replace(problem, within_budget=lambda member: 100 * holdout.loss(member, draws=1)[0] <= points)

        def attempt(value: float) -> tuple[Trial, tuple[FitResult, dict[str, Any], list[Epoch]] | Diverged]:
            stage = f"Trying {self._method.symbol} = {value:g} (try {len(tried) + 1} of at most {tries})"
            span = np.interp([len(tried), len(tried) + 1], [0, tries], [_LEARNING[0], 0.8])
            try:
                fit = self._learn(gated, holdout, {knob.name: value} | self._request.settings, stage, *span.tolist())
            except Diverged as error:
                tried.append(Trial(value=value, loss=1, margin=0, fits=False))
                return tried[-1], error
            loss, margin, changed = holdout.loss(fit.defence)
            # On few rows, lucky gains hide losses. No noise can lose more answers than it changes.
            strict = not conclusive and fit.defence.same_representation
            fits = fit.shortfall is None and 100 * (changed if strict else loss + margin * conclusive) <= points
            tried.append(Trial(value=value, loss=loss, margin=margin, changed=changed, fits=fits))
            return tried[-1], (fit, report.settings, report.history)

        _, chosen, result = budget.search(knob, points, tries, attempt)
        if isinstance(result, Diverged):
            raise result
        fit, report.settings, report.history = result
        report.budget.met, report.budget.shortfall = chosen.fits, fit.shortfall
        return fit

    def _audit(self, fit: FitResult, spare_core: bool) -> dict[str, np.ndarray]:
        report, start = self._report, self._report.progress

        def on_progress(stage: str, share: float) -> None:
            self._report_progress(stage, start + share * (1 - start))

        on_progress("Measuring accuracy", 0)
        auditor = Auditor(
            self._prepared, self._baseline, with_precision(fit.defence, self._request.precision), self._request.seed
        )
        with run_in_fork(lambda: (auditor.reconstruction(), auditor.kept), spare_core=spare_core) as reconstruction:
            report.accuracy = auditor.accuracy(fit.edge_only_baseline() if fit.edge_only_baseline else None)
            report.fairness, report.geometry = auditor.fairness(), auditor.geometry()
            report.cost = Cost(
                trainable_parameters=fit.parameters,
                edge_operations=fit.edge_operations,
                clean_edge_operations=self._prepared.cut.edge_operations,
                sent_values=auditor.traffic.test[0].size,
            )
            report.noise.inverse_snr, report.noise.fresh_share = auditor.noise()
            on_progress("Attacking the private label", 0.1)
            report.private = auditor.private()
            on_progress("Estimating mutual information", 0.4)
            report.mutual_information = auditor.information()
            on_progress("Reconstructing inputs", 0.7)
            report.reconstruction, kept = reconstruction()
        return auditor.kept | kept


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("shredder-core", "torch", "numpy"):
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # a checkout that was never installed
            versions[package] = "unknown"
    return versions
