"""Slow work for one visitor, such as reading a camera's photo, done in a thread so that their page stays usable."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

import streamlit as st

from shredder_core.dashboard.polling import live, redraw_when

Result = TypeVar("Result")
OnProgress = Callable[[str, float], None]
# Work that ends within this time is shown at once, with no progress bar before it.
_PATIENCE_SECONDS = 0.5


class _Work(Generic[Result]):
    """One call in a thread of its own, and how far it has come."""

    def __init__(self, key: Hashable, stage: str, call: Callable[[OnProgress], Result]) -> None:
        self.key = key
        self.future: Future[Result] = Future()
        self._progress = (stage, 0.0)
        threading.Thread(target=self._run, args=[call], daemon=True).start()

    def draw_progress(self) -> None:
        stage, done = self._progress
        st.progress(done, stage)

    def _run(self, call: Callable[[OnProgress], Result]) -> None:
        try:
            self.future.set_result(call(self._on_progress))
        except Exception as error:  # The page raises it again.
            self.future.set_exception(error)

    def _on_progress(self, stage: str, done: float) -> None:
        self._progress = (stage, done)


def result_or_progress(name: str, key: Hashable, stage: str, call: Callable[[OnProgress], Result]) -> Result | None:
    """Return the result of `call`, or raise its error. Until it has one, draw its progress and return None.

    The visitor's session keeps one result under `name`. `call` is made again only when `key` changes, and it must not
    use Streamlit.
    """
    work: _Work[Result] | None = st.session_state.get(name)
    if work is None or work.key != key:
        work = st.session_state[name] = _Work(key, stage, call)
        wait([work.future], _PATIENCE_SECONDS)
    if work.future.done():
        return work.future.result()
    live(work.draw_progress)
    redraw_when(work.future.done, False)
    return None


def forget(name: str) -> None:
    """Drop what the session keeps under `name`, so that the next call starts afresh."""
    st.session_state.pop(name, None)
