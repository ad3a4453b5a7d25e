"""The dialog in which a visitor checks a finished run against limits of their own."""

import streamlit as st

from shredder_core.analysis.limit_check import limits_for, read_limits
from shredder_core.api.checks import check_stored
from shredder_core.api.exports import render_report
from shredder_core.dashboard import backend
from shredder_core.dashboard.widgets import catch_errors, download_button, folded_warnings
from shredder_core.runs import gallery
from shredder_core.spec.check import ATTACKER, BALANCED, LOSS, LimitKind
from shredder_core.spec.report import Report
from shredder_core.views.check_result import check_command, check_html

_OPEN_KEY = "run being checked"
_HELP = {
    LOSS: "The most that the defence may cost the public answer, in percentage points.",
    ATTACKER: "Holds both plain and balanced accuracy, on every private label.",
    BALANCED: "The mean recall over the classes. Use this alone if one class is far commoner than the others.",
}


def check_button(report: Report) -> None:
    """Draw the button that opens the dialog. The session holds its run, so that it stays open as the page redraws."""
    st.button(
        "Check against limits",
        icon=":material/rule:",
        width="stretch",
        on_click=catch_errors(lambda: st.session_state.update({_OPEN_KEY: report.id})),
    )
    if st.session_state.get(_OPEN_KEY) == report.id:
        _dialog(report)
    else:
        _close()


def _close() -> None:
    st.session_state.pop(_OPEN_KEY, None)


@st.dialog("Check against limits", width="medium", on_dismiss=_close)
def _dialog(report: Report) -> None:
    st.caption("A limit holds only if its figure is within it with its 95% margin, and the audit was conclusive.")
    with st.form("limits", border=False):
        kinds = limits_for(report)
        given = {}
        for row in (kinds[:2], kinds[2:]):
            for column, kind in zip(st.columns(2) if row else [], row, strict=False):
                with column:
                    given[kind.name] = _limit_field(kind, report)
        st.form_submit_button("Check", type="primary")
    if all(limit is None for limit in given.values()):
        st.caption("Fill in one limit or more. They are kept for the next run that you check.")
        return
    store = backend.store()
    check = check_stored(store, report, read_limits(given))
    st.html(check_html(check))
    folded_warnings(check.warnings, "warnings of the check")
    if gallery.is_recorded(report.id):
        st.caption("This is a recorded run. Press Run to make one that has a report, and a command for CI.")
        return
    st.caption("The same check, for CI:")
    st.code(check_command(check), language="bash", wrap_lines=True)
    download_button(
        "Report with this result", lambda: render_report(store, report, check), f"shredder-{report.id}-check.html"
    )


def _limit_field(kind: LimitKind, report: Report) -> float | None:
    """Draw the field of one limit, and return the limit. A rate is typed as a percentage."""
    scale = 100 if kind.unit == "rate" else 1
    value = st.number_input(
        f"{kind.title}, at most{' (%)' if kind.unit == 'rate' else ''}",
        min_value=0.0,
        max_value=float(scale * kind.maximum),
        value=None,
        step=0.05 if kind.unit == "score" else 1.0,
        format="%g",
        placeholder="No limit",
        help=_HELP.get(kind, report.measure.meaning),
        key=f"limit {kind.name}",
        persist_state="session",
    )
    return None if value is None else round(value / scale, 10)
