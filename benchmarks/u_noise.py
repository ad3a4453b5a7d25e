"""U-Noise's mask beside its rivals. docs/results/other-data.md says how to add the hippocampus."""

from benchmarks.tables import markdown_table, points_lost, run_all
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views import masks
from shredder_core.views.wording import percent, rounded

SCENARIOS = ("hippocampus", "unet-digits", "lenet-mnist-digits")
SHARES = (1.0, 0.5, 0.2)


def default_runs() -> str:
    """Make the default run on each scenario. Tabulate it as an explanation, and then as a defence."""
    requests = [make_request(find_scenario(name), method="u-noise", effort="standard") for name in SCENARIOS]
    reports = run_all(requests)
    explanations = [
        {
            "Scenario": f"`{report.scenario}`",
            "Mask": title,
            **{f"{share:.0%} visible": _score(report, name, share) for share in SHARES},
            "Time for one picture": masks.describe_seconds((report.seconds.masks or {})[name]),
        }
        for report in reports
        for name, title in masks.titles(report).items()
    ]
    defences = [
        {
            "Scenario": f"`{report.scenario}`",
            "Clean": percent(report.accuracy.clean),
            "Points lost": points_lost(report.accuracy),
            "Device alone": percent(report.accuracy.device_only),
            "Best attacker": f"{percent(report.private.clean)} → {percent(report.private.best)}",
            "SSIM": f"{rounded(report.reconstruction.ssim)}, {report.reconstruction.status}",
            "Seconds": f"{sum(report.seconds.model_dump(exclude={'masks'}).values()):.0f}",
        }
        for report in reports
    ]
    return f"{markdown_table(explanations)}\n\n{markdown_table(defences)}"


def _score(report: Report, name: str, share: float) -> str:
    point = masks.point_at(report, name, share)
    return f"{percent(point.utility)} ± {100 * point.ci95:.1f}"
