"""The controls in Compare's sidebar, and the button that starts the comparison."""

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls
from shredder_core.dashboard.compare_runs import CompareRuns
from shredder_core.dashboard.compare_url import MAX_SEEDS, SWEEPS, CompareState
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.scenario_picker import scenario_picker
from shredder_core.dashboard.widgets import (
    bind,
    catch_errors,
    stop_button,
)
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.queue import Job
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import suitable_methods


def change(state: CompareState, **parameters: object) -> None:
    """Change some of the URL's parameters, from which the page is drawn next."""
    st.query_params.from_dict(state.parameters(**parameters))


def comparison_controls(state: CompareState) -> None:
    """Draw the scenario, the cut, the defences, and how thoroughly they are compared."""
    scenario_picker(
        state.scenario, lambda scenario: change(state, scenario=scenario.name, cut=None, methods=None, against=None)
    )
    controls.cut_picker(state.scenario, state.cut.name, lambda name: change(state, cut=name))
    st.multiselect(
        "Defences",
        [method.name for method in suitable_methods(state.scenario) if method.defends],
        format_func=lambda name: METHODS[name].title,
        **bind("methods", state.methods, lambda names: change(state, methods=",".join(names))),
    )
    left, right = st.columns(2)
    with left:
        controls.budget_input("Budget, points", "budget", state.budget, lambda budget: change(state, budget=budget))
    with right:
        st.number_input("Seeds", 1, MAX_SEEDS, **bind("seeds", state.seeds, lambda seeds: change(state, seeds=seeds)))
    st.selectbox(
        "Sweeps",
        list(SWEEPS),
        format_func=lambda name: SWEEPS[name],
        **bind("sweeps", state.sweeps, lambda name: change(state, sweeps=name)),
    )

    def set_efforts(efforts: Efforts) -> None:
        change(state, **efforts.parameters())

    controls.effort_picker(state.efforts, set_efforts)
    controls.audit_effort_picker(state.efforts, set_efforts)


def compare_button(runs: CompareRuns) -> None:
    """Draw the button that starts what is missing or, while this visitor's jobs are under way, stops them."""
    store = backend.store()
    active_jobs: list[Report | Job] = [*runs.active, *runs.active_audits, *runs.active_attack_jobs(store)]
    if backend.cancellable(active_jobs):
        stop_button(active_jobs, "Stop ({} left)", width="stretch")
        return

    missing_attacks = runs.missing_attacks

    def start() -> None:
        backend.submit_runs(runs.missing)
        backend.submit_tasks(missing_attacks)

    is_complete = not (runs.missing or missing_attacks)
    st.button("Compare", type="primary", width="stretch", disabled=is_complete, on_click=catch_errors(start))
    if runs.missing:
        noun = "run" if len(runs.missing) == 1 else "runs"
        duration = describe_duration(seconds_left(store, runs.state.scenario, runs.missing))
        note = f"{len(runs.missing)} {noun}, {duration}."
    elif missing_attacks:
        note = "Some runs have yet to face a plug-in attack."
    else:
        note = "All runs are done."
    st.caption(note, text_alignment="center")
