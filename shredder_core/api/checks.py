"""Checking a finished run against limits."""

import os
from collections.abc import Mapping
from pathlib import Path

from shredder_core.analysis.limit_check import check_limits, read_limits
from shredder_core.api.exports import render_report
from shredder_core.api.stored_runs import run_id_of
from shredder_core.runs.job_reports import doubts_about
from shredder_core.runs.store import Store
from shredder_core.spec.check import Check
from shredder_core.spec.report import Report
from shredder_core.system.files import atomic_output


def check(
    run: Report | str,
    *,
    max_loss: float | None = None,
    max_attacker: float | None = None,
    max_balanced: float | None = None,
    max_ssim: float | None = None,
    max_tokens: float | None = None,
    max_words: float | None = None,
    max_r2: float | None = None,
    report: str | os.PathLike[str] | None = None,
) -> Check:
    """Say whether a finished run keeps within limits, as `shredder check` does. Give at least one.

    A limit holds if its figure plus that figure's 95% margin is within it, and the audit of its target was not
    inconclusive. The figures are those of the run's hardest audit and of its plug-in attacks, as the store has them.

    Args:
        run: The finished run's report, or its id.
        max_loss: The most points of accuracy that the defence may cost, from 0 to 100.
        max_attacker: The highest accuracy, plain or balanced, of an attacker on any private label, from 0 to 1.
        max_balanced: The same for balanced accuracy alone, which suits a label whose classes differ much in size.
        max_ssim: The highest SSIM of a reconstructed picture.
        max_tokens: The largest share of a transformer's tokens that may be read back in their places.
        max_words: The largest share of a text's words that may be recovered, for other text networks.
        max_r2: The highest R² of a reconstructed signal or row of values.
        report: A file to which to write the HTML report, with the limits and the result, whether or not it passes.

    Returns:
        The result. It is true only if the run passed. Its `limits` give each figure, margin, outcome and reason.

    Raises:
        ShredderError: If there is no limit, a limit is out of range or cannot apply to the run's scenario, the run
            has not finished or is damaged, or the report cannot be written.

    Example:
        result = shredder_core.check(report, max_loss=2, max_attacker=0.3)
        assert result, str(result)
    """
    limits = read_limits(
        {
            "max_loss": max_loss,
            "max_attacker": max_attacker,
            "max_balanced": max_balanced,
            "max_ssim": max_ssim,
            "max_tokens": max_tokens,
            "max_words": max_words,
            "max_r2": max_r2,
        }
    )
    with Store() as store:
        finished = store.finished(run_id_of(run))
        store.artefacts_of(finished, "defence")  # This refuses a run whose defence can no longer be read.
        result = check_stored(store, finished, limits)
        if report is not None:
            content = render_report(store, finished, result)
            with atomic_output(Path(report)) as scratch:
                scratch.write_text(content, "utf-8")
    return result


def check_stored(store: Store, report: Report, limits: Mapping[str, float]) -> Check:
    """Hold a finished run against limits. Its attackers' figures confirm nothing while stronger ones may be missing."""
    doubts = doubts_about(report, store.queue.follow_ups(report.id))
    warnings = list(dict.fromkeys([*doubts, *report.warnings]))
    return check_limits(report.model_copy(update={"warnings": warnings}), limits, doubts)
