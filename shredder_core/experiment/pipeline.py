"""One run, from request to report: prepare the cut, learn the defence, then audit it."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata

import torch
from torch import nn

from shredder_core.analysis.verdict import conclude
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.defences.restoring import check_round_trip, store_defence
from shredder_core.defences.wire import with_precision
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.holdout import HoldOut
from shredder_core.experiment.learning import DefenceTrainer
from shredder_core.ml.defence import Defence, FitResult
from shredder_core.ml.devices import choose_device
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.effort import Effort
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Cost, Labels, Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix
from shredder_core.system.fork import run_in_fork

_KEPT_BY_ANOTHER_AUDIT = ("id", "created", "settings", "noise", "cost", "budget", "history", "seconds")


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
        spare_core: Called when the audit begins. If it returns True, the decoders train in a forked process. The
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
    report.versions = _versions() | {"device": str(prepared.device)}
    artefacts = _audit(report, prepared, Baseline(prepared), run.defence, on_progress, spare_core)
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
        self._on_progress = on_progress
        self._method = METHODS.find_same_revision(request.method, request.origin)
        self._prepared = PreparedCut(workload, workload.scenario.cut(request.cut), choose_device(device))
        self._baseline = Baseline(self._prepared)
        self._report = Report.pending(request)
        self._report.status = "running"
        self._report.labels = _labels(workload.scenario)
        self._report.versions = _versions() | {"device": str(self._prepared.device)}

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
        report.cost = Cost(trainable_parameters=fit.parameters, edge_operations=fit.edge_operations)
        defence = with_precision(fit.defence, self._request.precision)
        artefacts |= _audit(
            report, self._prepared, self._baseline, defence, self._on_progress, spare_core, fit.edge_only_baseline
        )
        report.seconds.audit = time.perf_counter() - learned_at

        _finish(report, self._prepared.scenario)
        return RunResult(report, artefacts)

    def _set_stage(self, stage: str, progress: float) -> None:
        self._report.stage = stage
        self._report.progress = progress
        self._on_progress(self._report)

    def _prepare(self) -> DefenceTrainer:
        """Compute what learning needs: the training activations, and the attacker that the live chart follows."""
        request = self._request
        self._set_stage("Computing activations", 0)
        problem = self._prepared.problem(request.seed)
        self._set_stage("Training the frozen attacker", 0.02)
        frozen_attacker = self._baseline.frozen_attacker if self._baseline.attribute_inference else None
        holdout = HoldOut(self._prepared, request.seed, frozen_attacker, request.precision)
        return DefenceTrainer(self._report, self._method, problem, holdout, self._prepared, self._set_stage)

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


def _audit(
    report: Report,
    prepared: PreparedCut,
    baseline: Baseline,
    defence: Defence,
    on_progress: Callable[[Report], None],
    spare_core: Callable[[], bool],
    edge_only_baseline: Callable[[], nn.Module] | None = None,
) -> Arrays:
    """Fill in the report section by section, so that pages can show each early. Return the audit's artefacts."""
    start = report.progress

    def set_stage(stage: str, fraction: float) -> None:
        report.stage = stage
        report.progress = start + fraction * (1 - start)
        on_progress(report)

    # Forking is unsafe once CUDA or OpenMP's threads have started.
    use_fork = prepared.device.type == "cpu" and torch.get_num_threads() == 1 and spare_core()
    set_stage("Measuring accuracy", 0)
    auditor = Auditor(prepared, baseline, defence, report.seed)
    with run_in_fork(auditor.reconstruction, spare_core=use_fork) as wait_for_reconstruction:
        report.accuracy = auditor.accuracy(edge_only_baseline() if edge_only_baseline else None)
        report.fairness = auditor.fairness()
        geometry = auditor.geometry()
        report.geometry = geometry.figures
        report.cost.clean_edge_operations = prepared.cut.edge_operations
        report.cost.sent_values = auditor.traffic.test[0].size
        noise = auditor.noise()
        report.noise.inverse_snr = noise.figures.inverse_snr
        report.noise.fresh_share = noise.figures.fresh_share

        set_stage("Attacking the private label", 0.1)
        private = auditor.attack_private_label()
        report.private = private.figures

        set_stage("Estimating mutual information", 0.4)
        report.mutual_information = auditor.estimate_mutual_information()

        set_stage("Reconstructing inputs", 0.7)
        reconstruction = wait_for_reconstruction()
        report.reconstruction = reconstruction.figures
    return geometry.artefacts | noise.artefacts | private.artefacts | reconstruction.artefacts


def _finish(report: Report, scenario: Scenario) -> None:
    report.status = "finished"
    report.stage = None
    report.progress = 1
    report.seconds_left = None
    conclude(report, scenario)


def _labels(scenario: Scenario) -> Labels:
    return Labels(
        kind=scenario.kind,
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
