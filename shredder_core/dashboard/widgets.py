"""Small wrappers around Streamlit's widgets that every page uses."""

import mimetypes
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import plotly.graph_objects as go
import streamlit as st

from shredder_core.analysis.targets import worst_status
from shredder_core.dashboard import backend
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Job
from shredder_core.spec.report import Report
from shredder_core.views import markup
from shredder_core.views.status import badges, status_banner
from shredder_core.views.wording import escape_markdown

Arguments = ParamSpec("Arguments")
_CALLBACK_ERROR_KEY = "callback error"


def catch_errors(callback: Callable[Arguments, object]) -> Callable[Arguments, None]:
    """Wrap a widget's callback, so that a `ShredderError` from it is shown at the top of the page."""

    @wraps(callback)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            callback(*args, **kwargs)
        except ShredderError as error:
            # Callbacks run before the page is drawn, so the message waits for `show_callback_error`.
            st.session_state[_CALLBACK_ERROR_KEY] = str(error)

    return wrapper


def show_callback_error() -> None:
    """Show the error that `catch_errors` caught just before this drawing of the page, if there was one."""
    if message := st.session_state.pop(_CALLBACK_ERROR_KEY, None):
        st.error(escape_markdown(message))


def bind(key: str, value: Any, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Return the keyword arguments that make a widget show `value`, and call `on_change` with each new value.

    The URL holds a page's state, so `value` comes from the URL and `on_change` rewrites it.
    """
    st.session_state[key] = value
    return {"key": key, "on_change": catch_errors(lambda: on_change(st.session_state[key]))}


def banner(text: str, *, quiet: bool = False) -> None:
    """Show a page's main finding. A `quiet` banner is grey, and is for instructions."""
    st.html(markup.banner(text, quiet=quiet))


def run_banner(text: str, report: Report) -> None:
    """Show a finding about one run under the badges of its statuses, in the colour of the worst."""
    st.html(status_banner(text, worst_status(report), badges(report)))


def url_warnings(warnings: Iterable[str]) -> None:
    """Say which parts of the URL were ignored."""
    for warning in warnings:
        st.warning(escape_markdown(warning), icon=":material/link_off:")


def plot(figure: go.Figure, key: str, **options: Any) -> Any:
    """Draw a figure without Plotly's toolbar. Takes the options of `st.plotly_chart`, and returns what it does."""
    return st.plotly_chart(figure, key=key, config={"displayModeBar": False}, **options)


def steady_plot(figure: go.Figure, key: str) -> None:
    """Draw a figure of a live part, without a blank moment when it changes. It must be the same object until then.

    Streamlit discards a chart whose figure has changed, and makes another. So the style sheet lays two places over each
    other, and the figure that was last shown stays in one while its successor is first drawn in the other.
    """
    state_key = f"shown in {key}"
    place, shown = st.session_state.get(state_key, (0, figure))
    figures = {place: shown}
    if figure is not shown:
        place = 1 - place
        figures[place] = figure
    st.session_state[state_key] = (place, figure)
    with st.container(key=f"steady {key}"):
        for index in (0, 1):
            if index in figures:
                plot(figures[index], f"{key} {index}")
            else:
                st.empty()


def download_button(label: str, make_content: Callable[[], str | bytes], file_name: str, **options: Any) -> None:
    """Draw a button whose file is made only when it is pressed."""
    mime_type = mimetypes.guess_type(file_name)[0] or "application/octet-stream"
    st.download_button(
        label, make_content, file_name, mime_type, icon=":material/download:", on_click="ignore", **options
    )


def stop_button(jobs: Sequence[Report | Job], label: str, **options: Any) -> None:
    """Draw a button that cancels those of the jobs that this visitor may. A `{}` in `label` becomes their number."""
    cancellable = backend.cancellable(jobs)
    st.button(
        label.format(len(cancellable or jobs)),
        disabled=not cancellable,
        help="Someone else asked for this." if jobs and not cancellable else None,
        on_click=catch_errors(backend.cancel),
        args=[cancellable],
        **options,
    )
