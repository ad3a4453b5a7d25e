"""Every defence at one budget: `python -m benchmarks.defences SCENARIO [--cut C] [--budget P] [--seeds N]`."""

import argparse
from collections.abc import Callable

from benchmarks.attackers import mlp_accuracy
from benchmarks.tables import markdown_table, points_lost, run_all
from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.analysis.rounding import percent_up
from shredder_core.errors import ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request, suitable_methods
from shredder_core.views.comparison_table import comparison_rows
from shredder_core.views.wording import bound, format_count, percent, rounded

BOTTLENECK_BUDGET = 0.5
BOTTLENECK_SEEDS = 3
FIGURE_FOR_AIM: dict[str, Callable[[Report], str]] = {
    "attacker": lambda report: percent(report.private.best),
    "frozen attacker": lambda report: percent(report.private.frozen),
    "intra-class distance": lambda report: (
        f"{rounded(report.geometry.intra_class_distance, 2)} ({percent(report.geometry.intra_class_share)} of variance)"
    ),
    "distance correlation": lambda report: rounded(report.geometry.distance_correlation),
}


def comparison(scenario: str, cut: str | None = None, budget: float = DEFAULT_BUDGET, seeds: int = 1) -> str:
    """Tune every defence that suits the scenario to the budget, and tabulate them as `shredder compare` does."""
    reports = run_all(budget_requests(find_scenario(scenario), cut=cut, budget=budget, seeds=seeds))
    return markdown_table(comparison_rows(reports))


def own_aims() -> str:
    """Check that each defence that retrains, or uses the private label, lowers the measure that it aims at."""
    undefended, *reports = run_all(budget_requests(find_scenario("lenet-mnist")))
    rows = []
    for report in reports:
        method = report.method_info
        if method.retrains or "private label" in method.needs:
            figure = FIGURE_FOR_AIM[method.aim]
            rows.append(
                {
                    "Method": f"`{method.name}`",
                    "Aims at": method.aim,
                    "`none`": figure(undefended),
                    "Defended": figure(report),
                    "Our best attacker": percent(report.private.best),
                    "scikit-learn's MLP": percent(mlp_accuracy(report)),
                }
            )
    return markdown_table(rows)


def bottleneck_at_a_deep_cut() -> str:
    """Run the bottleneck after LeNet's last convolution, with a row for each seed."""
    scenario = find_scenario("lenet-mnist")
    requests = [
        make_request(scenario, method="bottleneck", budget=BOTTLENECK_BUDGET, seed=seed)
        for seed in range(BOTTLENECK_SEEDS)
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
            "Edge only": percent(report.accuracy.edge_only),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def frozen_defences_at_an_early_cut() -> str:
    """Compare the defences that leave the network frozen, after the first block of the CIFAR-10 network."""
    scenario = find_scenario("cifar10")
    methods = [method.name for method in suitable_methods(scenario) if not method.retrains]
    rows = [
        {
            "Method": f"`{report.method}`",
            "Setting": _chosen_setting(report),
            "Accuracy": percent(report.accuracy.defended),
            "Points lost": points_lost(report.accuracy),
            "SSIM": rounded(report.reconstruction.ssim),
            "Edge only": percent(report.accuracy.edge_only),
            "Bound (bits)": bound(report.mutual_information.upper_bound_bits, 0),
            "Extra edge operations": format_count(max(0, report.cost.edge_operations or 0)),
        }
        for report in run_all(budget_requests(scenario, cut="conv1", methods=methods))
    ]
    return markdown_table(rows)


def _chosen_setting(report: Report) -> str:
    """Format the value of the knob that the budget chose, and say so if it did not fit."""
    setting = report.setting.partition(", budget")[0]
    if report.budget and not report.budget.met:
        return f"{setting} (over budget)"
    return setting


def main() -> None:
    """Print the comparison for the scenario that the command line names."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defences", description=__doc__)
    parser.add_argument("scenario", metavar="SCENARIO")
    parser.add_argument("--cut")
    parser.add_argument("--budget", type=float, default=DEFAULT_BUDGET)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    try:
        print(comparison(arguments.scenario, arguments.cut, arguments.budget, arguments.seeds))
    except ShredderError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
