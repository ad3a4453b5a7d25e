"""How Explore follows its URL, and the buttons that start its runs."""

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, explore_controls, run_panels
from shredder_core.dashboard.explore_controls import go_to
from shredder_core.dashboard.explore_runs import ExploreRuns, open_url
from shredder_core.dashboard.explore_url import ExploreState
from shredder_core.dashboard.widgets import catch_errors, url_warnings
from shredder_core.runs.planning import seconds_left

LAST_VISIT_KEY = "explored"


def read_url() -> ExploreRuns:
    """Load what the URL asks for. If all of it is valid, write it back in full, so that it can be shared."""
    runs, warnings = open_url(backend.store(), st.query_params.to_dict() or last_visit())
    url_warnings(warnings)
    parameters = st.session_state[LAST_VISIT_KEY] = runs.parameters()
    if not warnings and st.query_params.to_dict() != parameters:
        st.query_params.from_dict(parameters)
    return runs


def last_visit() -> dict[str, str]:
    """Return the parameters that this page last showed, unless another page has moved to another scenario since."""
    parameters = st.session_state.get(LAST_VISIT_KEY, {})
    scenario_name = controls.last_scenario()
    return parameters if parameters.get("scenario") == scenario_name else {"scenario": scenario_name}


def sidebar(runs: ExploreRuns) -> None:
    """Draw the controls, the Run button and a finished run's exports."""
    state = runs.state
    report = runs.report
    explore_controls.main_controls(state)
    st.button(
        "Run",
        key="run",
        type="primary",
        width="stretch",
        disabled=runs.under_way,
        on_click=catch_errors(start_run),
        args=[runs],
    )
    # The slot is always drawn, so that the Advanced section keeps its place and stays open.
    with st.container():
        if report and report.status == "finished":
            run_panels.export_buttons(report, state.scenario if runs.restorable else None)
        elif not (report and report.active):
            duration = describe_duration(seconds_left(backend.store(), state.scenario, [state.request]))
            audit = f", with a {state.efforts.audit} audit" if state.efforts.audit else ""
            st.caption(f"Takes {duration}{audit}.", text_alignment="center")
    explore_controls.advanced_controls(state)
    controls.plugin_problems()


def start_run(runs: ExploreRuns) -> None:
    """Queue what the controls ask for, and show it."""
    if runs.report and runs.report.status == "finished" and not runs.detached:
        st.toast("This run is in the store already. For another, change a setting or the seed.")
    backend.submit_runs(runs.state.requests)
    go_to(runs.state)


def fill_curve_button(runs: ExploreRuns) -> None:
    requests = runs.state.curve_requests
    missing = runs.missing_from_curve
    duration = describe_duration(seconds_left(backend.store(), runs.state.scenario, requests))
    hint = f"Runs this method at each stop of its slider: {len(missing)} more runs, {duration}."
    st.button(
        "Fill the curve",
        on_click=catch_errors(backend.submit_runs),
        args=[requests],
        disabled=not missing,
        help=hint if missing else None,
    )


def open_clicked_run(chart_key: str, state: ExploreState) -> None:
    for point in st.session_state[chart_key]["selection"]["points"]:
        if point.get("customdata"):  # A paper's point has no run.
            parameters = {"run": point["customdata"][0]}
            if state.plain:
                parameters["plain"] = "1"
            st.query_params.from_dict(parameters)
