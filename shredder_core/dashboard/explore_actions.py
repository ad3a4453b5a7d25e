"""How Explore follows its URL, and the buttons that start its runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, explore_controls, visit
from shredder_core.dashboard.check_dialog import check_button
from shredder_core.dashboard.explore_controls import go_to, latest
from shredder_core.dashboard.explore_runs import ExploreRuns, open_url
from shredder_core.dashboard.explore_url import ExploreState
from shredder_core.dashboard.export_buttons import export_buttons
from shredder_core.dashboard.main_button import main_button
from shredder_core.dashboard.widgets import catch_errors, url_warnings
from shredder_core.errors import counted
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.repair import follow_up_repairs
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario

_COVERED = {"queued", "running", "finished"}


def read_url() -> ExploreRuns:
    """Load what the URL asks for."""
    runs, warnings = open_url(backend.store(), visit.url_parameters())
    url_warnings(warnings)
    state = runs.state
    parameters = runs.parameters()

    def parameters_for(scenario: Scenario) -> dict[str, str]:
        return parameters if scenario.name == state.scenario.name else state.with_scenario(scenario).parameters()

    visit.remember_page(parameters_for)
    return runs


def sidebar(runs: ExploreRuns) -> None:
    """Draw the controls, the Run button and a finished run's exports and check."""
    state = runs.state
    report = runs.report
    explore_controls.main_controls(state)
    main_button("Run", "run", partial(start_run, runs), width="stretch")
    # The slot is always drawn, so that the Advanced section keeps its place and stays open.
    with st.container():
        if report and report.status == "finished":
            export_buttons(report, state.scenario if runs.restorable else None)
        elif not (report and report.active):
            duration = describe_duration(seconds_left(backend.store(), state.scenario, [state.request]))
            audit = f", with a {state.efforts.audit} audit" if state.efforts.audit else ""
            st.caption(f"Takes {duration}{audit}.", text_alignment="center")
    with st.container():
        if runs.shown and runs.shown.status == "finished":
            check_button(runs.shown)
    explore_controls.advanced_controls(state)
    controls.plugin_problems()


def start_run(runs: ExploreRuns) -> None:
    """Queue what the controls ask for now, and show it."""
    state = latest(runs.state)
    statuses = _statuses(state.requests)
    backend.submit_runs(state.requests)
    if repairs := follow_up_repairs(backend.store(), state.request.id):
        backend.submit_tasks(repairs)
    if statuses == {"finished"} and (repairs or _statuses(state.requests) != statuses):
        st.toast("A file of this run is damaged, so it is being made again.")
    elif statuses == {"finished"}:
        st.toast("This run is in the store already. For another, change a setting or the seed.")
    elif statuses <= _COVERED:
        st.toast("This run is under way already.")
    if runs.detached:
        go_to(state)


def show_plain(runs: ExploreRuns, is_on: bool) -> None:
    """Show or hide the same run with plain cross-entropy. It starts at once if there is a run to set it beside."""
    state = replace(latest(runs.state), plain=is_on)
    if state.plain_request and runs.recorded is None and backend.store().find(state.request.id):
        backend.submit_runs([state.plain_request])
    go_to(state)


def fill_curve_button(runs: ExploreRuns) -> None:
    """Draw the button that runs the defence at each stop of its slider."""
    missing = runs.missing_from_curve
    duration = describe_duration(seconds_left(backend.store(), runs.state.scenario, runs.state.curve_requests))
    work = f"{counted(len(missing), 'more run')}, {duration}" if missing else "all have been run"
    st.button(
        "Fill the curve",
        key="fill the curve",
        on_click=catch_errors(_fill_curve),
        args=[runs.state],
        help=f"Runs this method at each stop of its slider: {work}.",
    )


def _fill_curve(drawn: ExploreState) -> None:
    requests = latest(drawn).curve_requests
    statuses = _statuses(requests)
    backend.submit_runs(requests)
    if statuses <= _COVERED:
        st.toast("The curve has a run at every stop already.")


def _statuses(requests: Sequence[Request]) -> set[str | None]:
    """Return the statuses of the requests' runs, with None if one has never been asked for."""
    reports = [backend.store().find(request.id) for request in requests]
    return {report.status if report else None for report in reports}


def open_clicked_run(chart_key: str, state: ExploreState) -> None:
    """Open the run whose point has been clicked in a chart."""
    for point in st.session_state[chart_key]["selection"]["points"]:
        if point.get("customdata"):  # A paper's point has no run.
            link = {"run": point["customdata"][0], "plain": str(int(state.plain))}
            runs, warnings = open_url(backend.store(), link)
            visit.write(link if warnings else runs.parameters())
