"""The Shredder methods against their papers' summary tables. All the tables here come from the same runs."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from benchmarks.tables import Row, markdown_table, points_lost, run_all
from shredder_core.analysis.comparison import Spread
from shredder_core.audit import information, information_loss, traffic
from shredder_core.audit.baseline import Baseline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import LazyRows, Rows
from shredder_core.ml.randomness import seeded_generator
from shredder_core.ml.statistics import root_mean_square
from shredder_core.runs.restoring import restore_run
from shredder_core.runs.store import Store
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.effort import Effort
from shredder_core.spec.methods import DEFAULT_METHOD
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views.wording import percent, points, rounded


class Benchmark(NamedTuple):
    """One benchmark in a paper's summary table, and the runs that stand for it here."""

    method: str
    name: str
    mi_loss_percent: float
    points_lost: float
    points_margin: float
    scenario: str
    budget: float
    """The paper's loss of accuracy and its margin, roughly."""
    seeds: int = 1
    cut: str | None = None

    def reports(self, effort: Effort = "thorough") -> list[Report]:
        """Make the runs. MI loss does not depend on the attackers, so the audit is a quick one."""
        scenario = find_scenario(self.scenario)
        request = partial(make_request, scenario, cut=self.cut, method=self.method, budget=self.budget, effort=effort)
        return run_all([request(seed=seed, audit_effort="quick") for seed in range(self.seeds)])


# From Table 3 of the ASPLOS paper, and Table 1 of the self-supervised paper.
LENET = (
    Benchmark("shredder", "LeNet", 93.74, 1.34, 0.39, "lenet-mnist-digits", 1.7, seeds=3),
    Benchmark(DEFAULT_METHOD, "LeNet", 89.60, 1.31, 0.59, "lenet-mnist", 1.9, seeds=3),
)
CIFAR = (
    Benchmark("shredder", "CIFAR", 61.83, 1.42, 0.87, "cifar10", 2.3),
    Benchmark(DEFAULT_METHOD, "CIFAR", 46.27, 1.78, 0.57, "cifar10", 2.3),
)
NEWSGROUPS = (
    Benchmark("shredder", "20 Newsgroups", 72.95, 1.99, 0.41, "newsgroups", 2.4, cut="pool"),
    Benchmark(DEFAULT_METHOD, "20 Newsgroups", 76.55, 1.99, 0.02, "newsgroups", 2, cut="pool"),
)


def summary() -> str:
    """Set the papers' figures beside our means over the seeds."""
    return markdown_table([_summary_row(benchmark) for benchmark in (*LENET, *CIFAR, *NEWSGROUPS)])


def by_run() -> str:
    """List each run on pictures, and beside them the first seed at standard effort."""
    rows = []
    for benchmark in (*LENET, *CIFAR):
        arguments = f"`{benchmark.scenario} --method {benchmark.method} --budget {benchmark.budget}`"
        reports = [*benchmark.reports(), *benchmark._replace(seeds=1).reports("standard")]
        rows += [_run_row(arguments if report is reports[0] else "", report) for report in reports]
    return markdown_table(rows)


def text_estimates() -> str:
    """Estimate the information in 20 Newsgroups' activations, with each way of making numbers of a text."""
    at_pool = [benchmark.reports()[0] for benchmark in NEWSGROUPS]
    at_conv3 = [benchmark._replace(cut="conv3").reports("standard")[0] for benchmark in NEWSGROUPS]
    with Store() as store:
        conv3_runs, pool_runs = ([restore_run(store, run.id) for run in runs] for runs in (at_conv3, at_pool))
    rows = []
    for title, inputs in _text_as_numbers(pool_runs[0].prepared).items():
        x = information.InputFeatures(information.take_features(inputs, information.choose_features(inputs)))
        rows.append({"A text, as x": title, **_estimate_cells(x, conv3_runs)})
        rows.append({"A text, as x": "", **_estimate_cells(x, pool_runs)})
    return markdown_table(rows)


def _summary_row(benchmark: Benchmark) -> Row:
    reports = benchmark.reports()
    mi_loss = Spread.of(report.mutual_information.loss for report in reports)
    rescaled = Spread.of(report.mutual_information.rescaled_loss for report in reports)
    attacker = Spread.of(report.private.best for report in reports)
    ssim = Spread.of(report.reconstruction.ssim for report in reports)
    loss = np.mean([report.accuracy.loss or 0 for report in reports])
    margin = np.mean([report.accuracy.loss_ci95 or 0 for report in reports])
    deviation = f" (σ {100 * mi_loss.deviation:.1f})" if mi_loss and len(reports) > 1 else ""
    if attacker:
        attack = f"{percent(reports[0].private.clean)} → {percent(attacker.mean)}"
    else:
        attack = f"SSIM {rounded(reports[0].reconstruction.clean_ssim)} → {rounded(ssim.mean if ssim else None)}"
    return {
        "Method": f"`{benchmark.method}`",
        "Benchmark": benchmark.name,
        "Paper's MI loss": f"{benchmark.mi_loss_percent:.1f}%",
        "Paper's points lost": f"{benchmark.points_lost:.2f} ± {benchmark.points_margin:.2f}",
        "Budget": benchmark.budget,
        "Our MI loss": f"{percent(mi_loss.mean)}{deviation}" if mi_loss else "withheld",
        "Our points lost": f"{points(float(loss))} ± {points(float(margin))}",
        "Rescaled": percent(rescaled.mean if rescaled else None),
        "Best attacker": attack,
    }


def _run_row(arguments: str, report: Report) -> Row:
    estimate = report.mutual_information
    assert report.budget is not None
    assert report.chosen_trial is not None
    return {
        "`shredder run …`": arguments,
        "Effort": report.request.effort,
        "Seed": report.seed,
        "Tensors": report.noise.admitted,
        "Knob": f"{report.knob:g}",
        "Charged": points(report.chosen_trial.charged) + ("" if report.budget.met else " (over budget)"),
        "Points lost": points_lost(report.accuracy),
        "MI loss": f"{percent(estimate.loss)} ± {rounded(100 * (estimate.loss_spread or 0), 1)}",
        "Rescaled": percent(estimate.rescaled_loss),
        "SSIM": f"{rounded(report.reconstruction.clean_ssim)} → {rounded(report.reconstruction.ssim)}",
        "Best attacker": percent(report.private.best),
    }


def _text_as_numbers(prepared: PreparedCut) -> dict[str, Rows]:
    test = prepared.splits.test
    embedding = next(layer for layer in prepared.network.edge.modules() if isinstance(layer, nn.Embedding))
    target = Baseline(prepared, "quick").input
    assert target is not None
    return {
        "Its bag of words, as in reports": target.inversion.targets(test),
        "Its token ids": torch.tensor(test.inputs).float(),
        "Its tokens' embeddings, in order": LazyRows(embedding, test.inputs, "cpu"),
        "The mean of those embeddings": LazyRows(lambda tokens: embedding(tokens).mean(1), test.inputs, "cpu"),
    }


def _estimate_cells(x: information.InputFeatures, runs: list[FinishedRun]) -> Row:
    """Compare the clean estimate with its control, and give each run's MI loss if the two can be told apart."""
    prepared = runs[0].prepared
    activations = prepared.activations(prepared.splits.test)
    features = information.choose_features(activations)
    z = information.take_features(activations, features)
    clean = information_loss.estimate_clean(x, z)
    undefended = information_loss.summarise(clean, clean.paired, clean.paired, len(z))
    losses = {f"`{benchmark.method}`": "" for benchmark in NEWSGROUPS}
    for run in runs if undefended.withheld is None else []:
        sent = traffic.send(run.defence.mechanism, activations, seeded_generator(0, "text"), prepared.device)
        figures = information_loss.measure_loss(
            x, information.take_features(sent, features), root_mean_square(z), clean
        )
        cell = f"{percent(figures.loss)} (rescaled {percent(figures.rescaled_loss)})"
        losses[f"`{run.report.method}`"] = "withheld" if figures.withheld else cell
    return {
        "Cut": f"`{prepared.cut.name}`",
        "Clean estimate": f"{undefended.clean:z.1f} ± {undefended.clean_spread:.1f}",
        "Control": f"{undefended.independent:z.1f} ± {undefended.independent_spread:.1f}",
        "Above the control": "no" if undefended.withheld else "yes",
        **losses,
    }
