"""The sidebar's controls that several pages share. A control shows what the URL holds, and a change rewrites it."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from shredder_core.dashboard import backend
from shredder_core.dashboard.widgets import bind
from shredder_core.scenarios.registry import all_scenarios, find_scenario
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.methods import METHODS
from shredder_core.spec.scenario import DEFAULT_SCENARIO, Scenario
from shredder_core.views.wording import escape_markdown, format_shape

_LAST_SCENARIO_KEY = "last scenario"
_MIN_BUDGET = 0.1


def remember_scenario(scenario: Scenario) -> None:
    """Make the other pages open on this scenario."""
    st.session_state[_LAST_SCENARIO_KEY] = scenario.name


def last_scenario() -> str:
    """Return the name of the scenario that this visitor looked at last, or the default if there is none."""
    name = str(st.session_state.get(_LAST_SCENARIO_KEY))
    return name if any(name == scenario.name for scenario in all_scenarios()) else DEFAULT_SCENARIO


def url_parameters() -> dict[str, str]:
    """Return the URL's parameters. A link in the navigation has none, and stands for the last scenario."""
    return st.query_params.to_dict() or {"scenario": last_scenario()}


def scenario_picker(current: Scenario, on_change: Callable[[Scenario], None]) -> None:
    """Draw a list of the scenarios."""
    titles = {scenario.name: scenario.title for scenario in all_scenarios()}
    st.selectbox(
        "Network",
        list(titles),
        format_func=lambda name: titles[name],
        **bind("scenario", current.name, lambda name: on_change(find_scenario(name))),
    )


def cut_picker(scenario: Scenario, current: str, on_change: Callable[[str], None]) -> None:
    """Draw a list of the scenario's natural cuts, with the current one even if it is not natural."""
    cuts = [cut for cut in scenario.cuts if cut.natural or cut.name == current]
    labels = {cut.name: f"{cut.name} ({format_shape(cut.shape)})" for cut in cuts}
    st.selectbox(
        "Cut",
        list(labels),
        format_func=lambda name: labels[name],
        help="The last layer that runs on the device. You can also click a layer in the diagram.",
        **bind("cut", current, on_change),
    )


def budget_input(label: str, key: str, budget: float, on_change: Callable[[float], None], **options: Any) -> None:
    """Draw a field for the points of accuracy that may be lost."""
    lowest = min(_MIN_BUDGET, budget)  # A URL may hold a smaller budget than the field offers.
    st.number_input(label, lowest, 100.0, step=0.5, format="%g", **options, **bind(key, budget, on_change))


def plugin_problems() -> None:
    """Name each installed plug-in that cannot be used. Only the host can mend one, so only the host is told."""
    problems = [*METHODS.problems, *ATTACKS.problems]
    if problems and backend.is_host():
        with st.expander(":orange[Broken plug-ins]", expanded=True, icon=":material/extension_off:"):
            for problem in problems:
                st.caption(escape_markdown(problem))
