"""The figures that the papers published, beside the same defences' figures here."""

from typing import NamedTuple

from benchmarks.tables import markdown_table, run_all
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.views.wording import percent

BUDGET = 2


class AttackerResult(NamedTuple):
    """An attacker's accuracy against a defence, as published."""

    scenario: str
    method: str
    accuracy: float
    source: str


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
