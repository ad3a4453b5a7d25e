"""Explore's panels for the audit: what each target gave away, how the attackers trained, and attacking harder."""

from collections.abc import Sequence
from functools import lru_cache

import plotly.graph_objects as go
import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend
from shredder_core.dashboard.job_progress import progress, report_so_far
from shredder_core.dashboard.polling import live
from shredder_core.dashboard.widgets import catch_errors, plot, steady_plot, stop_button
from shredder_core.errors import page_wording
from shredder_core.runs.guest_limits import check_guest_audit
from shredder_core.runs.job_reports import effort_of_audit
from shredder_core.runs.planning import audit_again_seconds
from shredder_core.runs.queue import Job
from shredder_core.spec.effort import Effort, harder_efforts
from shredder_core.spec.report import Report
from shredder_core.views import attack_charts
from shredder_core.views.leak_table import LEAK_TABLE_CAPTION, leak_table
from shredder_core.views.wording import escape_markdown

_OLDER_AUDIT = "An earlier version audited this run, with weaker attackers, so more may leak than it says."
_CHARTS_PER_ROW = 2


def audit_note(report: Report) -> str:
    """Say how hard the attackers behind a finished run's figures tried."""
    if report.effort is None:
        return _OLDER_AUDIT
    if report.attacked_harder:
        return f"This run was attacked harder, and its figures are from that {report.effort} audit."
    return f"These figures are from a {report.effort} audit."


def attack_harder(report: Report, audits: Sequence[Job]) -> None:
    """Say how hard a finished run was attacked and, unless one of its `audits` is under way, offer higher efforts."""
    efforts = harder_efforts(report.effort)
    icon = ":material/swords:" if report.effort else ":orange[:material/history:]"
    limit = "" if efforts else " There is no higher effort."
    st.markdown(f"{icon} {escape_markdown(audit_note(report) + limit)}", width="stretch")
    if efforts and not any(job.active for job in _harder(report, audits)):
        with st.popover("Attack harder", type="secondary" if report.effort else "primary"):
            st.caption("The defence is not learned again.  \nThe verdict changes once the audit ends.")
            for effort in efforts:
                _start_button(report, effort)


def harder_audits(report: Report, audits: Sequence[Job]) -> None:
    """Follow those of a run's `audits` that are under way, or say that the latest did not finish."""
    harder = _harder(report, audits)
    if active := [job for job in harder if job.active]:
        for job in active:
            _audit_under_way(job)
    elif harder and harder[0].status in ("failed", "interrupted") and not harder[0].outdated:
        message = f"The {effort_of_audit(harder[0])} audit did not finish. {page_wording(harder[0].error or '')}"
        st.warning(escape_markdown(page_wording(message)))


def _harder(report: Report, audits: Sequence[Job]) -> list[Job]:
    return [job for job in audits if effort_of_audit(job) in harder_efforts(report.effort)]


def _start_button(report: Report, effort: Effort) -> None:
    refusal = backend.refusal(lambda: check_guest_audit(report, effort))
    st.button(
        f"{effort.capitalize()} ({describe_duration(audit_again_seconds(report, effort))})",
        key=f"attack harder {effort}",
        width="stretch",
        disabled=refusal is not None,
        on_click=catch_errors(backend.submit_audit),
        args=[report, effort],
    )
    if refusal:
        st.caption(escape_markdown(refusal))


def _audit_under_way(job: Job) -> None:
    """Follow a harder audit. The rest of the page keeps the figures of the last one that finished."""
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            progress(job.id, f"Attacking harder, at {job.arguments['effort']} effort: ", with_figures=True)
            stop_button([job], "Cancel", icon=":material/stop:", key=f"cancel {job.id}")
        live(lambda: _training_charts(report_so_far(job.id), job.id, is_live=True))


def audit_panel(report: Report | None) -> None:
    """Show what the attackers got of each target, their training, and the attacks that were not made."""
    st.subheader("What the attackers got, and how hard they tried", anchor=False)
    if report is None:
        st.caption("Once the defence is learned, each attacker's score appears here as it trains.")
        return

    # Each part has a container whether or not it has content, so that the charts keep their place as figures arrive.
    with st.container():
        if table := leak_table(report):
            st.html(table)
            st.caption(LEAK_TABLE_CAPTION)

    def draw_charts(latest: Report) -> None:
        if not _training_charts(latest, report.id, is_live=report.active):
            st.caption(_why_no_charts(report))

    if report.active:
        live(lambda: draw_charts(report_so_far(report.id) or report))
    else:
        with st.container():
            draw_charts(report)

    if report.skipped_attacks:
        items = [
            f"- **{escape_markdown(item.name)}**: {escape_markdown(page_wording(item.reason))}"
            for item in report.skipped_attacks
        ]
        st.markdown("\n".join(["**Attacks that were not made**", "", *items]))


def _why_no_charts(report: Report) -> str:
    if report.active:
        return "Each attacker's score appears here as it trains."
    if report.effort is None:
        return "The earlier version that audited this run kept no record of its attackers' training."
    return "No attacker's training was recorded for this run."


def _training_charts(report: Report | None, key: str, *, is_live: bool) -> bool:
    """Plot the training on each target, two to a row. Returns whether there was any."""
    draw = steady_plot if is_live else plot
    trainings = list(attack_charts.trainings(report).items()) if report else []
    for start in range(0, len(trainings), _CHARTS_PER_ROW):
        # A chart keeps its width when a second one arrives.
        for column, (name, training) in zip(st.columns(_CHARTS_PER_ROW), trainings[start:], strict=False):
            with column:
                st.markdown(f"**{escape_markdown(training.title)}**")
                draw(_figure(training.model_dump_json()), f"{name} {key}")
    if trainings:
        st.caption(attack_charts.CAPTION)
    return bool(trainings)


@lru_cache(maxsize=32)
def _figure(training_json: str) -> go.Figure:
    """This is cached, because a whole class may be watching the same run."""
    return attack_charts.score_against_steps(attack_charts.Training.model_validate_json(training_json))
