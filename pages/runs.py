"""Every run in the store: open, compare, retry, delete, download."""

import math
from collections.abc import Callable, Sequence
from typing import get_args

import streamlit as st

from shredder_core.dashboard import audit_panels, backend, job_progress, run_panels
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.run_picker import chosen_order, run_picker, set_ticked, ticked_ids
from shredder_core.dashboard.store_panel import store_panel
from shredder_core.dashboard.widgets import banner, catch_errors, download_button, plot, stop_button
from shredder_core.errors import ShredderError, counted, page_wording
from shredder_core.runs.queue import Job
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import unreadable_message
from shredder_core.runs.tasks import AUDIT
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report, Status
from shredder_core.views import charts, markup, run_table
from shredder_core.views.status import badges
from shredder_core.views.wording import escape_markdown

RUNS_PER_PAGE = 20
PAGE_KEY = "page of runs"
QUERY_KEY = "last query of runs"
DELETING_KEY = "runs to delete"

store = backend.store()


def main() -> None:
    # This is read first. If a job starts or ends while the page is drawn, the page is drawn again.
    redraw_when(store.state, store.state())
    st.title("Runs", anchor=False)
    with st.container():
        if refusal := store.queue.database.refusal:
            st.warning(escape_markdown(f"Runs can be read, but none can be made. {refusal.for_page}"))
        for job in store.queue.active():
            if job.kind == AUDIT:
                audit_progress(job)
    query = RunQuery()
    if store.ids(query):
        query = history()
    else:
        banner("No runs yet. Every run from the dashboard, the command line or Python appears here.", quiet=True)
        st.page_link("pages/explore.py", label="Start one in Explore", icon=":material/arrow_forward:")
    if backend.is_host():
        store_panel(query)
    if run_ids := st.session_state.get(DELETING_KEY):
        confirm_deletion(run_ids)


def audit_progress(job: Job) -> None:
    """Follow the harder audit of a finished run. Until that ends, the run's row keeps its figures."""
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        job_progress.progress(job.id, f"Attacking {job.arguments['run']} harder, at {job.arguments['effort']} effort: ")
        stop_button([job], "Stop", key=f"stop {job.id}")


def history() -> RunQuery:
    """Draw one page of the table, then the ticked run's verdict or two side by side. Returns what the filters ask."""
    ticked = ticked_runs()
    if len(ticked) < len(ticked_ids()):  # Some have been deleted.
        set_ticked([report.id for report in ticked])
    query = filters()
    with st.container():
        if interrupted := store.ids(RunQuery(status="interrupted")):
            retry_all = catch_errors(lambda: retry(list(store.find_all(interrupted).values())))
            st.button(f"Retry the {len(interrupted):,} interrupted", on_click=retry_all)
    with st.container(horizontal=True, gap="xsmall"):
        action_buttons(ticked)
        # These wrap as a pair, so that on a phone their longer labels do not move the rows under a finger.
        with st.container(horizontal=True, gap="xsmall", width="content"):
            download_buttons(query, ticked)

    total = len(store.ids(query))
    pages = max(1, math.ceil(total / RUNS_PER_PAGE))
    page = current_page(query, pages)
    shown = store.search(query, (page - 1) * RUNS_PER_PAGE, RUNS_PER_PAGE)
    st.caption(table_caption(total, shown, ticked))
    run_picker(shown, view=f"{query} {page}")
    with st.container(horizontal=True, horizontal_alignment="center"):
        if pages > 1:
            st.pagination(pages, key=PAGE_KEY, max_visible_pages=5, persist_state="session")
    with st.container():
        for run_id in store.unreadable(store.ids(query)[(page - 1) * RUNS_PER_PAGE :][:RUNS_PER_PAGE]):
            unreadable_run(run_id)
    if any(report.status != "finished" and report.leaks for report in shown):
        st.caption("The figures of a run that has not finished are provisional: more may leak than they say.")

    if len(ticked) == 1:
        summary(ticked[0])
    elif len(ticked) == 2:
        side_by_side(ticked)
    if active := [report for report in (*shown, *ticked) if report.active]:
        drawn = {report.id: report.measured for report in active}
        redraw_when(lambda: {report.id: report.measured for report in store.find_all(drawn).values()}, drawn)
    return query


def unreadable_run(run_id: str) -> None:
    """Name a run that is too damaged to have a row in the table."""
    st.warning(escape_markdown(page_wording(unreadable_message(run_id))))
    if backend.is_host():
        st.button(escape_markdown(f"Delete {run_id}"), on_click=catch_errors(store.delete), args=[run_id])


def ticked_runs() -> list[Report]:
    return list(store.find_all(ticked_ids()).values())


def filters() -> RunQuery:
    """Draw the controls that narrow the table, and return what they ask for, in the chosen order."""

    def choice(label: str, options: Sequence[str]) -> str | None:
        key = f"runs with {label}"
        chosen = st.session_state.get(key)  # It stays on offer after its last run is deleted.
        return st.selectbox(
            label,
            list(dict.fromkeys([*options, *filter(None, [chosen])])),
            index=None,
            placeholder=f"Any {label.lower()}",
            label_visibility="collapsed",
            key=key,
            persist_state="session",
            width=170,
        )

    order, descending = chosen_order()
    with st.container(horizontal=True, gap="xsmall"):
        return RunQuery(
            scenario=choice("Scenario", store.values_in_use("scenario")),
            cut=choice("Cut", store.values_in_use("cut")),
            method=choice("Method", store.values_in_use("method")),
            status=choice("Status", get_args(Status)),
            order=order,
            descending=descending,
        )


def current_page(query: RunQuery, pages: int) -> int:
    """Return the number of the page to show. Another filter or order starts at the first."""
    page = st.session_state.get(PAGE_KEY, 1)
    fitting = min(page, pages) if query == st.session_state.get(QUERY_KEY) else 1
    if fitting != page:
        st.session_state[PAGE_KEY] = fitting
    st.session_state[QUERY_KEY] = query
    return fitting


def table_caption(total: int, shown: Sequence[Report], ticked: Sequence[Report]) -> str:
    if not ticked:
        return f"{counted(total, 'run')}. Tick one to open it, or two to compare."
    out_of_view = len({report.id for report in ticked} - {report.id for report in shown})
    elsewhere = f", **{out_of_view:,} of them not on this page**" if out_of_view else ""
    return f"{counted(total, 'run')}. {len(ticked):,} ticked{elsewhere}."


def summary(report: Report) -> None:
    """Show one run's verdict, or how far it has come, or why it stopped."""
    if report.status == "finished":
        run_panels.verdict(report)
        st.caption(audit_panels.audit_note(report))
    elif report.active:
        job_progress.progress(report.id, with_figures=True)
    elif report.error:
        banner(page_wording(report.error), quiet=True)


def action_buttons(ticked: Sequence[Report]) -> None:
    """Draw the buttons that apply to the ticked runs. Each reads the ticks when it is pressed, and not before."""
    active = [report for report in ticked if report.active]
    may_delete = all(store.queue.may_remove(report.id, backend.visitor()) for report in ticked)

    def button(label: str, icon: str, action: Callable[[], None], enabled: object, hint: str | None = None) -> None:
        st.button(label, f"{label} runs", hint, catch_errors(action), icon=f":material/{icon}:", disabled=not enabled)

    opened = st.button("Open in Explore", icon=":material/open_in_new:", type="primary", disabled=len(ticked) != 1)
    if opened and len(ticked) == 1:
        st.switch_page("pages/explore.py", query_params={"run": ticked[0].id})
    button("Retry", "replay", lambda: retry(stopped(ticked_runs())), stopped(ticked))
    button("Cancel", "stop", cancel_ticked, backend.cancellable(active))
    hint = None if may_delete else "Someone else asked for this run."
    button("Delete", "delete", ask_to_delete, ticked and not active and may_delete, hint)
    button("Untick", "deselect", lambda: set_ticked([]), ticked)


def download_buttons(query: RunQuery, ticked: Sequence[Report]) -> None:
    """Offer the ticked runs as CSV and JSON, or else all that the filters let through."""
    is_filtered = query != RunQuery(order=query.order, descending=query.descending)
    unticked_scope = f"{len(store.ids(query)):,} listed" if is_filtered else "all"
    scope = f"{len(ticked):,} selected" if ticked else unticked_scope
    download_button(f"CSV ({scope})", lambda: run_table.as_csv(ticked or store.search(query)), "shredder-runs.csv")
    download_button(f"JSON ({scope})", lambda: run_table.as_json(ticked or store.search(query)), "shredder-runs.json")


def stopped(reports: Sequence[Report]) -> list[Report]:
    return [report for report in reports if not report.active and report.status != "finished"]


def cancel_ticked() -> None:
    backend.cancel(backend.cancellable([report for report in ticked_runs() if report.active]))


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


def ask_to_delete() -> None:
    """Open the dialog. The session holds its runs, so that it stays open, on those runs, whatever else changes."""
    st.session_state[DELETING_KEY] = ticked_ids()


def close_dialog() -> None:
    st.session_state.pop(DELETING_KEY, None)


@st.dialog("Delete for good?", on_dismiss=close_dialog)
def confirm_deletion(run_ids: Sequence[str]) -> None:
    reports = list(store.find_all(run_ids).values())
    if not reports:
        st.write("What you ticked has been deleted already.")
        return
    st.write(f"This removes the figures and the learned defence of {counted(len(reports), 'run')}:")
    st.html(markup.fact_table({"": {report.id: run_table.description(report) for report in reports}}))
    if st.button("Delete", key="confirm", type="primary"):
        catch_errors(delete)(reports)
        close_dialog()
        st.rerun()


def delete(reports: Sequence[Report]) -> None:
    """Delete the runs that may be deleted. One error then names all the others."""
    problems = []
    for report in reports:
        try:
            store.delete(report.id, backend.visitor())
        except ShredderError as error:
            problems.append(str(error))
    if problems:
        raise ShredderError("\n".join(problems))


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


main()
