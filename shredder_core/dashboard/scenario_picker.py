"""The list in which a visitor chooses a scenario."""

from collections.abc import Callable

import streamlit as st

from shredder_core.dashboard.widgets import bind
from shredder_core.scenarios.registry import all_scenarios, find_scenario
from shredder_core.spec.scenario import Scenario


def scenario_picker(current: Scenario, on_change: Callable[[Scenario], None]) -> None:
    """Draw a list of the scenarios."""
    titles = {scenario.name: scenario.title for scenario in all_scenarios()}
    st.selectbox(
        "Network",
        list(titles),
        format_func=lambda name: titles[name],
        **bind("scenario", current.name, lambda name: on_change(find_scenario(name))),
    )
