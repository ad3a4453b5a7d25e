"""Keeps a page up to date while jobs run, with one request a second however many jobs it shows.

While a page is drawn, it and its panels call `live` and `redraw_when`. One Streamlit fragment then serves them all.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from shredder_core.spec.report import Report

REFRESH_SECONDS = 1.0
# A page asks only once a second, so strict order would leave the turn unused. It may overtake by this much.
_OVERTAKING_SECONDS = 3
# A page that has not asked for this long was closed, or is up to date again.
_FORGET_SECONDS = 3
_SESSION_KEY = "watches"


@dataclass
class _Watches:
    """What the page that is being drawn has asked for."""

    live_parts: list[Callable[[], None]] = field(default_factory=list)
    outdated_checks: list[Callable[[], bool]] = field(default_factory=list)


class _Waiting(NamedTuple):
    """When a page first asked for the turn, and when it last did."""

    since: float
    asked: float


class RedrawTurns:
    """Lets one page at a time draw itself again for a new result.

    When a run that a whole class is watching reaches a result, all of their pages are out of date at once. Drawn
    together, each would wait for all the others. A page that is refused keeps its live parts going, and asks again at
    its next refresh. Those that have waited longest go first.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._holder: object = None
        self._expires = 0.0
        self._waiting: dict[int, _Waiting] = {}

    def take(self, page: object) -> bool:
        """Give the turn to a page, if no other has it. A turn lapses, since its tab may be closed meanwhile."""
        with self._lock:
            now = self._clock()
            waiting = {key: each for key, each in self._waiting.items() if now - each.asked < _FORGET_SECONDS}
            self._waiting = waiting
            since = waiting[id(page)].since if id(page) in waiting else now
            is_taken = self._holder is not None and now < self._expires
            if is_taken or any(each.since < since - _OVERTAKING_SECONDS for each in waiting.values()):
                waiting[id(page)] = _Waiting(since, asked=now)
                return False
            waiting.pop(id(page), None)
            self._holder = page
            self._expires = now + REFRESH_SECONDS
            return True

    def give_back(self, page: object) -> None:
        """End a page's turn, if it has it."""
        with self._lock:
            if self._holder is page:
                self._holder = None


_turns = RedrawTurns()


def live(draw: Callable[[], object]) -> None:
    """Reserve a place on the page, in which `draw` is called now and again every second."""
    _watches().live_parts.append(partial(_draw_in, st.container(), draw))


def redraw_when(read_state: Callable[[], object], drawn_state: object) -> None:
    """Draw the whole page again once `read_state()` differs from the state that it was drawn from."""
    _watches().outdated_checks.append(lambda: read_state() != drawn_state)


def statuses(runs: Iterable[Report]) -> dict[str, list[str]]:
    """Return a state for `redraw_when` that changes when a run, or a plug-in attack on one, starts or ends."""
    return {run.id: [run.status, *(attack.status for attack in run.attacks)] for run in runs}


@contextmanager
def polled() -> Iterator[None]:
    """Draw a page inside this. Afterwards polling starts, if any part of the page asked for it."""
    previous = _watches()
    watches = st.session_state[_SESSION_KEY] = _Watches()
    try:
        yield
    finally:
        _turns.give_back(previous)  # The last drawing's poll took the turn, if it asked for this drawing.
    if watches.live_parts or watches.outdated_checks:
        _poll(watches)


@st.fragment(run_every=REFRESH_SECONDS)
def _poll(watches: _Watches) -> None:
    if any(is_outdated() for is_outdated in watches.outdated_checks) and _turns.take(watches):
        st.rerun()
    for draw in watches.live_parts:
        draw()


def _watches() -> _Watches:
    return st.session_state.setdefault(_SESSION_KEY, _Watches())


def _draw_in(container: DeltaGenerator, draw: Callable[[], object]) -> None:
    # A fragment may fill only a place that it wrote to when the page was drawn, and `draw` may have had nothing then.
    with container, st.container():
        draw()
