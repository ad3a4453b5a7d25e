"""The bottleneck at a deep cut and at early ones, beside Gaussian noise and the best network for the device alone."""

import shredder_core
from benchmarks.attackers import mlp_accuracy
from benchmarks.tables import Row, markdown_table, points_lost, run_all
from shredder_core.analysis.rounding import percent_up
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.effort import Effort, harder_efforts
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views.wording import bound, format_count, percent, rounded

DEEP_CUT_BUDGET = 0.5
DEEP_CUT_SEEDS = 3
EARLY_CUT_BUDGET = 4
# At this budget, Gaussian noise on CIFAR-10 is no more accurate than the bottleneck.
MATCHING_BUDGET = 5.5


def at_a_deep_cut() -> str:
    """Run the bottleneck after LeNet's last convolution, with a row for each seed."""
    scenario = find_scenario("lenet-mnist")
    requests = [
        make_request(scenario, method="bottleneck", budget=DEEP_CUT_BUDGET, seed=seed) for seed in range(DEEP_CUT_SEEDS)
    ]
    rows = [
        {
            "Seed": report.seed,
            "λ": f"{report.knob:g}",
            "Points lost": points_lost(report.accuracy),
            "Floor": percent(report.private.floor),
            "Our attacker": percent(report.private.best),
            "scikit-learn's MLP": percent(mlp_accuracy(report)),
            "Bound": f"{bound(report.mutual_information.upper_bound_bits)} bits",
            "Ceiling": percent_up(report.private.ceiling or 1),
            "Accuracy": percent(report.accuracy.defended),
            "Device only": percent(report.accuracy.device_only),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def on_cifar() -> str:
    """Compare the bottleneck with Gaussian noise after the first block of the CIFAR-10 network."""
    reports = [
        _run_and_attack("cifar10", "conv1", "bottleneck", learning="thorough", audit="thorough"),
        _run_and_attack("cifar10", "conv1", "bottleneck", learning="standard", audit="quick"),
        _run_and_attack("cifar10", "conv1", "gaussian", learning="standard", audit="quick", budget=MATCHING_BUDGET),
    ]
    return markdown_table([_early_cut_row(report) for report in reports])


def on_photographs() -> str:
    """Compare the bottleneck with Gaussian noise after ResNet-18's `layer2`."""
    reports = [
        _run_and_attack("imagenette", "layer2", "bottleneck", learning="thorough", audit="standard"),
        _run_and_attack("imagenette", "layer2", "gaussian", learning="standard", audit="standard"),
    ]
    return markdown_table([_early_cut_row(report) for report in reports])


def _run_and_attack(
    scenario: str, cut: str, method: str, *, learning: Effort, audit: Effort, budget: float = EARLY_CUT_BUDGET
) -> Report:
    """Learn a defence with a quick audit, and then attack it harder. An interruption in the audit keeps the defence."""
    request = make_request(
        find_scenario(scenario), cut=cut, method=method, budget=budget, effort=learning, audit_effort="quick"
    )
    [report] = run_all([request])
    return shredder_core.attack(report.id, effort=audit) if audit in harder_efforts(report.effort) else report


def _early_cut_row(report: Report) -> Row:
    assert report.budget is not None
    figures = report.reconstruction
    return {
        "Method": f"`{report.method}`",
        "Budget": f"{report.budget.points:g}",
        "Learning": f"`{report.request.effort}`",
        "Audit": f"`{report.effort}`",
        "Accuracy": percent(report.accuracy.defended),
        "Points lost": points_lost(report.accuracy) + ("" if report.budget.met else " (over budget)"),
        "Device only": percent(report.accuracy.device_only),
        "SSIM": f"{rounded(figures.clean_ssim)} → {rounded(figures.ssim)}",
        "Floor": rounded(figures.floor_ssim),
        "Status": figures.status,
        "Device's operations": format_count(report.cost.device_operations),
    }
