"""The figures that the papers published, beside the same defences' figures here."""

from typing import NamedTuple

from benchmarks.tables import Row, markdown_table, run_all
from shredder_core.analysis.comparison import Spread
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import DEFAULT_METHOD
from shredder_core.spec.request import make_request
from shredder_core.views.wording import percent, points

SEEDS = 3
BUDGET = 2


class ShredderResult(NamedTuple):
    """One benchmark in a Shredder paper's summary table, and the run that stands for it here."""

    benchmark: str
    mi_loss_percent: float
    points_lost: float
    points_margin: float
    scenario: str | None = None
    """None where the data or the weights were not available."""
    budget: float = BUDGET


class AttackerResult(NamedTuple):
    """An attacker's accuracy against a defence, as published."""

    scenario: str
    method: str
    accuracy: float
    source: str


SHREDDER_RESULTS = {
    # Table 3 of the ASPLOS paper.
    "shredder": (
        ShredderResult("LeNet", 93.74, 1.34, 0.39, "lenet-mnist-digits", budget=1.5),
        ShredderResult("CIFAR", 61.83, 1.42, 0.87, "cifar10"),
        ShredderResult("SVHN", 64.58, 1.12, 0.22),
        ShredderResult("AlexNet", 64.94, 1.95, 0.12),
        ShredderResult("VGG-16", 74.70, 1.68, 0.11),
        ShredderResult("20 Newsgroups", 72.95, 1.99, 0.41, "newsgroups"),
    ),
    # Table 1 of the self-supervised paper.
    DEFAULT_METHOD: (
        ShredderResult("LeNet", 89.60, 1.31, 0.59, "lenet-mnist"),
        ShredderResult("CIFAR", 46.27, 1.78, 0.57, "cifar10"),
        ShredderResult("SVHN", 64.86, 1.72, 0.12),
        ShredderResult("AlexNet", 58.05, 1.95, 0.01),
        ShredderResult("VGG-16", 75.05, 2.18, 0.04),
        ShredderResult("20 Newsgroups", 76.55, 1.99, 0.02, "newsgroups"),
    ),
}
ATTACKER_RESULTS = (
    AttackerResult("lenet-mnist", "scrunch", 0.39, "Scrunch, Table 1 (a normalised drop of 60.56%)"),
    AttackerResult("fairface", "disco", 0.190, "DISCO, Table 1"),
    AttackerResult("fairface", "adversarial", 0.193, "DISCO, Table 1"),
    AttackerResult("fairface", "max-entropy", 0.236, "DISCO, Table 1"),
    AttackerResult("fairface", "dpfe", 0.319, "DISCO, Table 1 (Osia et al.'s hybrid architecture)"),
    AttackerResult("cifar10-living", "disco", 0.223, "DISCO, Table 1"),
    AttackerResult("cifar10-living", "adversarial", 0.526, "DISCO, Table 1"),
    AttackerResult("cifar10-living", "max-entropy", 0.358, "DISCO, Table 1"),
)


def shredder_against_its_papers() -> str:
    """Set the Shredder papers' summary tables beside our means over several seeds."""
    rows = [
        {
            "Method": f"`{method}`",
            "Benchmark": result.benchmark,
            "Paper's MI loss": f"{result.mi_loss_percent:.1f}%",
            "Paper's points lost": f"{result.points_lost:.2f} ± {result.points_margin:.2f}",
            **_our_figures(method, result),
        }
        for method, results in SHREDDER_RESULTS.items()
        for result in results
    ]
    return markdown_table(rows)


def other_defences_against_their_papers() -> str:
    """Set our best attacker's accuracy beside the published one, for the defences that retrain the network."""
    requests = [
        make_request(find_scenario(result.scenario), method=result.method, budget=BUDGET) for result in ATTACKER_RESULTS
    ]
    rows = [
        {
            "Scenario": f"`{result.scenario}`",
            "Method": f"`{result.method}`",
            "Our attacker": percent(report.private.best),
            "Published": f"{result.accuracy:.1%}",
            "Source": result.source,
        }
        for result, report in zip(ATTACKER_RESULTS, run_all(requests), strict=True)
    ]
    return markdown_table(rows)


def _our_figures(method: str, result: ShredderResult) -> Row:
    """Run one of the papers' benchmarks with each seed, and return the cells for its mean figures."""
    if result.scenario is None:
        return {"Our MI loss": "not run", "Our points lost": ""}
    scenario = find_scenario(result.scenario)
    reports = run_all([make_request(scenario, method=method, budget=result.budget, seed=seed) for seed in range(SEEDS)])
    mi_loss = Spread.of(report.mutual_information.loss for report in reports)
    accuracy_loss = sum(report.accuracy.loss or 0 for report in reports) / SEEDS
    margin = sum(report.accuracy.loss_ci95 or 0 for report in reports) / SEEDS
    return {
        "Our MI loss": f"{percent(mi_loss.mean)} (σ {100 * mi_loss.deviation:.1f})" if mi_loss else "withheld",
        "Our points lost": f"{points(accuracy_loss)} ± {points(margin)}",
    }
