"""Every defence at one budget: `python -m benchmarks.defences SCENARIO [--cut C] [--budget P] [--seeds N]`."""

import argparse
from collections.abc import Callable

from benchmarks.attackers import mlp_accuracy
from benchmarks.tables import markdown_table, run_all
from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.errors import ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.views.comparison_table import comparison_rows
from shredder_core.views.wording import percent, rounded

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
    requests = budget_requests(find_scenario(scenario), cut=cut, budget=budget, seeds=seeds)
    return markdown_table(comparison_rows(run_all(requests)))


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
