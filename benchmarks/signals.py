"""Defences on a phone's motion sensors. docs/results/signals.md says how to add the scenario."""

from benchmarks.tables import markdown_table, points_lost, run_all
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.views.wording import percent, rounded

SCENARIO = "phone-motion"
BUDGET = 2
RUNS = (("conv1", "none"), ("conv3", "none"), ("conv3", "shredder"), ("conv3", "gaussian"), ("conv3", "bottleneck"))


def defences() -> str:
    """Measure what is learned of the subject and of the signal, with no defence and within a budget."""
    scenario = find_scenario(SCENARIO)
    requests = [make_request(scenario, cut=cut, method=method, budget=BUDGET) for cut, method in RUNS]
    rows = [
        {
            "Cut": f"`{report.cut}`",
            "Method": f"`{report.method}`",
            "Accuracy": percent(report.accuracy.defended),
            "Points lost": points_lost(report.accuracy),
            "Device alone": percent(report.accuracy.device_only),
            "Subject read": f"{percent(report.private.best)}, {report.private.status}",
            "Its floor": percent(report.private.floor),
            "Signal's R²": f"{rounded(report.reconstruction.r2)}, {report.reconstruction.status}",
            "R² floor": rounded(report.reconstruction.floor_r2),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)
