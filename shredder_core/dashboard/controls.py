"""Explore's controls. The URL is the state: a widget shows what it holds, and a change rewrites it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st
from pydantic.fields import FieldInfo

from shredder_core.dashboard.explore_url import ExploreState
from shredder_core.dashboard.frame import action
from shredder_core.scenarios.registry import find_scenario, scenarios
from shredder_core.spec.methods import METHODS
from shredder_core.spec.precision import PRECISIONS
from shredder_core.spec.request import MAX_SEED, check_settings, suitable_methods
from shredder_core.spec.scenario import DEFAULT_SCENARIO, Scenario
from shredder_core.spec.settings import is_integer, numeric_bounds, string_choices
from shredder_core.views.wording import escape_markdown, format_shape

DEFAULT_BUDGET = 2.0


def go_to(choice: ExploreState) -> None:
    st.query_params.from_dict(choice.parameters())


def bound(key: str, value: Any, changed: Callable[[Any], None]) -> dict[str, Any]:
    """Arguments that make a widget show `value`, and call `changed` with a new one."""
    st.session_state[key] = value
    return {"key": key, "on_change": action(lambda: changed(st.session_state[key]))}


def remember(scenario: Scenario) -> Scenario:
    """Other pages open on the scenario that was last looked at."""
    st.session_state["last scenario"] = scenario.name
    return scenario


def last_scenario() -> str:
    name = str(st.session_state.get("last scenario"))
    return name if any(name == scenario.name for scenario in scenarios()) else DEFAULT_SCENARIO


def scenario_picker(current: Scenario, changed: Callable[[Scenario], None]) -> None:
    titles = {scenario.name: scenario.title for scenario in scenarios()}
    binding = bound("scenario", current.name, lambda name: changed(find_scenario(name)))
    st.selectbox("Network", list(titles), format_func=titles.__getitem__, **binding)


def cut_picker(scenario: Scenario, current: str, changed: Callable[[str], None]) -> None:
    cuts = {
        cut.name: f"{cut.name} ({format_shape(cut.shape)})"
        for cut in scenario.cuts
        if cut.natural or cut.name == current
    }
    st.selectbox(
        "Cut",
        list(cuts),
        format_func=cuts.__getitem__,
        help="The last layer that runs on the device. You can also click a layer in the diagram.",
        **bound("cut", current, changed),
    )


def main_controls(choice: ExploreState) -> None:
    scenario, method = choice.scenario, choice.method
    scenario_picker(scenario, lambda chosen: go_to(choice.with_scenario(chosen)))
    cut_picker(scenario, choice.cut.name, lambda name: go_to(replace(choice, cut=scenario.cut(name))))
    st.selectbox(
        "Method",
        [entry.name for entry in suitable_methods(scenario)],
        format_func=lambda name: METHODS[name].title,
        **bound("method", method.name, lambda name: go_to(choice.with_method(METHODS[name]))),
    )
    source = METHODS.source(method.name)
    st.caption(escape_markdown(method.summary + (f" From {source}." if source else "")))
    if method.knob is None:
        return
    knob = method.knob.name
    if choice.budget is None:
        value = choice.request.settings[knob]
        st.select_slider(
            method.symbol,
            sorted({*map(float, method.knob.values), value}),
            format_func="{:g}".format,
            help=method.fields[knob].description,
            **bound(f"knob {method.name}", value, lambda new: _set(choice, knob, new)),
        )
    else:
        st.number_input(
            "Budget (points of accuracy)",
            min_value=min(0.1, choice.budget),
            max_value=100.0,
            step=0.5,
            format="%g",
            **bound("budget", choice.budget, lambda new: go_to(replace(choice, budget=new))),
        )
    st.toggle(
        f"Let a budget choose {method.symbol if len(method.symbol) == 1 else 'the ' + method.symbol.lower()}",
        help="Finds the strongest setting that loses at most so many points of accuracy on the hold-out split.",
        **bound(
            "budgeted",
            choice.budget is not None,
            lambda on: go_to(replace(choice, budget=DEFAULT_BUDGET if on else None)),
        ),
    )


def advanced_controls(choice: ExploreState) -> None:
    values = choice.request.settings
    with st.expander("Advanced"):
        st.number_input(
            "Seed",
            min_value=0,
            max_value=MAX_SEED,
            help="The same seed gives the same report.",
            **bound("seed", choice.seed, lambda seed: go_to(replace(choice, seed=seed or 0))),
        )
        st.selectbox(
            "Sent as",
            PRECISIONS,
            help="Fewer bits upload faster. Accuracy and attackers are measured on what arrives.",
            **bound("precision", choice.precision, lambda new: go_to(replace(choice, precision=new))),
        )
        for name, info in choice.method.fields.items():
            if name in values:
                _setting_widget(choice, name, info, values[name])
        st.button(
            "Reset to defaults",
            on_click=go_to,
            args=[replace(choice, settings={}, seed=0, precision="float32")],
            width="stretch",
        )


def _setting_widget(choice: ExploreState, name: str, info: FieldInfo, value: Any) -> None:
    common = {"label": info.title or name, "help": info.description}
    common |= bound(f"setting {choice.method.name} {name}", value, lambda new: _set(choice, name, new))
    if options := string_choices(info):
        st.selectbox(options=options, index=None if info.default is None else 0, placeholder="automatic", **common)  # type: ignore[call-overload]
        return
    number, limits = int if is_integer(info) else float, numeric_bounds(info)
    low, high = limits.get("ge", limits.get("gt")), limits.get("le", limits.get("lt"))
    st.number_input(  # type: ignore[call-overload]
        min_value=None if low is None else number(low),
        max_value=None if high is None else number(high),
        step=1 if number is int else 0.01,
        value=None,
        placeholder="automatic" if info.default is None else f"{info.default:g}",
        format="%d" if number is int else "%g",
        **common,
    )


def _set(choice: ExploreState, name: str, value: Any) -> None:
    """An emptied field goes back to its default."""
    settings = {other: kept for other, kept in choice.settings.items() if other != name}
    if value is not None:
        settings[name] = check_settings(choice.method, {name: value})[name]
    go_to(replace(choice, settings=settings))
