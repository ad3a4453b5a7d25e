"""The table of runs on the Runs page, which `run_picker.js` draws. Ticks belong to runs' ids, and never to rows.

The browser sends all that is ticked with each click, so that no click is lost however quickly they come.
"""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from shredder_core.runs.run_list import SORTABLE, RunQuery
from shredder_core.spec.report import Report
from shredder_core.views import run_table

_CSS = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
_JS = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_KEY = "run picker"
_TICKED_KEY = "ticked runs"
_SORT_KEY = "order of runs"
_EDITION_KEY = "edition of the ticks"


def ticked_ids() -> list[str]:
    """Return the ids that are ticked as of the visitor's last click, on any page of the table."""
    sent = st.session_state.get(_KEY, {}).get("ticks")
    if sent and sent["edition"] == st.session_state.get(_EDITION_KEY, 0):
        st.session_state[_TICKED_KEY] = [str(run_id) for run_id in sent["ids"]]
    return list(st.session_state.get(_TICKED_KEY, []))


def set_ticked(run_ids: Sequence[str]) -> None:
    """Replace the ticks. The browser takes them over when it sees the new edition's number."""
    st.session_state[_TICKED_KEY] = list(run_ids)
    st.session_state[_EDITION_KEY] = st.session_state.get(_EDITION_KEY, 0) + 1


def chosen_order() -> tuple[str, bool]:
    """Return the key of a report by which the visitor has sorted, and whether the highest comes first."""
    sent = st.session_state.get(_KEY, {}).get("sort")
    if sent and sent["order"] in SORTABLE:
        st.session_state[_SORT_KEY] = (sent["order"], bool(sent["descending"]))
    return st.session_state.get(_SORT_KEY, (RunQuery.order, RunQuery.descending))


def run_picker(reports: Sequence[Report], view: str) -> None:
    """Draw a row for each report. The table scrolls back to its top when `view` changes."""
    order, descending = chosen_order()
    data = {
        "columns": [
            {"title": column.title, "order": column.order, "numeric": column.numeric} for column in run_table.COLUMNS
        ],
        "rows": [{"id": report.id, "cells": run_table.html_cells(report)} for report in reports],
        "sort": {"order": order, "descending": descending},
        "view": view,
        "ticked": ticked_ids(),
        "edition": st.session_state.get(_EDITION_KEY, 0),
    }
    component = st.components.v2.component("shredder_runs", html='<div class="runs"></div>', css=_CSS, js=_JS)
    component(data=data, key=_KEY, on_ticks_change=lambda: None, on_sort_change=lambda: None)
