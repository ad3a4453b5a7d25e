"""Small wrappers around Streamlit's widgets that every page uses."""

import mimetypes
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec

import plotly.graph_objects as go
import streamlit as st

from shredder_core.analysis.targets import worst_status
from shredder_core.dashboard import backend, visit
from shredder_core.errors import ShredderError, counted, page_wording
from shredder_core.runs.queue import Job
from shredder_core.spec.report import Report
from shredder_core.views import markup
from shredder_core.views.status import badges, status_banner
from shredder_core.views.wording import escape_markdown

Arguments = ParamSpec("Arguments")
_REFUSAL_KEY = "callback error"
_BINDINGS_KEY = "bindings"
_REPLACEMENTS_KEY = "replaced widgets"


@dataclass
class _Binding:
    """What a bound widget holds, as far as the page knows, and what to do when that changes."""

    value: Any
    on_change: Callable[[Any], None]
    options: object
    refused: bool = False


def catch_errors(callback: Callable[Arguments, object]) -> Callable[Arguments, None]:
    """Wrap a widget's callback, so that it follows whatever was just typed, and a `ShredderError` from it is shown."""

    @wraps(callback)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if not apply_changes():
            return  # The visitor meant to act on a value that has been refused.
        _close_refusal()
        try:
            callback(*args, **kwargs)
        except ShredderError as error:
            _refuse(error)

    return wrapper


def show_error(error: ShredderError) -> None:
    """Show an error in place, in a page's words."""
    st.error(escape_markdown(error.for_page))


def show_callback_error() -> None:
    """Show why the visitor's last action was refused, until they close the message or do something else."""
    # The style sheet finds this container by its key, and floats it over the page.
    with st.container(key="refusal", horizontal_alignment="right", gap="xsmall"):
        if message := st.session_state.get(_REFUSAL_KEY):
            st.error(escape_markdown(message))
            st.button("Close", key="close refusal", on_click=_close_refusal)


def _refuse(error: ShredderError) -> None:
    # Callbacks run before the page is drawn, so the message waits for `show_callback_error`.
    st.session_state[_REFUSAL_KEY] = error.for_page


def _close_refusal() -> None:
    st.session_state.pop(_REFUSAL_KEY, None)


def bind(key: str, value: Any, on_change: Callable[[Any], None], *, options: object = None) -> dict[str, Any]:
    """Return the keyword arguments that make a widget show `value`, and call `on_change` with each new value.

    The URL holds a page's state, so `value` comes from the URL and `on_change` rewrites it. If the label of a value
    can change, give the labels as `options`.

    When the page changes the value, rather than the visitor, the widget is replaced by one whose key has a number
    after it. Otherwise the old value, in a message that was already on its way, would look like the visitor's choice.
    """
    widget_key = _current_widget_key(key, value, options)
    # To send a value to a widget that has it would overwrite whatever the visitor has entered since.
    if not visit.is_on_screen(widget_key):
        st.session_state[widget_key] = value
    _bindings()[widget_key] = _Binding(value, on_change, options)
    return {"key": widget_key, "on_change": apply_changes}


def _current_widget_key(key: str, value: Any, options: object) -> str:
    """Return the key of the widget that is on screen or, if that holds another value or other labels, a new one."""
    replacements = st.session_state.setdefault(_REPLACEMENTS_KEY, Counter())
    on_screen = f"{key} {replacements[key]}" if replacements[key] else key
    binding = _bindings().get(on_screen)
    has_other_options = binding is not None and binding.options != options
    if not has_other_options and st.session_state.get(on_screen, value) == value:
        return on_screen
    replacements[key] += 1
    replacement = f"{key} {replacements[key]}"
    # The browser keeps the old widget beneath the new one until the drawing ends, which would make the rest jump.
    st.html(f"<style>.{_css_class(replacement)} ~ .{_css_class(on_screen)} {{ display: none; }}</style>")
    return replacement


def _css_class(widget_key: str) -> str:
    return "st-key-" + re.sub(r"[^a-zA-Z0-9_-]", "-", widget_key)


def apply_changes() -> bool:
    """Act on each bound widget that the visitor has changed. Return False if one still holds a refused value.

    Streamlit's own callbacks are not enough: it abandons one when the next message arrives, and does not call it again.
    """
    sent_keys = visit.widgets_in_message()
    bindings = {key: binding for key, binding in _bindings().items() if key in sent_keys}
    values = {key: st.session_state.get(key, binding.value) for key, binding in bindings.items()}
    changed = [key for key, binding in bindings.items() if values[key] != binding.value]
    if changed:
        _close_refusal()
    for key in changed:
        binding = bindings[key]
        try:
            binding.on_change(values[key])
            binding.refused = False
        except ShredderError as error:
            _refuse(error)
            binding.refused = True
        binding.value = values[key]
    return not any(binding.refused for binding in bindings.values())


def forget_last_view() -> None:
    """Drop the bindings and the refusal of the view that the visitor has just left."""
    _bindings().clear()
    _close_refusal()


def _bindings() -> dict[str, _Binding]:
    return st.session_state.setdefault(_BINDINGS_KEY, {})


def banner(text: str, *, quiet: bool = False) -> None:
    """Show a page's main finding. A `quiet` banner is grey, and is for instructions."""
    st.html(markup.banner(text, quiet=quiet))


def run_banner(text: str, report: Report) -> None:
    """Show a finding about one run under the badges of its statuses, in the colour of the worst."""
    st.html(status_banner(text, worst_status(report), badges(report)))


def folded_warnings(warnings: Sequence[str], key: str) -> None:
    """Count runs' warnings in a line that opens to list them."""
    if warnings:
        title = f":orange[**{counted(len(warnings), 'warning')}**] to read before you rely on these figures"
        with st.expander(title, icon=":material/warning:", key=key):
            st.markdown("\n".join(f"- {escape_markdown(page_wording(warning))}" for warning in warnings))


def url_warnings(warnings: Iterable[str]) -> None:
    """Say which parts of the URL were ignored."""
    with st.container():  # What is beneath keeps its place, and so stays open, when the warnings go.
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
    if "{}" in label:
        options.setdefault("key", label)  # Without a key, it would become another button whenever a job ends.
    st.button(
        label.format(len(cancellable or jobs)),
        disabled=not cancellable,
        help="Someone else asked for this." if jobs and not cancellable else None,
        on_click=catch_errors(backend.cancel),
        args=[cancellable],
        **options,
    )
