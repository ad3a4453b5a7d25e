"""The audit stage of a run. It fills in the report section by section, so that pages can show each one early."""

from collections.abc import Callable, Hashable
from functools import partial

import torch
from torch import nn

from shredder_core.analysis.time_estimate import FIRST_ROUND_FACTOR, audit_times, device_only_seconds
from shredder_core.audit.attacks import Attacks, TargetResults, label_artefacts
from shredder_core.audit.attribute import LabelTarget
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.device_only.search import DeviceSearch
from shredder_core.audit.reconstruction import InputTarget
from shredder_core.audit.target import Target
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.progress import Progress
from shredder_core.ml.defence import Defence
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.audit_plan import why_no_second_pass
from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import SkippedAttack
from shredder_core.spec.report import Report
from shredder_core.system.arrays import Arrays
from shredder_core.system.fork import run_in_fork

# A nearly perfect first pass spares the second, unless it had fewer rows than this, when its score may be luck, or
# the floor is higher than this, when the score is not nearly all that there is to find.
_NEARLY_PERFECT_MIN_ROWS = 1000
_NEARLY_PERFECT_MAX_FLOOR = 0.75


def baseline_of(run: FinishedRun) -> Baseline:
    """Return the undefended audit at the effort of a finished run's own. Release 1's audit was like a quick one."""
    return Baseline(run.prepared, run.report.effort or "quick")


def plan_audit(
    report: Report, prepared: PreparedCut, baseline: Baseline, *, from_scratch: bool, sends_input: bool = False
) -> dict[Hashable, float]:
    """Return the estimated seconds of each part of the audit, in order, for a `Progress`.

    `from_scratch` says that the attackers cannot start from those of the clean activation, and `sends_input` that the
    defence leaves the whole network to the cloud.
    """
    times = audit_times(prepared.scenario, prepared.cut, baseline.effort, sends_input=sends_input)
    defends = report.method_info.defends

    def first_pass(target: Target, second_round: float) -> float:
        both_rounds = (1 + FIRST_ROUND_FACTOR) * second_round
        seconds = 0 if baseline.has_first_pass(target) else both_rounds
        if defends:
            seconds += both_rounds if from_scratch else second_round
        return seconds

    parts: dict[Hashable, float] = {"accuracy": times.accuracy}
    parts |= {(target, "first pass"): first_pass(target, times.label_round) for target in baseline.labels}
    parts["information"] = times.information
    residual_seconds: dict[Target, float] = dict.fromkeys(baseline.labels, times.residual_label)
    parts[baseline.input, "first pass"] = first_pass(baseline.input, times.decoder_round)
    residual_seconds[baseline.input] = times.residual_decoder
    for target, seconds in residual_seconds.items():
        parts[target, "clean"] = 0 if baseline.has_second_pass(target) else seconds
        parts[target, "sent"] = seconds if defends else 0
    return parts


def plan_device_only(search: DeviceSearch, prepared: PreparedCut, effort: Effort, cost: int) -> dict[Hashable, float]:
    """Return the part that follows those of `plan_audit`, for a run that is expected to cost the device so much."""
    return {"device only": 0 if search.is_known(cost) else device_only_seconds(prepared.scenario, cost, effort)}


class AuditStage:
    """Audits one defence. `progress` must have the parts that `plan_audit` gave."""

    def __init__(
        self,
        report: Report,
        prepared: PreparedCut,
        baseline: Baseline,
        defence: Defence,
        progress: Progress,
        *,
        draws: int | None = None,
    ) -> None:
        self._report = report
        self._prepared = prepared
        self._baseline = baseline
        self._progress = progress
        progress.update("accuracy", "Measuring accuracy")
        self._auditor = Auditor(prepared, baseline, defence, report.seed, draws=draws)
        self._attacks = Attacks(prepared, baseline, defence, self._auditor, report.seed)
        self._mask_bytes = prepared.cut.mask_bytes if defence.masked else None
        self._results: dict[Target, TargetResults] = {}

    def run(self, spare_core: Callable[[], bool], edge_only_baseline: Callable[[], nn.Module] | None = None) -> Arrays:
        """Measure and attack the defence, and return the artefacts. With a spare core, the first decoders use that."""
        # Forking is unsafe once CUDA or OpenMP's threads have started.
        use_fork = self._prepared.device.type == "cpu" and torch.get_num_threads() == 1 and spare_core()
        with run_in_fork(self._train_first_decoders, spare_core=use_fork) as wait_for_decoders:
            artefacts = self._measure(edge_only_baseline() if edge_only_baseline else None)
            self._first_pass_on_labels()
            self._progress.update("information", "Estimating mutual information")
            self._report.mutual_information = self._auditor.estimate_mutual_information()
            self._first_pass_on_input(wait_for_decoders)
        self._second_pass()
        self._report.skipped_attacks += self._attacks_that_do_not_apply()

        if self._baseline.labels:
            artefacts |= label_artefacts(self._results[self._baseline.labels[0]])
        results = self._results[self._baseline.input]
        return artefacts | self._baseline.input.artefacts(results.defended[results.best], results.clean)

    def compare_with_device(self, search: DeviceSearch) -> None:
        """After `run`, fill in what the device gets alone at this run's cost. That is the part `plan_device_only`."""
        report = self._report
        show = partial(self._progress.update, "device only", "Finding the best network for the device alone")
        self._progress.ignore_next_speed()  # The audit's last parts may have been left out.
        show(0)
        best = search.best(report.cost.device_operations, show)
        accuracy = report.accuracy
        accuracy.device_only = float(
            self._prepared.scoring.utility(best.answers, self._prepared.splits.test.truth).mean()
        )
        accuracy.device_only_ci95 = self._auditor.margin_against(best.answers)
        accuracy.device_only_operations = best.operations
        accuracy.device_only_network = best.description
        accuracy.device_only_classes = best.classes
        show(1)

    def attack_only(self) -> None:
        """Fill in only the sections on the private labels and on reconstruction."""
        self._first_pass_on_labels()
        self._first_pass_on_input(self._train_first_decoders)
        self._second_pass()

    def _measure(self, edge_only_baseline: nn.Module | None) -> Arrays:
        """Fill in the sections that need no attacker."""
        report = self._report
        auditor = self._auditor
        report.accuracy = auditor.accuracy(edge_only_baseline)
        report.fairness = auditor.fairness()
        geometry = auditor.geometry()
        report.geometry = geometry.figures
        report.cost.clean_edge_operations = self._prepared.cut.edge_operations
        report.cost.sent_values = auditor.traffic.test[0].size
        report.cost.mask_bytes = self._mask_bytes
        noise = auditor.noise()
        report.noise.inverse_snr = noise.figures.inverse_snr
        report.noise.fresh_share = noise.figures.fresh_share
        return geometry.artefacts | noise.artefacts | auditor.drawn_answers()

    def _first_pass_on_labels(self) -> None:
        self._report.other_private = {}
        for target in self._baseline.labels:
            self._progress.update((target, "first pass"), "Attacking the private label")
            self._record(target, self._attacks.first_pass_on_label(target))

    def _train_first_decoders(self) -> TargetResults:
        return self._attacks.first_pass_on_input(self._baseline.input)

    def _first_pass_on_input(self, train_decoders: Callable[[], TargetResults]) -> None:
        self._progress.update((self._baseline.input, "first pass"), "Reconstructing inputs")
        self._record(self._baseline.input, train_decoders())

    def _second_pass(self) -> None:
        skipped = self._report.skipped_attacks
        if reason := why_no_second_pass(self._prepared.scenario, self._baseline.effort):
            titles = dict.fromkeys(target.second_pass_title for target in self._results)
            skipped += [SkippedAttack(name=title, reason=reason) for title in titles]
            return
        for target in self._results:
            if self._is_nearly_perfect(target):
                score = f"{100 * target.nearly_perfect:g}%"
                reason = f"The small attackers scored {score} or more, so little was left to find."
                skipped.append(SkippedAttack(name=f"The {target.residual_title}", reason=reason))
                continue
            # The undefended attacker goes first, so that the defended one is never shown beside a weaker one.
            for part, train, traffic in (
                ("clean", self._attacks.second_pass_on_clean, "the undefended activation"),
                ("sent", self._attacks.second_pass_on_sent, "what is sent"),
            ):
                show = partial(
                    self._show_training, target, part, f"Attacking {traffic} with the {target.residual_title}"
                )
                show(self._results[target], 0)
                self._record(target, train(target, self._results[target], show))
                self._progress.ignore_next_speed()

    def _is_nearly_perfect(self, target: Target) -> bool:
        results = self._results[target]
        if isinstance(target, LabelTarget):
            figures = self._attacks.private(target, results)
            rows, floor = figures.effective_rows, figures.balanced_floor
        else:
            scores = self._report.reconstruction
            rows, floor = scores.attack_rows, scores.main.floor if scores.main else None
        if (rows or 0) < _NEARLY_PERFECT_MIN_ROWS or (floor or 0) > _NEARLY_PERFECT_MAX_FLOOR:
            return False
        return results.defended[results.best].validation_score >= target.nearly_perfect

    def _show_training(self, target: Target, part: str, stage: str, results: TargetResults, done: float) -> None:
        self._record(target, results)
        self._progress.update((target, part), stage, done)

    def _record(self, target: Target, results: TargetResults) -> None:
        """Keep a target's results, and put their figures in the report."""
        report = self._report
        self._results[target] = results
        if isinstance(target, InputTarget):
            report.reconstruction = self._attacks.reconstruction(target, results)
        elif isinstance(target, LabelTarget):
            figures = self._attacks.private(target, results)
            if target is self._baseline.labels[0]:
                report.private = figures
            else:
                report.other_private = (report.other_private or {}) | {target.label.name: figures}

    def _attacks_that_do_not_apply(self) -> list[SkippedAttack]:
        if self._baseline.labels:
            return []
        reason = "The scenario has no private label. Add it again with --private to name one."
        return [SkippedAttack(name="Attribute inference", reason=reason)]
