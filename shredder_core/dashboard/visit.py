"""Where a visitor is: the page, its URL's parameters, and what each page showed when they left it.

The URL holds a page's state, but the copy that comes with a browser's message may be out of date. A click straight
after typing, or a poll, can leave the browser before the URL that the last change wrote has reached it. So once a page
has written parameters, they count until the visitor follows a link or presses Back.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.state.common import user_key_from_element_id

from shredder_core.scenarios.registry import all_scenarios, find_scenario
from shredder_core.spec.scenario import Scenario

_SESSION_KEY = "visit"


@dataclass
class _Visit:
    page: str | None = None
    widget_keys: frozenset[str | None] = frozenset()
    """The widgets that the browser had on screen when it asked for this drawing."""
    written: dict[str, str] | None = None
    """The parameters that the page last wrote, if it has written any since the visitor arrived."""
    opening: dict[str, str] = field(default_factory=dict)
    """What an empty URL stands for."""
    scenario_name: str | None = None
    left_at: dict[str | None, Callable[[Scenario], dict[str, str]]] = field(default_factory=dict)
    """For each page, a function that gives the parameters with which it reopens on a scenario."""


def arrive(page: str) -> bool:
    """Start a drawing of a page. Return whether a link, Back or Forward led to it, rather than a widget or a poll."""
    visit = _visit()
    visit.widget_keys = widgets_in_message()
    # A browser sends its widgets' values with every message, except when it navigates.
    if page == visit.page and visit.widget_keys:
        return False
    visit.page = page
    visit.written = None
    visit.opening = {}
    context = get_script_run_ctx()
    # The navigation's links have no parameters. An entry of the history that has none showed the defaults.
    if not st.query_params and not (context and context.is_history_navigation):
        visit.opening = _reopening_parameters(visit)
    return True


def widgets_in_message() -> frozenset[str | None]:
    """Return the keys of the widgets whose values the browser has just sent. Call it before any widget is drawn."""
    context = get_script_run_ctx()
    states = context.session_state.get_widget_states() if context else []
    return frozenset(user_key_from_element_id(state.id) for state in states)


def is_on_screen(widget_key: str) -> bool:
    """Return whether the browser already had a widget when it asked for this drawing."""
    return widget_key in _visit().widget_keys


def url_parameters() -> dict[str, str]:
    """Return the parameters from which to draw the page, and make sure that the browser's URL shows them."""
    visit = _visit()
    in_url = st.query_params.to_dict()
    parameters = visit.written or in_url or visit.opening
    if parameters != in_url:
        st.query_params.from_dict(parameters)
    return dict(parameters)


def write(parameters: Mapping[str, str]) -> None:
    """Put parameters in the URL, from which the page is drawn next."""
    _visit().written = dict(parameters)
    st.query_params.from_dict(parameters)


def written() -> dict[str, str] | None:
    """Return what `write` was last given on this visit to the page. A callback's drawing may be older than that."""
    return _visit().written


def remember_page(parameters_for: Callable[[Scenario], dict[str, str]]) -> None:
    """Make the navigation's link reopen this page as it is. `parameters_for` moves its state to a scenario."""
    visit = _visit()
    visit.left_at[visit.page] = parameters_for


def remember_scenario(scenario: Scenario) -> None:
    """Make the other pages open on this scenario."""
    _visit().scenario_name = scenario.name


def _reopening_parameters(visit: _Visit) -> dict[str, str]:
    name = visit.scenario_name
    if name is None or not any(name == scenario.name for scenario in all_scenarios()):
        return {}
    parameters_for = visit.left_at.get(visit.page)
    return parameters_for(find_scenario(name)) if parameters_for else {"scenario": name}


def _visit() -> _Visit:
    return st.session_state.setdefault(_SESSION_KEY, _Visit())
