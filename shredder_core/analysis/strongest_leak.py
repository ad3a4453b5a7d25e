"""The one figure by which runs are held against each other, or against a limit."""

from typing import NamedTuple

from shredder_core.analysis.plugin_attacks import first_measure, strongest_score
from shredder_core.spec.report import Report


class StrongestLeak(NamedTuple):
    """What the strongest attacker, built in or a plug-in, got of the private label, or else of the input."""

    title: str
    defended: float
    margin: float
    clean: float
    floor: float
    judged: float | None
    """The score to hold against a limit, which must not be chosen on the test split. It includes the margin."""


def strongest_leak(report: Report, *, balanced: bool) -> StrongestLeak | None:
    """Read a finished run's first measure of leakage. `balanced` asks for balanced accuracy in place of plain."""
    if not report.leaks:
        return None
    private = report.private
    section = report.reconstruction if private.best is None else private
    if balanced and private.balanced is not None:
        title = "Best attacker's balanced accuracy"
        built_in, clean, floor = private.balanced, private.balanced_clean or 0, private.balanced_floor or 0
        margin = private.balanced_ci95 or 0
        # A plug-in attack has no balanced accuracy, but the share counts what it got.
        strongest = max(built_in, min(1, floor + (private.share or 0) * (clean - floor)))
        scores = [score for curve in private.curves if curve.traffic != "clean" for score in curve.scores]
        validation: float | None = max(scores, default=built_in)
    else:
        title, built_in, clean, floor = report.leaks[0]
        margin = section.ci95 or 0
        strongest = strongest_score(report, first_measure(report)) or 0
        validation = section.validation
    judged = None
    if validation is not None:
        # A plug-in attack is scored on the test split alone. Its score can rule a run out, but never favour one.
        is_beaten = strongest > built_in + 1e-6
        judged = min(1, (max(validation, strongest) if is_beaten else validation) + margin)
    return StrongestLeak(title, strongest, margin, float(clean), float(floor), judged)
