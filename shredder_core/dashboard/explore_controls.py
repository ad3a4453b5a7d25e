"""The controls in Explore's sidebar. A defence's widgets are made from the fields of its settings."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from shredder_core.analysis.comparison import DEFAULT_BUDGET
from shredder_core.dashboard import controls, visit
from shredder_core.dashboard.explore_url import ExploreState, parse
from shredder_core.dashboard.scenario_picker import scenario_picker
from shredder_core.dashboard.widgets import bind, catch_errors
from shredder_core.errors import ShredderError
from shredder_core.spec.methods import METHODS, Knob
from shredder_core.spec.precision import PRECISIONS
from shredder_core.spec.request import MAX_SEED, suitable_methods
from shredder_core.views.wording import escape_markdown


def go_to(state: ExploreState) -> None:
    """Put a state in the URL, from which the page is drawn next."""
    visit.write(state.parameters())


def latest(drawn: ExploreState) -> ExploreState:
    """Return what the controls are set to now. A callback holds the state of its drawing, which may be older."""
    parameters = visit.written()
    return drawn if parameters is None or "run" in parameters else parse(parameters).state


def change(drawn: ExploreState, **fields: Any) -> None:
    """Change some fields of the latest state."""
    go_to(replace(latest(drawn), **fields))


def move_cut(drawn: ExploreState, name: str) -> None:
    """Move the latest state to the cut of this name."""
    go_to(latest(drawn).with_cut(name))


def main_controls(state: ExploreState) -> None:
    """Draw the scenario, the cut, the defence, its knob and the effort."""
    method = state.method
    scenario_picker(state.scenario, lambda scenario: go_to(latest(state).with_scenario(scenario)))
    controls.cut_picker(state.scenario, state.cut.name, partial(move_cut, state))
    st.selectbox(
        "Method",
        [option.name for option in suitable_methods(state.scenario)],
        format_func=lambda name: METHODS[name].title,
        **bind("method", method.name, lambda name: go_to(latest(state).with_method(METHODS[name]))),
    )
    with st.container():  # What is beneath keeps its place, whether or not the defence has a knob.
        source = METHODS.source(method.name)
        st.caption(escape_markdown(f"{method.summary} From {source}." if source else method.summary))
        if method.knob:
            _knob_controls(state, method.knob)
    controls.effort_picker(state.efforts, lambda efforts: _change_efforts(state, learning=efforts.learning))


def advanced_controls(state: ExploreState) -> None:
    """Draw the audit's effort, the seed, the precision and every setting of the defence, folded away."""
    settings = state.request.settings
    with st.expander("Advanced", key="advanced"):
        controls.audit_effort_picker(state.efforts.audit, lambda effort: _change_efforts(state, audit=effort))
        st.number_input(
            "Seed",
            min_value=0,
            max_value=MAX_SEED,
            help="The same seed gives the same report.",
            **bind("seed", state.seed, lambda seed: change(state, seed=seed or 0)),
        )
        st.selectbox(
            "Sent as",
            PRECISIONS,
            help="Fewer bits upload faster. Accuracy and attackers are measured on what arrives.",
            **bind("precision", state.precision, lambda precision: change(state, precision=precision)),
        )
        for name, field in state.method.fields.items():
            if name in settings:  # The knob is not, if a budget chooses it.
                on_change = partial(_change_setting, state, name)
                binding = bind(f"setting {state.method.name} {name}", settings[name], on_change)
                controls.setting_widget(field.title or name, field, binding)
        st.button("Reset to defaults", on_click=catch_errors(_reset), args=[state], width="stretch")


def _reset(drawn: ExploreState) -> None:
    change(drawn, settings={}, seed=0, precision="float32", efforts=replace(latest(drawn).efforts, audit=None))


def _change_efforts(drawn: ExploreState, **efforts: Any) -> None:
    change(drawn, efforts=replace(latest(drawn).efforts, **efforts))


def _knob_controls(state: ExploreState, knob: Knob) -> None:
    """Draw the knob's slider or the budget that chooses it, and the switch between the two."""
    method = state.method
    if state.budget is None:
        value = state.request.settings[knob.name]
        stops = sorted({*map(float, knob.values), value})
        st.select_slider(
            method.symbol,
            stops,
            format_func="{:g}".format,
            help=method.fields[knob.name].description,
            **bind(f"knob {method.name}", value, partial(_change_setting, state, knob.name), options=stops),
        )
    else:
        controls.budget_input(
            f"Budget (points of {state.scenario.task_info.noun})",
            "budget",
            state.budget,
            lambda budget: change(state, budget=budget),
        )

    def use_budget(is_on: bool) -> None:
        change(state, budget=DEFAULT_BUDGET if is_on else None)

    is_letter = len(method.symbol) == 1
    knob_phrase = method.symbol if is_letter else f"the {method.symbol.lower()}"
    st.toggle(
        f"Let a budget choose {knob_phrase}",
        help="Finds the strongest setting that loses at most so many points of accuracy on held-out rows.",
        **bind("budgeted", state.budget is not None, use_budget),
    )


def _change_setting(drawn: ExploreState, name: str, value: Any) -> None:
    try:
        state = latest(drawn).with_setting(name, value)
    except ShredderError as error:
        label = drawn.method.fields[name].title or name
        raise ShredderError(str(error).replace(f"{name} must", f"{label} must", 1)) from error
    if state.error:  # Settings may be valid one by one, and not together.
        raise ShredderError(state.error)
    go_to(state)
