"""Attacks on a finished run that cost too much to make every time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from shredder_core.audit import similarity
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.likelihood import maximise_likelihood
from shredder_core.errors import ShredderError
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, Unchanged, Undo
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.extra_attacks import Likelihood, Recovered, Repeat, Repeats
from shredder_core.system.pictures import data_uri

Progress = Callable[[str, float], None]
# Queries are averaged up to 64 at a time, or fewer where that would draw more values than this.
_QUERIES, _MAX_VALUES = (1, 4, 16, 64), 2e9


@dataclass(frozen=True)
class Averaged(Mechanism):
    """What an attacker has once one input has been sent so many times: the mean of the queries, each undone."""

    inner: Mechanism
    help: Undo | None
    queries: int

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        sent = (self.inner(activation, random) for _ in range(self.queries))
        return (
            sum(map(self.help, sent) if self.help else sent, torch.zeros((), device=activation.device)) / self.queries
        )


def repeated_queries(run: FinishedRun, on_progress: Callable[[Repeats, str, float], None]) -> Repeats:
    """Attackers are trained anew for each number of queries. The first point is the run's own."""
    report, prepared, mechanism = run.report, run.prepared, run.defence.mechanism
    first = Repeat(
        queries=1, private=report.private.best, ssim=report.reconstruction.ssim, words=report.reconstruction.words
    )
    values = (report.cost.sent_values or prepared.cut.size) * (len(prepared.splits.attack) + len(prepared.splits.test))
    counts = [count for count in _QUERIES[1:] if count == _QUERIES[1] or count * values <= _MAX_VALUES]
    result, baseline = Repeats(run=report.id, points=[first]), Baseline(prepared)
    for index, count in enumerate(counts):
        on_progress(result, f"Averaging {count} queries", index / len(counts))
        if not mechanism.random:  # every query is the same
            result.points.append(first.model_copy(update={"queries": count}))
            continue
        averaged = replace(run.defence, mechanism=Averaged(mechanism, run.undo, count))
        auditor = Auditor(prepared, baseline, averaged, report.seed, draws=1 if count > 4 else 2)
        reconstruction = auditor.reconstruction()
        result.points.append(
            Repeat(queries=count, private=auditor.private().best, ssim=reconstruction.ssim, words=reconstruction.words)
        )
    return result


def likelihood_maximisation(run: FinishedRun, samples: list[int], progress: Progress) -> Likelihood:
    prepared, scenario = run.prepared, run.prepared.scenario
    if scenario.kind != "picture":
        raise ShredderError("Likelihood maximisation fits an image prior, and this scenario has no pictures.")
    inputs = as_tensor(prepared.splits.test.inputs[sample_rows(prepared.splits.test)[samples]], prepared.device)
    low, high = scenario.input_range
    truth = ((inputs - low) / (high - low)).clamp(0, 1).cpu().numpy()

    def attack(defence: Defence, undo: Undo | None, stage: str, start: float) -> tuple[np.ndarray, np.ndarray]:
        with torch.no_grad():
            sent = defence.mechanism(defence.edge(inputs), seeded_generator(run.report.seed, "likelihood"))
        found = maximise_likelihood(
            defence,
            undo(sent) if undo else sent,
            scenario.input_shape,
            (low, high),
            progress=lambda done: progress(stage, start + done / 2),
        )
        return found.cpu().numpy(), similarity.compare(truth, found.cpu().numpy())

    clean, clean_grades = attack(prepared.site.defended_by(Unchanged()), None, "Fitting to the clean activation", 0)
    sent, grades = attack(run.defence, run.undo, "Fitting to what is sent", 0.5)
    recovered = [
        Recovered(
            sample=sample,
            input=data_uri(truth[index]),
            from_clean=data_uri(clean[index]),
            from_sent=data_uri(sent[index]),
            clean_ssim=clean_grades[index, 0],
            ssim=grades[index, 0],
            clean_psnr=clean_grades[index, 1],
            psnr=grades[index, 1],
        )
        for index, sample in enumerate(samples)
    ]
    return Likelihood(run=run.report.id, samples=recovered)
