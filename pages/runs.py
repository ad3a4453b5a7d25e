"""Every run in the store: open, compare, retry, delete, download."""

from collections.abc import Sequence

import streamlit as st

from shredder_core.dashboard import audit_panels, backend, job_progress, run_panels
from shredder_core.dashboard.polling import redraw_when, statuses
from shredder_core.dashboard.widgets import banner, catch_errors, download_button, plot, stop_button
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Job
from shredder_core.runs.tasks import AUDIT
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.system import cache
from shredder_core.system.digest import digest
from shredder_core.views import charts, markup, run_table
from shredder_core.views.status import badges
from shredder_core.views.wording import escape_markdown, format_bytes

NUMBER_FORMATS = {"Points lost": "%.2f", "MI loss": "%.1f%%", "Attacker": "%.1f%%", "SSIM": "%.3f", "1/SNR": "%.2f"}


def main() -> None:
    store = backend.store()
    # These are read first. If one ends in between, it is still taken to be active, and the page is drawn again.
    audits = active_audits()
    reports = store.reports()
    st.title("Runs", anchor=False)
    with st.container():
        for job in audits:
            audit_progress(job)
    if reports:
        history(reports)
    else:
        banner("No runs yet. Every run from the dashboard, the command line or Python appears here.", quiet=True)
        st.page_link("pages/explore.py", label="Start one in Explore", icon=":material/arrow_forward:")
    if backend.is_host():
        cache_panel()

    if audits or any(report.active or any(attack.active for attack in report.attacks) for report in reports):
        redraw_when(lambda: table_state(active_audits(), store.reports()), table_state(audits, reports))


def table_state(audits: Sequence[Job], reports: Sequence[Report]) -> object:
    """Return a value that changes when a job starts, ends or moves up the queue, or a run has a new figure."""
    runs = [(report.queue_position, report.measured) for report in reports]
    return [job.id for job in audits], statuses(reports), runs


def active_audits() -> list[Job]:
    return [job for job in backend.store().queue.active() if job.kind == AUDIT]


def audit_progress(job: Job) -> None:
    """Follow the harder audit of a finished run. Until that ends, the run's row keeps its figures."""
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        job_progress.progress(job.id, f"Attacking {job.arguments['run']} harder, at {job.arguments['effort']} effort: ")
        stop_button([job], "Stop", key=f"stop {job.id}")


def history(reports: Sequence[Report]) -> None:
    """Draw the table under its buttons, then the selected run's verdict or two selected runs side by side."""
    st.caption("Tick one run to open it, or two to compare them. Click a heading to sort.")
    if interrupted := [report for report in reports if report.status == "interrupted"]:
        st.button(f"Retry the {len(interrupted)} interrupted", on_click=catch_errors(retry), args=[interrupted])
    toolbar = st.container()  # It stands above the table, but depends on the table's selection.
    selected = selectable_table(reports)
    with toolbar, st.container(horizontal=True):
        action_buttons(selected)
        st.space("stretch")
        download_buttons(reports, selected)

    if any(report.status != "finished" and report.leaks for report in reports):
        st.caption("The figures of a run that has not finished are provisional: more may leak than they say.")
    if len(selected) == 1:
        summary(selected[0])
    elif len(selected) == 2:
        side_by_side(selected)


def summary(report: Report) -> None:
    """Show one run's verdict, or how far it has come, or why it stopped."""
    if report.status == "finished":
        run_panels.verdict(report)
        st.caption(audit_panels.audit_note(report))
    elif report.active:
        job_progress.progress(report.id, with_figures=True)
    elif report.error:
        banner(report.error, quiet=True)


def selectable_table(reports: Sequence[Report]) -> list[Report]:
    """Draw a row for each run, and return the runs that are ticked."""
    columns = {name: st.column_config.NumberColumn(format=pattern) for name, pattern in NUMBER_FORMATS.items()}
    columns["Asked (UTC)"] = st.column_config.DatetimeColumn(format="D MMM, HH:mm", timezone="UTC")
    colours = {words: colour for report in reports for words, colour in run_table.leak_colours(report).items()}
    columns["Leak"] = st.column_config.MultiselectColumn(options=list(colours), color=list(colours.values()) or None)
    event = st.dataframe(
        run_table.table(reports),
        # Streamlit keeps a selection by position. A new key clears it whenever the rows change.
        key=f"history {digest([report.id for report in reports])}",
        hide_index=True,
        on_select="rerun",
        selection_mode="multi-row",
        placeholder="–",
        column_config=columns,
    )
    return [reports[row] for row in event.selection.rows]


def action_buttons(selected: Sequence[Report]) -> None:
    """Draw Open, Retry, Cancel and Delete, each enabled only if it applies to the selected runs."""
    active = [report for report in selected if report.active]
    stopped = [report for report in selected if not report.active and report.status != "finished"]
    may_delete = all(backend.store().queue.may_remove(report.id, backend.visitor()) for report in selected)
    if st.button("Open", icon=":material/open_in_new:", type="primary", disabled=len(selected) != 1):
        st.switch_page("pages/explore.py", query_params={"run": selected[0].id})
    st.button("Retry", icon=":material/replay:", disabled=not stopped, on_click=catch_errors(retry), args=[stopped])
    stop_button(active, "Cancel", icon=":material/stop:")
    if st.button(
        "Delete",
        icon=":material/delete:",
        disabled=not selected or bool(active) or not may_delete,
        help=None if may_delete else "Someone else asked for this run.",
    ):
        confirm_deletion(selected)


def download_buttons(reports: Sequence[Report], selected: Sequence[Report]) -> None:
    """Offer the selected runs as CSV and JSON, or all runs if none is selected."""
    included = selected or reports
    scope = f"{len(selected)} selected" if selected else "all"
    download_button(f"CSV ({scope})", lambda: run_table.as_csv(included), "shredder-runs.csv")
    download_button(f"JSON ({scope})", lambda: run_table.as_json(included), "shredder-runs.json")


def retry(reports: Sequence[Report]) -> None:
    """Queue the runs again, the oldest first. One error then names all that could not be queued."""
    problems = []
    for report in reversed(reports):
        try:
            METHODS.find_for_stored_run(report.method, report.request.origin)  # Its error names a plug-in that is gone.
            backend.submit_runs([report.request.for_scenario(find_scenario(report.scenario))])
        except ShredderError as error:
            problems.append(f"Run {report.id} cannot be retried from here. {error}")
    if problems:
        raise ShredderError("\n".join(problems))


@st.dialog("Delete for good?")
def confirm_deletion(reports: Sequence[Report]) -> None:
    st.write(f"This removes the figures and the learned noise of: {', '.join(report.id for report in reports)}.")
    if st.button("Delete", key="confirm", type="primary"):
        delete = catch_errors(backend.store().delete)
        for report in reports:
            delete(report.id, backend.visitor())
        st.rerun()


def side_by_side(pair: Sequence[Report]) -> None:
    """Show two runs' figures in one table, and their charts next to each other."""
    st.subheader("Side by side", anchor=False)
    st.html(markup.fact_table({report.id: run_table.side_by_side(report) for report in pair}))
    for column, report in zip(st.columns(2, border=True), pair, strict=True):
        with column:
            st.markdown(escape_markdown(", ".join(filter(None, [report.id, report.method, report.setting]))))
            if row := badges(report):
                st.html(row)
            plot(charts.training(report), f"training {report.id}")
            if report.private.best is not None:
                plot(charts.attackers(report), f"attackers {report.id}")


def cache_panel() -> None:
    """Say how large the cache is, beside a button that clears it. An empty cache is not mentioned."""
    if used_bytes := cache.size():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(
                f"The cache of activations holds {format_bytes(used_bytes)} of at most {format_bytes(cache.limit())}. "
                "Clearing it loses no run, but makes the next ones slower."
            )
            st.button("Clear the cache", icon=":material/mop:", on_click=catch_errors(cache.trim), args=[0])


main()
