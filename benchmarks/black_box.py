"""Cloak that is learned from the provider's answers alone, beside Cloak that is learned from its weights."""

from benchmarks.tables import markdown_table, points_lost, run_all
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.views.wording import MISSING, percent, rounded

SCENARIOS = ("lenet-mnist-digits", "fairface")
BUDGET = 3
VARIANTS: tuple[tuple[str, dict[str, str]], ...] = (
    ("cloak", {}),
    ("cloak-black-box", {}),
    ("cloak-black-box", {"answers": "labels"}),
)


def within_budget() -> str:
    """Let the same budget choose the suppression of each."""
    requests = [
        make_request(
            find_scenario(name),
            method=method,
            settings=settings,
            budget=BUDGET,
            effort="standard",
            audit_effort="quick",
        )
        for name in SCENARIOS
        for method, settings in VARIANTS
    ]
    rows = [
        {
            "Scenario": f"`{report.scenario}`",
            "Learned from": report.settings.get("answers", "weights"),
            "Queries": f"{report.cost.queries:,}" if report.cost.queries else MISSING,
            "Suppression": percent(report.knob),
            "Budget": "met" if report.budget and report.budget.met else "missed",
            "Points lost": points_lost(report.accuracy),
            "Balanced accuracy": f"{percent(report.accuracy.balanced_clean)} → {percent(report.accuracy.balanced)}",
            "Best attacker": percent(report.private.best),
            "SSIM": rounded(report.reconstruction.ssim),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)
