"""A finished run, brought back to be attacked or queried."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from shredder_core.audit import similarity
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.likelihood import maximise_likelihood
from shredder_core.defences.restoring import restore_defence
from shredder_core.errors import ShredderError
from shredder_core.experiment.extra_attacks import _MAX_VALUES, _QUERIES, Averaged, Progress
from shredder_core.ml.batches import LazyRows, as_tensor
from shredder_core.ml.defence import Defence, Unchanged, Undo
from shredder_core.ml.devices import choose_device
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.extra_attacks import Likelihood, Recovered, Repeat, Repeats
from shredder_core.spec.report import Report
from shredder_core.system.arrays import Arrays
from shredder_core.system.pictures import data_uri


class FinishedRun:
    """A finished run, with its defence restored."""

    def __init__(self, report: Report, workload: Workload, stored: Arrays, device: str) -> None:
        self.report, self.prepared = (
            report,
            PreparedCut(workload, workload.scenario.cut(report.cut), choose_device(device)),
        )
        self.defence = restore_defence(self.prepared.site, report, stored)
        attack, retrained = workload.splits.attack, self.defence.edge is not self.prepared.network.edge
        # Most mechanisms have nothing to undo, so a retrained edge runs only if its rows are read.
        own = (
            LazyRows(self.defence.edge, attack.inputs, self.prepared.device)
            if retrained
            else self.prepared.activations(attack)
        )
        self.undo = self.defence.mechanism.undo(own, seeded_generator(report.seed, "undoing"))

    def repeats(self, on_progress: Callable[[Repeats, str, float], None]) -> Repeats:
        """Attackers are trained anew for each number of queries. The first point is the run's own."""
        report, prepared, mechanism = self.report, self.prepared, self.defence.mechanism
        first = Repeat(
            queries=1, private=report.private.best, ssim=report.reconstruction.ssim, words=report.reconstruction.words
        )
        values = (report.cost.sent_values or prepared.cut.size) * (
            len(prepared.splits.attack) + len(prepared.splits.test)
        )
        counts = [count for count in _QUERIES[1:] if count == _QUERIES[1] or count * values <= _MAX_VALUES]
        result, baseline = Repeats(run=report.id, points=[first]), Baseline(prepared)
        for index, count in enumerate(counts):
            on_progress(result, f"Averaging {count} queries", index / len(counts))
            if not mechanism.random:  # every query is the same
                result.points.append(first.model_copy(update={"queries": count}))
                continue
            averaged = replace(self.defence, mechanism=Averaged(mechanism, self.undo, count))
            auditor = Auditor(prepared, baseline, averaged, report.seed, draws=1 if count > 4 else 2)
            reconstruction = auditor.reconstruction()
            result.points.append(
                Repeat(
                    queries=count, private=auditor.private().best, ssim=reconstruction.ssim, words=reconstruction.words
                )
            )
        return result

    def likelihood(self, samples: list[int], progress: Progress) -> Likelihood:
        prepared, scenario = self.prepared, self.prepared.scenario
        if scenario.kind != "picture":
            raise ShredderError("Likelihood maximisation fits an image prior, and this scenario has no pictures.")
        inputs = as_tensor(prepared.splits.test.inputs[sample_rows(prepared.splits.test)[samples]], prepared.device)
        low, high = scenario.input_range
        truth = ((inputs - low) / (high - low)).clamp(0, 1).cpu().numpy()

        def attack(defence: Defence, undo: Undo | None, stage: str, start: float) -> tuple[np.ndarray, np.ndarray]:
            with torch.no_grad():
                sent = defence.mechanism(defence.edge(inputs), seeded_generator(self.report.seed, "likelihood"))
            found = maximise_likelihood(
                defence,
                undo(sent) if undo else sent,
                scenario.input_shape,
                (low, high),
                progress=lambda done: progress(stage, start + done / 2),
            )
            return found.cpu().numpy(), similarity.compare(truth, found.cpu().numpy())

        clean, clean_grades = attack(prepared.site.defended_by(Unchanged()), None, "Fitting to the clean activation", 0)
        sent, grades = attack(self.defence, self.undo, "Fitting to what is sent", 0.5)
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
        return Likelihood(run=self.report.id, samples=recovered)
