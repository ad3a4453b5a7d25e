"""U-Noise's mask beside its rivals. docs/results/other-data.md says how to add the hippocampus."""

from benchmarks.tables import markdown_table, points_lost, run_all
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views import masks
from shredder_core.views.wording import percent, rounded

# The hippocampus's lower λ was chosen on its hold-out split. The others have the default.
RUNS = (("hippocampus", 0.03), ("hippocampus", 0.3), ("unet-digits", 0.3), ("lenet-mnist-digits", 0.3))
SHARES = (1.0, 0.5, 0.2)


def against_rivals() -> str:
    """Make each run. Tabulate it as an explanation, and then as a defence."""
    requests = [
        make_request(find_scenario(name), method="u-noise", settings={"lambda": weight}, effort="standard")
        for name, weight in RUNS
    ]
    reports = run_all(requests)
    explanations = [
        {
            "Scenario": f"`{report.scenario}`",
            "λ": f"{report.knob:g}",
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
            "λ": f"{report.knob:g}",
            "Clean": percent(report.accuracy.clean),
            "Points lost": points_lost(report.accuracy),
            "Device alone": percent(report.accuracy.device_only),
            "Best attacker": percent(report.private.best),
            "SSIM": f"{rounded(report.reconstruction.ssim)}, {report.reconstruction.status}",
        }
        for report in reports
    ]
    return f"{markdown_table(explanations)}\n\n{markdown_table(defences)}"


def _score(report: Report, name: str, share: float) -> str:
    point = masks.point_at(report, name, share)
    return f"{percent(point.utility)} ± {100 * point.ci95:.1f}"
