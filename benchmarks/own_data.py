"""Scenarios that were added from public data. docs/results.md gives the commands that add them."""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.processes import measured
from benchmarks.tables import finished, lost, table
from shredder_core.analysis.scan import scan_requests
from shredder_core.audit import utility
from shredder_core.data.splits import Splits
from shredder_core.defences.restoring import restore_defence
from shredder_core.experiment import pipeline
from shredder_core.ml.randomness import seeded_generator
from shredder_core.runs.store import Store
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix
from shredder_core.views.wording import percent, points, rounded

SETS = ("cifar10", "fairface", "newsgroups", "imagenette")


def _change(before: float | None, after: float | None, digits: int = 2) -> str:
    return "–" if after is None else f"{rounded(before, digits)} → {rounded(after, digits)}"


def _leaks(report: Report) -> list[str]:
    private, reconstruction = report.private, report.reconstruction
    attacker = "–" if private.best is None else f"{percent(private.clean)} → {percent(private.best)}"
    recovered = (
        (reconstruction.clean_words, reconstruction.words)
        if reconstruction.ssim is None
        else (reconstruction.clean_ssim, reconstruction.ssim)
    )
    return [attacker, _change(*recovered, 3)]


def _budget(report: Report) -> str:
    assert report.budget is not None
    return "too small to tell" if not report.budget.conclusive else "met" if report.budget.met else "not met"


def added_sets() -> str:
    scenarios = map(find_scenario, SETS)
    reports = finished(
        [make_request(s, method=method, budget=2) for s in scenarios for method in ("shredder", "laplace")]
    )
    return table(
        [
            "Scenario",
            "Clean",
            "Cut",
            "Method",
            "Points lost",
            "Budget",
            "1/SNR",
            "MI loss",
            "Best attacker",
            "SSIM or words",
        ],
        (
            [
                f"`{report.scenario}`",
                percent(report.accuracy.clean),
                f"`{report.cut}`",
                f"`{report.method}`",
                lost(report),
                _budget(report),
                rounded(report.noise.inverse_snr, 2),
                percent(report.mutual_information.loss),
                *_leaks(report),
            ]
            for report in reports
        ),
    )


def scans() -> str:
    chosen = {
        "fairface": ["conv1", "conv2", "fc1"],
        "newsgroups": ["conv1", "conv3", "fc1"],
        "imagenette": ["layer2", "layer3", "layer4"],
    }
    requests = [
        r
        for scenario in map(find_scenario, SETS)
        for r in scan_requests(scenario, cuts=chosen.get(scenario.name, ()))[::-1]
    ]
    return table(
        ["Scenario", "Cut", "Points lost", "Budget", "1/SNR", "Best attacker", "SSIM or words"],
        (
            [f"`{r.scenario}`", f"`{r.cut}`", lost(r), _budget(r), rounded(r.noise.inverse_snr, 2), *_leaks(r)]
            for r in finished(requests)
        ),
    )


def unseen_classes() -> str:
    """Noise is learned, and its budget met, on five classes. The other five only ever get reported."""
    scenario = find_scenario("imagenette")
    whole = load_workload(scenario)
    seen = np.unique(whole.splits.test.public)[:5]
    parts = {
        name: split.take(np.flatnonzero(np.isin(split.public, seen))) for name, split in whole.splits.named().items()
    }
    five = replace(whole, splits=Splits(**parts))
    outcome = pipeline.run(make_request(scenario, method="shredder", budget=2), five, device="cpu")
    prepared = PreparedCut(whole, scenario.cut(), torch.device("cpu"))
    others = whole.splits.test.take(np.flatnonzero(~np.isin(whole.splits.test.public, seen)))
    defence = restore_defence(prepared.site, outcome.report, select_prefix("defence", outcome.artefacts), probe={})
    answers = utility.answers(defence, prepared.activations(others), seeded_generator(0, "unseen"), prepared.device, 5)
    unseen = utility.compare(prepared.scores(others).argmax(1), answers, others.public, scenario.public.classes)
    noise = rounded(outcome.report.noise.inverse_snr, 2)
    return table(
        ["Test classes", "Clean", "Defended", "Points lost", "1/SNR"],
        (
            [title, percent(a.clean), percent(a.defended), f"{points(a.loss)} ± {points(a.loss_ci95)}", noise]
            for title, a in (("The five it learned on", outcome.report.accuracy), ("The other five", unseen))
        ),
    )


def large_networks() -> str:
    rows = []
    for name, cut in (("imagenette", "conv1"), ("imagenette-alexnet", None), ("imagenette-vgg16", None)):
        scenario = find_scenario(name)
        request = make_request(scenario, cut=cut, method="shredder")
        with Store() as store:
            store.delete(request.id)
        output, _, peak = measured("run", name, "--cut", request.cut, "--method", "shredder", "--json")
        report = Report.model_validate_json(output)
        figures = [
            percent(report.accuracy.clean),
            lost(report),
            rounded(report.noise.inverse_snr, 2),
            _leaks(report)[1],
        ]
        rows.append([f"`{scenario.architecture}`", f"`{request.cut}`", *figures, f"{peak / 1e9:.1f} GB"])
    return table(["Network", "Cut", "Clean", "Points lost", "1/SNR", "SSIM", "Peak memory"], rows)
