"""The sidebar's controls that several pages share. A control shows what the URL holds, and a change rewrites it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st
from pydantic.fields import FieldInfo

from shredder_core.dashboard import backend
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.visit import remember_scenario as remember_scenario
from shredder_core.dashboard.visit import url_parameters as url_parameters
from shredder_core.dashboard.widgets import bind
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.effort import EFFORTS, Effort
from shredder_core.spec.methods import METHODS
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.settings import is_integer, numeric_bounds, string_choices
from shredder_core.views.wording import escape_markdown, format_shape

_MIN_BUDGET = 0.1
_SAME_EFFORT = "the same as learning's"
_EFFORT_HELP = (
    "How much work goes into learning the defence, and into attacking it. **Quick** is for a first look, and on a "
    "large network its attackers miss much of the leak. **Standard** trains stronger ones. **Thorough** is for a "
    "verdict that you will act on. Work is counted in steps, so a seed gives the same report on a busy machine."
)
_AUDIT_EFFORT_HELP = (
    "Sets the attackers' effort apart from learning's. They train until their validation score flattens, up to this "
    "effort's cap, with and without the defence. A finished run can also be attacked harder in Explore."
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
        **bind("cut", current, on_change, options=labels),
    )


def budget_input(label: str, key: str, budget: float, on_change: Callable[[float], None], **options: Any) -> None:
    """Draw a field for the points of accuracy that may be lost."""
    lowest = min(_MIN_BUDGET, budget)  # A URL may hold a smaller budget than the field offers.
    st.number_input(label, lowest, 100.0, step=0.5, format="%g", **options, **bind(key, budget, on_change))


def effort_picker(efforts: Efforts, on_change: Callable[[Efforts], None], help_text: str = _EFFORT_HELP) -> None:
    """Draw the choice of effort, which the audit follows unless it has its own."""
    st.segmented_control(
        "Effort",
        EFFORTS,
        format_func=str.capitalize,
        required=True,
        help=help_text,
        width="stretch",
        **bind("effort", efforts.learning, lambda effort: on_change(replace(efforts, learning=effort))),
    )


def audit_effort_picker(current: Effort | None, on_change: Callable[[Effort | None], None]) -> None:
    """Draw the choice of an effort for the audit alone. None stands for the same as learning's."""
    st.selectbox(
        "The audit's effort",
        [_SAME_EFFORT, *EFFORTS],
        format_func=str.capitalize,
        help=_AUDIT_EFFORT_HELP,
        **bind(
            "audit effort",
            current or _SAME_EFFORT,
            lambda option: on_change(None if option == _SAME_EFFORT else option),
        ),
    )


def setting_widget(label: str, field: FieldInfo, binding: dict[str, Any]) -> None:
    """Draw a list for a setting with choices, or a number field. Emptying either restores the default."""
    is_automatic = field.default is None
    arguments: dict[str, Any] = {"label": label, "help": field.description} | binding
    if choices := string_choices(field):
        st.selectbox(options=choices, index=None if is_automatic else 0, placeholder="automatic", **arguments)
        return

    if is_integer(field):
        arguments |= {"step": 1, "format": "%d"}
    else:
        arguments |= {"step": 0.01, "format": "%g"}
    # Streamlit wants the limits to be of the step's type. It has no exclusive limits, so the callback checks those.
    number_type = type(arguments["step"])
    bounds = {rule: number_type(limit) for rule, limit in numeric_bounds(field).items()}
    st.number_input(
        min_value=bounds.get("ge", bounds.get("gt")),
        max_value=bounds.get("le", bounds.get("lt")),
        value=None,
        placeholder="automatic" if is_automatic else f"{field.default:g}",
        **arguments,
    )


def plugin_problems() -> None:
    """Name each installed plug-in that cannot be used. Only the host can mend one, so only the host is told."""
    problems = [*METHODS.problems, *ATTACKS.problems]
    if problems and backend.is_host():
        with st.expander(":orange[Broken plug-ins]", expanded=True, icon=":material/extension_off:"):
            for problem in problems:
                st.caption(escape_markdown(problem))
