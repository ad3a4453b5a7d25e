"""What surrounds every page: navigation, styles, and the showing of errors."""

import mimetypes
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import streamlit as st

from shredder_core import views
from shredder_core.dashboard import backend
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Job
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.system.paths import ASSETS
from shredder_core.views.wording import escape_markdown

Arguments = ParamSpec("Arguments")
REFRESH_SECONDS = 1.0
STYLE = Path(views.__file__).with_name("style.css")


def show(pages: Sequence[Any]) -> None:
    st.set_page_config(page_title="Shredder", page_icon=str(ASSETS / "icon.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"), size="large")
    st.html(STYLE)
    page = st.navigation(pages, position="top")
    if refusal := st.session_state.pop("refusal", None):
        st.error(escape_markdown(refusal))
    try:
        page.run()
    except ShredderError as error:
        st.error(escape_markdown(str(error)))


def plugin_problems() -> None:
    """Name each installed plug-in that cannot be used. Only the host can mend one, so only the host is told."""
    if backend.is_host():
        for problem in (*METHODS.problems, *ATTACKS.problems):
            st.warning(escape_markdown(problem), icon=":material/extension_off:")


def action(callback: Callable[Arguments, object]) -> Callable[Arguments, None]:
    """A widget's callback, whose refusal appears at the top of the page."""

    @wraps(callback)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            callback(*args, **kwargs)
        except ShredderError as error:
            st.session_state["refusal"] = str(error)

    return guarded


def redraw_when(look: Callable[[], object], seen: object, *, key: str = "page") -> None:
    """Keep looking, and draw the whole page again once `look` no longer gives what was `seen`."""

    @st.fragment(run_every=REFRESH_SECONDS)
    def watch() -> None:
        if look() != seen:
            st.rerun()

    with st.container(key=f"watch {key}"):
        watch()


def plot(figure: Any, key: str, **options: Any) -> Any:
    return st.plotly_chart(figure, key=key, config={"displayModeBar": False}, **options)


def download(label: str, content: Callable[[], str | bytes], name: str, **options: Any) -> None:
    """A button whose file is made only when it is pressed."""
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    st.download_button(label, content, name, kind, icon=":material/download:", on_click="ignore", **options)


def stop_button(jobs: Sequence[Report | Job], label: str, **options: Any) -> None:
    """Cancels those of the jobs that this visitor asked for. `label` may hold a {} for how many they are."""
    own = backend.mine(jobs)
    st.button(
        label.format(len(own or jobs)),
        disabled=not own,
        help=None if own or not jobs else "Someone else asked for this.",
        on_click=action(backend.cancel),
        args=[own],
        **options,
    )
