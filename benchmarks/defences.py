"""Every defence at one budget: `python -m benchmarks.defences SCENARIO [--cut C] [--budget P] [--seeds N]`."""

import argparse

from benchmarks.mnist import outside_attack
from benchmarks.tables import finished, lost, table
from shredder_core.analysis.comparison import budget_requests
from shredder_core.errors import ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request, suitable_methods
from shredder_core.views.comparison_table import comparison_rows
from shredder_core.views.wording import format_count, percent, rounded


def _as_table(reports: list[Report]) -> str:
    rows = comparison_rows(reports)
    return table(list(rows[0]), (list(row.values()) for row in rows))


def comparison(name: str, cut: str | None = None, budget: float = 2, seeds: int = 1) -> str:
    return _as_table(finished(budget_requests(find_scenario(name), cut=cut, budget=budget, seeds=seeds)))


def aims() -> str:
    """Does each method that retrains, or uses the private label, lower what it sets out to?"""
    plain, *reports = finished(budget_requests(find_scenario("lenet-mnist")))

    def figure(report: Report, aim: str) -> str:
        geometry = report.geometry
        return {
            "attacker": percent(report.private.best),
            "frozen attacker": percent(report.private.frozen),
            "intra-class distance": (
                f"{rounded(geometry.intra_class_distance, 2)} ({percent(geometry.intra_class_share)} of variance)"
            ),
            "distance correlation": rounded(geometry.distance_correlation),
        }[aim]

    chosen = [(r, r.method_info) for r in reports if r.method_info.retrains or "private label" in r.method_info.needs]
    return table(
        ["Method", "Aims at", "`none`", "Defended", "Our best attacker", "scikit-learn's MLP"],
        (
            [
                f"`{m.name}`",
                m.aim,
                figure(plain, m.aim),
                figure(r, m.aim),
                percent(r.private.best),
                percent(outside_attack(r)),
            ]
            for r, m in chosen
        ),
    )


# Scenario, method, the attacker's accuracy as published, and where.
PUBLISHED = (
    ("lenet-mnist", "scrunch", 0.39, "Scrunch, Table 1 (a normalised drop of 60.56%)"),
    ("fairface", "disco", 0.190, "DISCO, Table 1"),
    ("fairface", "adversarial", 0.193, "DISCO, Table 1"),
    ("fairface", "max-entropy", 0.236, "DISCO, Table 1"),
    ("fairface", "dpfe", 0.319, "DISCO, Table 1 (Osia et al.'s hybrid architecture)"),
    ("cifar10-living", "disco", 0.223, "DISCO, Table 1"),
    ("cifar10-living", "adversarial", 0.526, "DISCO, Table 1"),
    ("cifar10-living", "max-entropy", 0.358, "DISCO, Table 1"),
)


def against_the_papers() -> str:
    reports = finished([make_request(find_scenario(name), method=method, budget=2) for name, method, *_ in PUBLISHED])
    return table(
        ["Scenario", "Method", "Our attacker", "Published", "Source"],
        (
            [f"`{report.scenario}`", f"`{report.method}`", percent(report.private.best), f"{case[2]:.1%}", case[3]]
            for report, case in zip(reports, PUBLISHED, strict=True)
        ),
    )


def bottleneck() -> str:
    scenario = find_scenario("lenet-mnist")
    return table(
        [
            "Seed",
            "λ",
            "Points lost",
            "Floor",
            "Our attacker",
            "scikit-learn's MLP",
            "Bound",
            "Ceiling",
            "Accuracy",
            "Edge only",
        ],
        (
            [
                report.seed,
                f"{report.knob:g}",
                lost(report),
                *map(percent, (report.private.floor, report.private.best, outside_attack(report))),
                f"{report.mutual_information.upper_bound_bits:.2f} bits",
                *map(percent, (report.private.ceiling, report.accuracy.defended, report.accuracy.edge_only)),
            ]
            for report in finished([make_request(scenario, method="bottleneck", budget=0.5, seed=s) for s in range(3)])
        ),
    )


def early_cut() -> str:
    scenario = find_scenario("cifar10")
    frozen = [method.name for method in suitable_methods(scenario) if not method.retrains]
    rows = [
        [
            f"`{report.method}`",
            report.setting.partition(", budget")[0] + " (over budget)" * bool(report.budget and not report.budget.met),
            percent(report.accuracy.defended),
            lost(report),
            rounded(report.reconstruction.ssim),
            percent(report.accuracy.edge_only),
            rounded(report.mutual_information.upper_bound_bits, 0),
            format_count(max(0, report.cost.edge_operations or 0)),
        ]
        for report in finished(budget_requests(scenario, cut="conv1", methods=frozen))
    ]
    return table(
        ["Method", "Setting", "Accuracy", "Points lost", "SSIM", "Edge only", "Bound (bits)", "Extra edge operations"],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defences", description=__doc__)
    parser.add_argument("name", metavar="SCENARIO")
    parser.add_argument("--cut")
    parser.add_argument("--budget", type=float, default=2)
    parser.add_argument("--seeds", type=int, default=1)
    try:
        print(comparison(**vars(parser.parse_args())))
    except ShredderError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
