"""The controls in Compare's sidebar, and the button that starts the comparison."""

from functools import partial

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, visit
from shredder_core.dashboard.compare_runs import CompareRuns
from shredder_core.dashboard.compare_url import MAX_SEEDS, SWEEPS, CompareState, parse
from shredder_core.dashboard.main_button import main_button
from shredder_core.dashboard.scenario_picker import scenario_picker
from shredder_core.dashboard.widgets import bind
from shredder_core.errors import counted
from shredder_core.runs.planning import seconds_left
from shredder_core.spec.methods import METHODS
from shredder_core.spec.request import suitable_methods


def latest(drawn: CompareState) -> CompareState:
    """Return what the controls are set to now. A callback holds the state of its drawing, which may be older."""
    parameters = visit.written()
    return drawn if parameters is None else parse(parameters).state


def change(drawn: CompareState, **parameters: object) -> None:
    """Change some of the URL's parameters, from which the page is drawn next."""
    visit.write(latest(drawn).parameters(**parameters))


def comparison_controls(state: CompareState) -> None:
    """Draw the scenario, the cut, the defences, and how thoroughly they are compared."""
    visit.remember_page(state.parameters_for)
    scenario_picker(state.scenario, lambda scenario: visit.write(latest(state).parameters_for(scenario)))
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
    controls.effort_picker(state.efforts, lambda efforts: change(state, effort=efforts.parameters()["effort"]))
    controls.audit_effort_picker(state.efforts.audit, lambda effort: change(state, audit_effort=effort))


def compare_button(runs: CompareRuns) -> None:
    """Draw the button that starts what is missing and, while this visitor's jobs are under way, one that stops them."""
    store = backend.store()
    stoppable = backend.cancellable([*runs.active, *runs.active_audits, *runs.active_attack_jobs(store)])
    with st.container():  # What is beneath keeps its place when Stop comes and goes.
        main_button("Compare", "compare", partial(_start, runs.state), stoppable, width="stretch")
    if runs.missing:
        duration = describe_duration(seconds_left(store, runs.state.scenario, runs.missing))
        note = f"{counted(len(runs.missing), 'run')}, {duration}."
    elif runs.missing_attacks:
        note = "Some runs have yet to face a plug-in attack."
    else:
        note = "All runs are done."
    st.caption(note, text_alignment="center")


def _start(drawn: CompareState) -> None:
    runs = CompareRuns.load(backend.store(), latest(drawn))
    missing_attacks = runs.missing_attacks
    backend.submit_runs(runs.missing)
    backend.submit_tasks(missing_attacks)
    if len(runs.missing) == len(runs.active) and not missing_attacks:
        st.toast(
            "The comparison is under way already." if runs.missing else "These settings have been compared already."
        )
