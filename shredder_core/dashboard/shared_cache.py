"""Things that are slow to draw and the same for every visitor, kept because a whole class may be watching one run."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import streamlit as st

from shredder_core.system.paths import home

Value = TypeVar("Value")


def shared(key: object, make: Callable[[], Value]) -> Value:
    """Return what `make` gave for this key, calling it only if that is not known.

    Keys are told apart by their repr. The result must not be changed.
    """
    return cast(Value, _made(repr((home(), key)), make))


@st.cache_resource(max_entries=256, show_spinner=False)
def _made(key: str, _make: Callable[[], Any]) -> Any:
    """Streamlit leaves an argument that starts with an underscore out of the cache's key."""
    return _make()
