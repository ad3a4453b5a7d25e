"""Whole runs of the other defences, the further attacks, and the tables."""

import csv
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from helpers import shredder, shredder_json

from shredder_core.analysis import comparison
from shredder_core.experiment import pipeline
from shredder_core.experiment.extra_attacks import likelihood_maximisation, repeated_queries
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix
from shredder_core.views.comparison_table import as_latex, comparison_rows

LENET = find_scenario("lenet-mnist")


def run(workload, **request):
    return pipeline.run(make_request(workload.scenario, **request), workload, device="cpu")


def target(workload, **request):
    outcome = run(workload, **request)
    return FinishedRun(outcome.report, workload, partial(select_prefix, arrays=outcome.artefacts))


def test_the_bottleneck_hides_the_digit_and_no_attacker_beats_its_bound(lenet):
    report = run(lenet, method="bottleneck", settings={"epochs": 8}).report
    private, bound = report.private, report.mutual_information.upper_bound_bits
    assert private.bits < bound < 1.5
    assert private.best < private.floor + 0.04 < private.ceiling
    assert (private.frozen, report.noise.inverse_snr, report.cost.sent_values) == (None, None, 1)
    assert report.accuracy.edge_only > 0.98 < report.accuracy.defended
    assert report.cost.edge_operations == 2 * 32 * 121
    assert f"at most {bound:.1f} bits" in report.verdict


def test_learning_that_is_recalled_gives_the_same_report(lenet, tmp_path, monkeypatch):
    monkeypatch.setenv("SHREDDER_HOME", str(tmp_path))
    # Without a private label or pictures to attack, only the learning takes time.
    quick = replace(lenet, scenario=lenet.scenario.model_copy(update={"private": None, "kind": "values"}))
    first, other, again = (
        run(quick, method="disco", settings={"epochs": 1, "ratio": r}).report for r in (0.5, 0.99, 0.5)
    )
    assert again.model_dump(exclude={"seconds"}) == first.model_dump(exclude={"seconds"})
    assert (other.history, other.accuracy.defended < first.accuracy.defended) == (first.history, True)


def test_averaging_queries_undoes_fresh_noise(lenet):
    points = repeated_queries(target(lenet, method="gaussian", settings={"scale": 3}), lambda *news: None).points
    assert [point.queries for point in points] == [1, 4, 16, 64]
    assert all(a.private < b.private + 0.01 and a.ssim < b.ssim for a, b in pairwise(points))
    assert points[0].private < 0.8 < 0.95 < points[-1].private


def test_an_image_prior_recovers_a_shallow_activation_without_data(lenet):
    report = Report.pending(make_request(lenet.scenario, cut="conv1", method="gaussian"))
    loud = likelihood_maximisation(
        FinishedRun(report, lenet, partial(select_prefix, arrays={"defence.deviation": np.array([30.0])})),
        [2, 7],
        lambda *news: None,
    )
    assert all(found.clean_ssim > 0.7 > 0.3 > found.ssim for found in loud.samples)


def finished(method, seed, best, **request):
    report = Report.pending(make_request(LENET, method=method, seed=seed, **request))
    report.status, report.accuracy.defended, report.accuracy.loss = "finished", 0.98, 0.01
    report.private.best, report.private.floor = best, 0.2
    return report


def test_seeds_are_averaged_in_frontiers_and_tables():
    runs = [
        finished("scrunch", 0, 0.5),
        finished("scrunch", 1, 0.7),
        finished("scrunch", 0, 0.9, settings={"lambda": 0}),
    ]
    weak, strong = comparison.frontier(runs, comparison.MEASURES["attacker"])
    assert (weak.leak.mean, strong.leak.mean, strong.leak.deviation) == pytest.approx((0.9, 0.6, 0.1414), abs=1e-4)
    row, floor = comparison_rows(runs[:2])
    assert (row["Best attacker (%)"], row["Retrains"], floor["Best attacker (%)"]) == ("60.0 ± 14.1", "yes", "20.0")
    assert r"Scrunch & $\lambda$ = 0.9 & 1.00 $\pm$ 0.00 & 60.0 $\pm$ 14.1 & yes & no \\" in as_latex([row, floor])
    assert r"Best attacker (\%)" in as_latex([row])


def test_compare_and_attack_from_the_command_line(store, tmp_path):
    files = "--csv", tmp_path / "table.csv", "--latex", tmp_path / "table.tex"
    plain, pruned = shredder_json("compare", "lenet-mnist-digits", "--method", "random-pruning", *files)
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
    assert [row["Defence"] for row in rows] == ["No defence", "Random pruning", "Floor"]
    assert float(rows[1]["SSIM"]) == pruned["reconstruction"]["ssim"] < plain["reconstruction"]["ssim"]
    assert (tmp_path / "table.tex").read_text().count(r"\\") == 4
    assert "from 0 to 9" in shredder("attack", plain["id"], "--sample", "10", expect=2).stderr
    attacked = shredder_json("attack", plain["id"], "--repeats", "--sample", "3")
    assert {point["ssim"] for point in attacked["repeats"]} == {plain["reconstruction"]["ssim"]}
    assert attacked["likelihood"][0]["ssim"] == attacked["likelihood"][0]["clean_ssim"]
    store.delete(plain["id"])
    assert store.queue.jobs("repeats") == []
