"""Shredder on scenarios that were added from public data. docs/results/other-data.md says how to add them."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.processes import measure_command
from benchmarks.tables import Row, markdown_table, points_lost, run_all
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
from shredder_core.views.status import statuses_line
from shredder_core.views.wording import MISSING, percent, rounded

SCENARIOS = ("cifar10", "fairface", "newsgroups", "imagenette")
BUDGET = 2
SCANNED_CUTS = {
    "cifar10": (),  # the cuts that a scan takes by default
    "fairface": ("conv1", "conv2", "fc1"),
    "newsgroups": ("conv1", "conv3", "fc1"),
    "imagenette": ("layer2", "layer3", "layer4"),
}
LARGE_NETWORK_CUTS = {"imagenette": "conv1", "imagenette-alexnet": None, "imagenette-vgg16": None}
"""None stands for the scenario's default cut."""
SEEN_CLASSES = 5
NOISE_DRAWS = 5


def default_cuts() -> str:
    """Compare Shredder with Laplace noise at one budget, at the end of each network's convolutions."""
    requests = [
        make_request(find_scenario(name), method=method, budget=BUDGET)
        for name in SCENARIOS
        for method in ("shredder", "laplace")
    ]
    rows = [
        {
            "Scenario": f"`{report.scenario}`",
            "Clean": percent(report.accuracy.clean),
            "Cut": f"`{report.cut}`",
            "Method": f"`{report.method}`",
            **_cost_cells(report),
            "MI loss": percent(report.mutual_information.loss),
            **_leak_cells(report),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def cut_scans() -> str:
    """Scan each scenario, with a row for each cut from the shallowest to the deepest."""
    requests = [
        request
        for name in SCENARIOS
        for request in reversed(scan_requests(find_scenario(name), cuts=SCANNED_CUTS[name]))
    ]
    rows = [
        {"Scenario": f"`{report.scenario}`", "Cut": f"`{report.cut}`", **_cost_cells(report), **_leak_cells(report)}
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def unseen_classes() -> str:
    """Learn noise and meet its budget on five of Imagenette's classes, and then test it on the other five."""
    scenario = find_scenario("imagenette")
    workload = load_workload(scenario)
    test = workload.splits.test
    seen_classes = np.unique(test.public)[:SEEN_CLASSES]
    seen_splits = {
        name: split.take(np.flatnonzero(np.isin(split.public, seen_classes)))
        for name, split in workload.splits.named().items()
    }
    request = make_request(scenario, method="shredder", budget=BUDGET)
    outcome = pipeline.run(request, replace(workload, splits=Splits(**seen_splits)), device="cpu")

    prepared = PreparedCut(workload, scenario.cut(), torch.device("cpu"))
    artefacts = partial(select_prefix, arrays=outcome.artefacts)
    defence = restore_defence(prepared.site, outcome.report, artefacts, prepared.example_inputs())
    unseen_test = test.take(np.flatnonzero(~np.isin(test.public, seen_classes)))
    generator = seeded_generator(0, "unseen")
    answers = utility.sample_answers(
        prepared.scoring, defence, prepared.activations(unseen_test), generator, prepared.device, NOISE_DRAWS
    )
    clean_answers = prepared.scores(unseen_test).argmax(1)
    accuracies = {
        "The five it learned on": outcome.report.accuracy,
        "The other five": utility.compare_answers(prepared.scoring, clean_answers, answers, unseen_test.public),
    }
    rows = [
        {
            "Test classes": title,
            "Clean": percent(accuracy.clean),
            "Defended": percent(accuracy.defended),
            "Points lost": points_lost(accuracy),
            "1/SNR": rounded(outcome.report.noise.inverse_snr, 2),
        }
        for title, accuracy in accuracies.items()
    ]
    return markdown_table(rows)


def large_networks() -> str:
    """Run Shredder on ImageNet architectures as a real command, and measure its peak memory."""
    rows = []
    for name, cut in LARGE_NETWORK_CUTS.items():
        scenario = find_scenario(name)
        request = make_request(scenario, cut=cut, method="shredder")
        with Store() as store:
            store.delete(request.id)  # A stored report would answer the command without any work.
        command = measure_command("run", name, "--cut", request.cut, "--method", "shredder", "--json")
        report = Report.model_validate_json(command.output)
        rows.append(
            {
                "Network": f"`{scenario.architecture}`",
                "Cut": f"`{request.cut}`",
                "Clean": percent(report.accuracy.clean),
                "Points lost": points_lost(report.accuracy),
                "1/SNR": rounded(report.noise.inverse_snr, 2),
                "SSIM": _reconstruction_change(report),
                "Peak memory": f"{command.peak_bytes / 1e9:.1f} GB",
            }
        )
    return markdown_table(rows)


def _cost_cells(report: Report) -> Row:
    return {
        "Points lost": points_lost(report.accuracy),
        "Budget": _budget_outcome(report),
        "1/SNR": rounded(report.noise.inverse_snr, 2),
    }


def _leak_cells(report: Report) -> Row:
    private = report.private
    return {
        "Best attacker": MISSING if private.best is None else f"{percent(private.clean)} → {percent(private.best)}",
        "SSIM or words": _reconstruction_change(report),
        "Status": statuses_line(report),
    }


def _reconstruction_change(report: Report) -> str:
    """Format the decoder's score without and with the defence: SSIM for pictures, or the share of words for text."""
    reconstruction = report.reconstruction
    if reconstruction.ssim is not None:
        return f"{rounded(reconstruction.clean_ssim)} → {rounded(reconstruction.ssim)}"
    if reconstruction.words is not None:
        return f"{rounded(reconstruction.clean_words)} → {rounded(reconstruction.words)}"
    return MISSING


def _budget_outcome(report: Report) -> str:
    assert report.budget is not None
    if not report.budget.conclusive:
        return "too small to tell"
    return "met" if report.budget.met else "not met"
