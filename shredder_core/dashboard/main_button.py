"""A page's main button, which a phone also shows in a bar at the foot of the screen."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from shredder_core.dashboard.widgets import catch_errors, stop_button
from shredder_core.runs.queue import Job
from shredder_core.spec.report import Report

_BAR_KEY = "place of the phone bar"


def reserve_phone_bar() -> None:
    """Make the bar's place in the main area. The style sheet hides it on a wide screen."""
    st.session_state[_BAR_KEY] = st.container(key="phone bar", horizontal=True, vertical_alignment="center")


def main_button(
    label: str, key: str, start: Callable[[], None], stoppable: Sequence[Report | Job] = (), **options: Any
) -> None:
    """Draw the button that starts a page's work, and one that stops `stoppable` if there are such jobs.

    The button is never disabled, and `key` lets its label change. A click straight after typing is on a drawing from
    before the typing, so only `start`, which must read the latest state, can tell whether there is anything to do.
    """

    def draw(prefix: str, **layout: Any) -> None:
        st.button(label, key=prefix + key, type="primary", on_click=catch_errors(start), **layout)
        if stoppable:
            stop_button(stoppable, "Stop ({} left)", key=f"{prefix}stop {key}", icon=":material/stop:", **layout)

    draw("", **options)
    if (bar := st.session_state.get(_BAR_KEY)) is not None:
        with bar:
            draw("phone ", width="stretch")
