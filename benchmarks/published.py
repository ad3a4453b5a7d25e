"""The Shredder papers' summary tables, beside the same methods here."""

from benchmarks.tables import finished, table
from shredder_core.analysis.comparison import Spread
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import DEFAULT_METHOD
from shredder_core.spec.request import make_request
from shredder_core.views.wording import percent, points

SEEDS = 3
BENCHMARKS = ("LeNet", "CIFAR", "SVHN", "AlexNet", "VGG-16", "20 Newsgroups")
# MI loss (%), points lost and their margin: Table 3 of the ASPLOS paper, and Table 1 of the self-supervised one.
PUBLISHED = {
    "shredder": (
        (93.74, 1.34, 0.39),
        (61.83, 1.42, 0.87),
        (64.58, 1.12, 0.22),
        (64.94, 1.95, 0.12),
        (74.70, 1.68, 0.11),
        (72.95, 1.99, 0.41),
    ),
    DEFAULT_METHOD: (
        (89.60, 1.31, 0.59),
        (46.27, 1.78, 0.57),
        (64.86, 1.72, 0.12),
        (58.05, 1.95, 0.01),
        (75.05, 2.18, 0.04),
        (76.55, 1.99, 0.02),
    ),
}


def _ours(method: str, benchmark: str) -> list[str]:
    lenet = ("lenet-mnist-digits", 1.5) if method == "shredder" else ("lenet-mnist", 2)
    if not (case := {"LeNet": lenet, "CIFAR": ("cifar10", 2), "20 Newsgroups": ("newsgroups", 2)}.get(benchmark)):
        return ["not run", ""]
    scenario, budget = find_scenario(case[0]), case[1]
    reports = finished([make_request(scenario, method=method, budget=budget, seed=seed) for seed in range(SEEDS)])
    hidden = Spread.of(report.mutual_information.loss for report in reports)
    lost, margin = (sum(getattr(r.accuracy, key) for r in reports) / SEEDS for key in ("loss", "loss_ci95"))
    return [
        f"{percent(hidden.mean)} (σ {100 * hidden.deviation:.1f})" if hidden else "withheld",
        f"{points(lost)} ± {points(margin)}",
    ]


def shredder_tables() -> str:
    return table(
        ["Method", "Benchmark", "Paper's MI loss", "Paper's points lost", "Our MI loss", "Our points lost"],
        (
            [f"`{method}`", benchmark, f"{hidden:.1f}%", f"{lost:.2f} ± {margin:.2f}", *_ours(method, benchmark)]
            for method, rows in PUBLISHED.items()
            for benchmark, (hidden, lost, margin) in zip(BENCHMARKS, rows, strict=True)
        ),
    )
