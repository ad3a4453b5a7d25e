"""The foot of the Runs page, where the host sees the store's size and makes room."""

import streamlit as st

from shredder_core.dashboard import backend
from shredder_core.dashboard.widgets import catch_errors
from shredder_core.errors import counted
from shredder_core.runs import pruning
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.usage import usage_of
from shredder_core.system import cache
from shredder_core.views.store_usage import deletion_phrase, size_sentence, spared_sentence, unlisted_sentence
from shredder_core.views.wording import escape_markdown, format_bytes

_OPEN_KEY = "pruning"
_SELECTION_KEY = "runs to prune"
_KEEP_HELP = "Only finished runs count, unless the page is filtered by status."


def store_panel(query: RunQuery) -> None:
    """Say how large the store is, over the buttons that make it smaller. `query` is that of the page's filters."""
    usage = usage_of(backend.store())
    with st.container(border=True):
        st.markdown(escape_markdown(size_sentence(usage.parts, usage.free_bytes)))
        if usage.unlisted:
            st.warning(escape_markdown(unlisted_sentence(usage.unlisted)))
        with st.container(horizontal=True, gap="xsmall"):
            if usage.runs or usage.unlisted:
                st.button("Prune runs", icon=":material/delete_sweep:", on_click=catch_errors(_open))
            if usage.parts["cache"]:
                st.button(
                    "Clear the cache",
                    icon=":material/mop:",
                    help=f"It holds at most {format_bytes(cache.limit())}. Clearing it loses no run, but makes the "
                    "next ones slower.",
                    on_click=catch_errors(cache.clear),
                )
    if st.session_state.get(_OPEN_KEY):
        _prune_dialog(query, len(usage.unlisted))


def _open() -> None:
    st.session_state[_OPEN_KEY] = True


def _close() -> None:
    st.session_state.pop(_OPEN_KEY, None)
    st.session_state.pop(_SELECTION_KEY, None)


def _delete(selection: pruning.Selection) -> None:
    if spared := pruning.delete_selected(backend.store(), selection).spared:
        st.toast(spared_sentence(len(spared)))


@st.dialog("Prune runs", on_dismiss=_close)
def _prune_dialog(query: RunQuery, unlisted_files: int) -> None:
    """Choose runs, then delete them. The session holds the choice, so that exactly what was announced is deleted."""
    store = backend.store()
    st.write(f"This chooses among the {counted(len(store.ids(query)), 'run')} that the page's filters let through.")
    with st.form("prune", border=False):
        keep = st.number_input("Keep the newest", min_value=0, value=100, step=10, help=_KEEP_HELP)
        days = st.number_input("Also keep runs up to this many days old", min_value=0, max_value=36_500, value=0)
        unlisted = unlisted_files and st.checkbox(f"Include the {counted(unlisted_files, 'unlisted file')}")
        if st.form_submit_button("Find the runs to delete"):
            found = pruning.select_matching(store, query, keep=keep, older_than=days)
            st.session_state[_SELECTION_KEY] = pruning.with_unlisted(store, found) if unlisted else found
    selection = st.session_state.get(_SELECTION_KEY)
    if selection is None:
        return
    if not (selection.run_ids or selection.unlisted):
        st.write("That leaves nothing to delete.")
        return
    st.write("Deleting a run removes its figures and its learned defence for good.")
    phrase = deletion_phrase(len(selection.run_ids), len(selection.unlisted), selection.file_bytes)
    if st.button(f"Delete {phrase}", type="primary"):
        with st.spinner("Deleting"):
            catch_errors(_delete)(selection)
        _close()
        st.rerun()
