"""Concluding a run: its statuses, its warnings and its verdict, from what it measured."""

from dataclasses import replace

from shredder_core.analysis.finite import drop_non_finite
from shredder_core.analysis.run_warnings import run_warnings
from shredder_core.analysis.status import Judgement, judge_label, judge_reconstruction
from shredder_core.analysis.verdict_text import verdict_text
from shredder_core.spec.figures import Normalised
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario


def conclude(report: Report, scenario: Scenario) -> None:
    """Fill in a finished report's statuses, normalised figures, warnings and verdict from its measurements."""
    was_reconstructed = report.reconstruction.main is not None
    report.normalised = _normalised(report)
    dropped = drop_non_finite(report)

    labels = [report.private, *(report.other_private or {}).values()] if scenario.private else []
    judgements: list[tuple[Private | Reconstruction, Judgement]] = [(label, judge_label(label)) for label in labels]
    if was_reconstructed:
        judgements.append((report.reconstruction, judge_reconstruction(report.reconstruction)))
    for section, judgement in judgements:
        if not report.method_info.defends and judgement.share == 1:
            # The two attackers are one and the same, so their ratio has no error.
            judgement = replace(judgement, share_interval=(1.0, 1.0))
        judgement.write_to(section)

    report.warnings = run_warnings(report, scenario, dropped)
    report.verdict = verdict_text(report)


def _normalised(report: Report) -> Normalised:
    return Normalised(
        accuracy=_ratio(report.accuracy.defended, report.accuracy.clean),
        frozen_misclassification=_relative_drop(report.private.frozen, report.private.clean),
        best_misclassification=_relative_drop(report.private.best, report.private.clean),
        ssim_p95_drop=_relative_drop(report.reconstruction.ssim_p95, report.reconstruction.clean_ssim_p95),
    )


def _ratio(defended: float | None, clean: float | None) -> float | None:
    return None if defended is None or not clean else defended / clean


def _relative_drop(defended: float | None, clean: float | None) -> float | None:
    ratio = _ratio(defended, clean)
    return None if ratio is None else 1 - ratio
