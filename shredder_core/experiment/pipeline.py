"""One run, from request to report: prepare the cut, learn the defence, then audit it."""

import platform
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from importlib import metadata

from shredder_core.analysis.time_estimate import FIRST_ROUND_FACTOR, audit_times, learning_seconds, seconds_for
from shredder_core.analysis.verdict import conclude
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.device_only.search import DeviceSearch
from shredder_core.audit.masks.comparison import compare_masks
from shredder_core.audit.masks.rivals import Importance
from shredder_core.defences.restoring import check_round_trip, store_defence
from shredder_core.defences.wire import with_precision
from shredder_core.experiment.auditing import AuditStage, plan_audit, plan_device_only
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.holdout import HoldOut
from shredder_core.experiment.learning import DefenceTrainer
from shredder_core.experiment.progress import Progress
from shredder_core.ml.defence import FitResult
from shredder_core.ml.devices import choose_device
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.effort import Effort, check_effort
from shredder_core.spec.figures import Cost
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Labels, Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix

_KEPT_BY_ANOTHER_AUDIT = ("id", "created", "settings", "noise", "cost", "masks", "budget", "history", "seconds")


@dataclass(frozen=True)
class RunResult:
    """A finished run's report, and the arrays that are stored with it: its defence, attackers and samples."""

    report: Report
    artefacts: Arrays


def run(
    request: Request,
    workload: Workload,
    on_progress: Callable[[Report], None] = lambda report: None,
    device: str = "auto",
    spare_core: Callable[[], bool] = lambda: False,
) -> RunResult:
    """Learn the defence that a request names, and audit it. This stores nothing but cached results.

    Args:
        request: The scenario, cut, defence, settings and seed.
        workload: The scenario's network and data.
        on_progress: Called with the report so far. It may raise an exception in order to stop the run.
        device: The name of a torch device, or "auto".
        spare_core: Called when the audit begins. If it returns True, the first decoders train in a forked process. The
            report is the same either way.

    Returns:
        The finished report and its artefacts.

    Raises:
        ShredderError: If the defence cannot be used at this cut, or its learning diverges.

    Example:
        workload = load_workload(find_scenario("lenet-mnist"))
        report = run(make_request(workload.scenario, method="laplace"), workload).report
    """
    return _Experiment(request, workload, on_progress, device).run(spare_core)


def audit_again(
    run: FinishedRun,
    effort: Effort,
    on_progress: Callable[[Report], None] = lambda report: None,
    spare_core: Callable[[], bool] = lambda: False,
) -> RunResult:
    """Audit a finished run's stored defence at another effort. `on_progress` and `spare_core` are as for `run`.

    Returns a whole report, in which what learning recorded is the run's own, and the audit's artefacts alone.
    """
    started = time.perf_counter()
    prepared = run.prepared
    earlier = run.report.model_copy(deep=True)
    report = Report.pending(earlier.request).model_copy(
        update={name: getattr(earlier, name) for name in _KEPT_BY_ANOTHER_AUDIT}
    )
    report.status = "running"
    report.effort = effort
    report.labels = _labels(prepared.scenario)
    report.accuracy.metric = prepared.scenario.task_info.metric
    report.versions = _versions() | {"device": str(prepared.device)}
    baseline = Baseline(prepared, effort)
    parts = plan_audit(report, prepared, baseline, from_scratch=not run.defence.same_representation)
    search = DeviceSearch(run.workload, prepared, effort)
    parts |= plan_device_only(search, prepared, effort, report.cost.device_operations)
    audit = AuditStage(report, prepared, baseline, run.defence, Progress(report, parts, on_progress))
    artefacts = audit.run(spare_core)
    audit.compare_with_device(search)
    report.accuracy.edge_only = earlier.accuracy.edge_only  # That head was trained with the defence, and is not stored.
    report.seconds.audit = time.perf_counter() - started
    _finish(report, prepared.scenario)
    return RunResult(report, artefacts)


class _Experiment:
    """The stages of one run, which fill in one report."""

    def __init__(
        self, request: Request, workload: Workload, on_progress: Callable[[Report], None], device: str
    ) -> None:
        self._request = request
        self._method = METHODS.find_same_revision(request.method, request.origin)
        self._prepared = PreparedCut(workload, workload.scenario.cut(request.cut), choose_device(device))
        self._baseline = Baseline(self._prepared, check_effort(request.audit_effort))
        self._device_search = DeviceSearch(workload, self._prepared, self._baseline.effort)
        self._report = Report.pending(request)
        self._report.status = "running"
        self._report.labels = _labels(workload.scenario)
        self._report.accuracy.metric = workload.scenario.task_info.metric
        self._report.versions = _versions() | {"device": str(self._prepared.device)}
        self._progress = Progress(self._report, self._plan(), on_progress)

    def run(self, spare_core: Callable[[], bool]) -> RunResult:
        report = self._report
        started = time.perf_counter()
        trainer = self._prepare()
        prepared_at = time.perf_counter()
        fit = trainer.train()
        learned_at = time.perf_counter()
        report.seconds.prepare = prepared_at - started
        report.seconds.learn = learned_at - prepared_at + trainer.cached_seconds

        artefacts = self._record_defence(fit)
        report.cost = Cost(
            trainable_parameters=fit.parameters, edge_operations=fit.edge_operations, queries=fit.queries
        )
        if fit.importance:
            artefacts |= self._compare_masks(fit.importance)
        defence = with_precision(fit.defence, self._request.precision)
        audit = AuditStage(report, self._prepared, self._baseline, defence, self._progress)
        artefacts |= audit.run(spare_core, fit.edge_only_baseline)
        audit.compare_with_device(self._device_search)
        report.seconds.audit = time.perf_counter() - learned_at

        _finish(report, self._prepared.scenario)
        return RunResult(report, artefacts)

    def _plan(self) -> dict[Hashable, float]:
        """Return the estimated seconds of each part of the run, in order."""
        prepared = self._prepared
        baseline = self._baseline
        settings = self._method.settings.model_validate(self._request.settings)
        parts = plan_audit(
            self._report, prepared, baseline, from_scratch=settings.trains_layers, sends_input=not self._method.uses_cut
        )
        preparing = 0.0
        if baseline.labels and not baseline.has_first_pass(baseline.labels[0]):
            # The frozen attacker comes from the undefended audit's first round, which is therefore trained early.
            preparing = FIRST_ROUND_FACTOR * audit_times(prepared.scenario, prepared.cut, baseline.effort).label_round
            parts[baseline.labels[0], "first pass"] -= preparing
        activations = seconds_for(prepared.cut.edge_operations * len(prepared.splits.train), prepared.scenario)
        return {
            "activations": activations,
            "preparing": preparing,
            "learning": learning_seconds(self._request, prepared.scenario),
            "masks": 0.0,  # A defence that has a mask counts this in its learning.
            **parts,
            # What the defence adds to the edge's cost is not known until it has been learned.
            **plan_device_only(self._device_search, prepared, baseline.effort, prepared.cut.edge_operations),
        }

    def _prepare(self) -> DefenceTrainer:
        """Compute what learning needs: the training activations, and the attacker that the live chart follows."""
        request = self._request
        self._progress.update("activations", "Computing activations")
        problem = self._prepared.problem(request.seed)
        self._progress.ignore_next_speed()  # They may have come from the cache.
        self._progress.update("preparing", "Training the frozen attacker")
        # The history is part of learning, and so must not depend on the audit's effort.
        baseline = Baseline(self._prepared, check_effort(request.effort))
        frozen_attacker = baseline.frozen_attacker(baseline.labels[0]) if baseline.labels else None
        holdout = HoldOut(self._prepared, request.seed, frozen_attacker, request.precision)
        set_stage = partial(self._progress.update, "learning")
        return DefenceTrainer(self._report, self._method, problem, holdout, self._prepared, set_stage)

    def _compare_masks(self, importance: Importance) -> Arrays:
        """Fill in the report's masks, and return the artefacts that show them."""
        self._progress.update("masks", "Comparing the mask with others")
        comparison = compare_masks(self._prepared, self._method.name, importance, self._baseline.effort)
        self._progress.ignore_next_speed()
        self._report.masks = {name: result.curve for name, result in comparison.items()}
        self._report.seconds.masks = {name: result.seconds for name, result in comparison.items()}
        return {
            f"masks.{name}.{part}": array for name, result in comparison.items() for part, array in result.shown.items()
        }

    def _record_defence(self, fit: FitResult) -> Arrays:
        """Check that the defence survives being stored, and return its artefacts."""
        defence = fit.defence
        site = self._prepared.site
        inputs = self._prepared.example_inputs()
        check_round_trip(site, self._method, self._report.settings, defence, inputs)
        stored = store_defence(site, self._report, defence, inputs)
        stored_bytes = sum(array.nbytes for array in select_prefix("defence", stored).values())
        self._report.noise = fit.noise.model_copy(update={"stored_bytes": stored_bytes})
        return stored | add_prefix("map", fit.maps)


def _finish(report: Report, scenario: Scenario) -> None:
    report.status = "finished"
    report.stage = None
    report.progress = 1
    report.seconds_left = None
    conclude(report, scenario)


def _labels(scenario: Scenario) -> Labels:
    return Labels(
        kind=scenario.kind,
        measure=scenario.measure.name,
        public=scenario.public.name,
        private=scenario.private.name if scenario.private else None,
        samples=[scenario.caption(sample) for sample in scenario.samples],
    )


def _versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that can change a figure."""
    versions = {"python": platform.python_version()}
    for package in ("shredder-core", "torch", "numpy"):
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # a checkout that was never installed
            versions[package] = "unknown"
    return versions
