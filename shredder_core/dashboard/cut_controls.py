"""The Cut page's controls: the link and the limits in the sidebar, and the scan's settings and button."""

from functools import partial

import streamlit as st

from shredder_core.analysis.cut_constraints import LINKS
from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, job_progress, visit
from shredder_core.dashboard.cut_runs import CutRuns
from shredder_core.dashboard.cut_url import CutState, can_scan, parse
from shredder_core.dashboard.main_button import main_button
from shredder_core.dashboard.scenario_picker import scenario_picker
from shredder_core.dashboard.widgets import bind
from shredder_core.errors import counted, page_wording
from shredder_core.runs.planning import seconds_left
from shredder_core.spec.methods import METHODS
from shredder_core.spec.precision import PRECISIONS
from shredder_core.spec.request import Request, suitable_methods
from shredder_core.spec.scenario import Scenario
from shredder_core.views.wording import escape_markdown

MAX_NUMBER = 1e9
"""The largest speed, slowdown or time that the URL may hold."""


def latest(drawn: CutState) -> CutState:
    """Return what the controls are set to now. A callback holds the state of its drawing, which may be older."""
    parameters = visit.written()
    return drawn if parameters is None else parse(parameters).state


def change(drawn: CutState, **parameters: object) -> None:
    """Change some of the URL's parameters, from which the page is drawn next."""
    visit.write(latest(drawn).parameters(**parameters))


def sidebar(state: CutState) -> None:
    """Draw the scenario, the link and the edge's speed, and the limits."""
    visit.remember_page(state.parameters_for)
    scenario_picker(state.scenario, lambda scenario: visit.write(latest(state).parameters_for(scenario)))
    st.segmented_control(
        "Link",
        list(LINKS),
        format_func=lambda name: LINKS[name].title,
        required=True,
        help="Typical figures, not measurements. Change them below.",
        width="stretch",
        **bind("link", state.link_name, lambda name: change(state, link=name, round_trip=None)),
    )
    left, right = st.columns(2)
    with left:
        st.number_input(
            "Mbit/s up",
            min_value=min(0.001, state.link.mbps),
            max_value=MAX_NUMBER,
            format="%g",
            step=1.0,
            **bind("mbps", float(state.link.mbps), lambda mbps: change(state, link=mbps)),
        )
        number_field(state, "Edge slowdown", "edge_slowdown", state.edge_slowdown, lowest=0.01)
    with right:
        number_field(state, "Round trip, ms", "round_trip", state.link.round_trip_ms)
        st.selectbox(
            "Sent as",
            PRECISIONS,
            **bind("precision", state.precision, lambda precision: change(state, precision=precision)),
        )

    st.markdown("**Limits**")
    number_field(state, "Latency, ms", "max_latency", state.limits.latency_ms, lowest=0.001)
    number_field(
        state, f"{state.scenario.task_info.title} lost, points", "max_loss", state.limits.points_lost, highest=100.0
    )
    leak_label = f"Leak ({leak_measure(state.scenario)}, 0 to 1)"
    number_field(state, leak_label, "max_leak", state.limits.leak, highest=1.0, step=0.05)


def number_field(
    state: CutState,
    label: str,
    parameter: str,
    value: float | None,
    *,
    lowest: float = 0.0,
    highest: float = MAX_NUMBER,
    step: float = 1.0,
) -> None:
    """Draw a field for one URL parameter. Emptying the field removes the parameter."""
    if value is not None:
        value = float(value)
        lowest = min(lowest, value)  # A URL may hold a smaller value than the field offers.
    st.number_input(
        label,
        min_value=lowest,
        max_value=highest,
        value=None,
        step=step,
        format="%g",
        placeholder="none",
        **bind(parameter, value, lambda new_value: change(state, **{parameter: new_value})),
    )


def leak_measure(scenario: Scenario) -> str:
    """Name the measure to which the limit on the leak applies."""
    if scenario.private:
        return "best attacker's accuracy"
    return scenario.measure.title.lower() if scenario.measure.is_share else scenario.measure.title


def scan_controls(runs: CutRuns) -> None:
    """Draw the scan's defence, budget and efforts, its button and its progress."""
    state = runs.state
    st.subheader("What leaks at each cut", anchor=False)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox(
            "Defence",
            [method.name for method in suitable_methods(state.scenario) if can_scan(method)],
            format_func=lambda name: METHODS[name].title,
            width=190,
            **bind("scan method", state.method.name, lambda name: change(state, method=name)),
        )
        controls.budget_input(
            "Budget, points", "scan budget", state.budget, lambda budget: change(state, budget=budget), width=120
        )
        with st.container(width=240):
            controls.effort_picker(state.efforts, lambda efforts: change(state, effort=efforts.parameters()["effort"]))
        with st.container(width=200):
            controls.audit_effort_picker(state.efforts.audit, lambda effort: change(state, audit_effort=effort))
        label = "Scan"
        if unstarted := _unstarted(runs):
            duration = describe_duration(seconds_left(backend.store(), state.scenario, unstarted))
            label += f" {counted(len(unstarted), 'cut')} ({duration})"
        main_button(label, "scan", partial(_start_scan, state), runs.active)
    with st.container():  # The charts beneath keep their place when the progress bar goes.
        if runs.active:
            job_progress.group_progress(runs.active, state.scenario, lambda run: run.cut)
        for run in runs.failed:
            st.warning(escape_markdown(f"The scan of {run.cut} did not finish. {page_wording(run.error or '')}"))


def _start_scan(drawn: CutState) -> None:
    runs = CutRuns.load(backend.store(), latest(drawn))
    backend.submit_runs(runs.missing)
    if not _unstarted(runs):
        st.toast("The scan is under way already." if runs.missing else "These settings have been scanned already.")


def _unstarted(runs: CutRuns) -> list[Request]:
    active_ids = {run.id for run in runs.active}
    return [request for request in runs.missing if request.id not in active_ids]
