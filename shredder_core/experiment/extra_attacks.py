"""Two attacks on a finished run that cost too much to make in every run: repeated queries, and an image prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from shredder_core.audit.baseline import Baseline
from shredder_core.audit.likelihood import maximise_likelihood
from shredder_core.errors import ShredderError, counted
from shredder_core.experiment.auditing import AuditStage, baseline_of, plan_audit
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.progress import Progress
from shredder_core.ml import similarity
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, Unchanged, Undo
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.samples import sample_rows, to_unit_range
from shredder_core.spec.audit_plan import plan_decoder, why_no_second_pass
from shredder_core.spec.effort import Effort
from shredder_core.spec.extra_attacks import Likelihood, Recovered, Repeat, Repeats, likelihood_steps
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.measures import INPUT_MEASURES
from shredder_core.spec.report import Report
from shredder_core.system.pictures import data_uri

# The smallest number of queries is always tried. Larger ones are left out if they would send too many values.
_MIN_QUERIES = 4
_LARGER_QUERY_COUNTS = (16, 64)
_MAX_SENT_VALUES = 2e9
_MAX_SENT_VALUES_WITH_SECOND_PASS = 1e10


@dataclass(frozen=True)
class _AveragedQueries(Mechanism):
    """What an attacker has once the same input has been sent several times: the mean of the queries, each undone."""

    mechanism: Mechanism
    undo_query: Undo | None
    queries: int

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        total = torch.zeros((), device=activation.device)
        for _ in range(self.queries):
            sent = self.mechanism(activation, random)
            if self.undo_query:
                sent = self.undo_query(sent)
            total = total + sent
        return total / self.queries


def repeated_queries(run: FinishedRun, on_progress: Callable[[Repeats, str, float], None]) -> Repeats:
    """Attack the average of several queries of each input, with attackers trained for each number of queries.

    The first point is the run's own. `on_progress` is given the result so far, a stage and the share that is done.
    """
    report = run.report
    result = Repeats(run=report.id, points=[_point(1, report.private, report.reconstruction)])
    baseline = baseline_of(run)
    query_counts = _affordable_query_counts(run, baseline.effort)
    for index, queries in enumerate(query_counts):
        show = partial(_show_progress, partial(on_progress, result), queries, index, len(query_counts))
        if run.defence.mechanism.random:
            result.points.append(_attack_average(run, baseline, queries, show))
        else:
            # Every query is the same, so averaging gains nothing.
            result.points.append(_point(queries, report.private, report.reconstruction))
    return result


def _show_progress(
    on_progress: Callable[[str, float], None], queries: int, index: int, points: int, audit: Report
) -> None:
    on_progress(f"Averaging {counted(queries, 'query', 'queries')}", (index + audit.progress) / points)


def _affordable_query_counts(run: FinishedRun, effort: Effort) -> list[int]:
    prepared = run.prepared
    values_per_query = run.report.cost.sent_values or prepared.cut.size
    inputs = len(prepared.splits.attack) + len(prepared.splits.test)
    max_values = _MAX_SENT_VALUES
    if not why_no_second_pass(prepared.scenario, effort):
        plan = plan_decoder(prepared.scenario, prepared.cut, effort)
        inputs += plan.steps * plan.batch_size
        max_values = _MAX_SENT_VALUES_WITH_SECOND_PASS
    return [_MIN_QUERIES, *(count for count in _LARGER_QUERY_COUNTS if count * inputs * values_per_query <= max_values)]


def _attack_average(
    run: FinishedRun, baseline: Baseline, queries: int, on_progress: Callable[[Report], None]
) -> Repeat:
    averaged = replace(run.defence, mechanism=_AveragedQueries(run.defence.mechanism, run.undo, queries))
    # An average of many queries holds little noise, so a second draw of it would teach the attacker little.
    draws = 2 if queries == _MIN_QUERIES else 1
    report = Report.pending(run.report.request)
    parts = plan_audit(report, run.prepared, baseline, from_scratch=not averaged.same_representation)
    progress = Progress(report, parts, on_progress)
    AuditStage(report, run.prepared, baseline, averaged, progress, draws=draws).attack_only()
    return _point(queries, report.private, report.reconstruction)


def _point(queries: int, private: Private, reconstruction: Reconstruction) -> Repeat:
    return Repeat(queries=queries, private=private.best, **reconstruction.model_dump(include=set(INPUT_MEASURES)))


def likelihood_maximisation(
    run: FinishedRun, samples: list[int], on_progress: Callable[[str, float], None], effort: Effort | None = None
) -> Likelihood:
    """Reconstruct these of the scenario's samples with an image prior, with and without the defence."""
    prepared = run.prepared
    scenario = prepared.scenario
    if scenario.kind != "picture":
        raise ShredderError("Likelihood maximisation fits an image prior, and this scenario has no pictures.")
    steps = likelihood_steps(run.report, effort)
    test = prepared.splits.test
    inputs = as_tensor(test.inputs[sample_rows(test)[samples]], prepared.device)

    def reconstruct(defence: Defence, undo: Undo | None, on_fraction: Callable[[float], None]) -> np.ndarray:
        with torch.no_grad():
            sent = defence.mechanism(defence.edge(inputs), seeded_generator(run.report.seed, "likelihood"))
        pictures = maximise_likelihood(
            defence, undo, sent, scenario.input_shape, scenario.input_range, steps, on_fraction
        )
        return pictures.cpu().numpy()

    undefended = prepared.site.defended_by(Unchanged())
    from_clean = reconstruct(undefended, None, lambda done: on_progress("Fitting to the clean activation", done / 2))
    from_sent = reconstruct(run.defence, run.undo, lambda done: on_progress("Fitting to what is sent", 0.5 + done / 2))

    originals = to_unit_range(inputs, scenario.input_range).cpu().numpy()
    clean_similarity = similarity.compare(originals, from_clean)
    sent_similarity = similarity.compare(originals, from_sent)
    recovered = [
        Recovered(
            sample=sample,
            input=data_uri(originals[index]),
            from_clean=data_uri(from_clean[index]),
            from_sent=data_uri(from_sent[index]),
            clean_ssim=clean_similarity.ssim[index],
            ssim=sent_similarity.ssim[index],
            clean_psnr=clean_similarity.psnr[index],
            psnr=sent_similarity.psnr[index],
        )
        for index, sample in enumerate(samples)
    ]
    return Likelihood(run=run.report.id, samples=recovered, steps=steps)
