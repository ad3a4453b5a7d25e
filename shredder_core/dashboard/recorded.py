"""How pages say that what they show comes from the gallery."""

from collections.abc import Sequence

import streamlit as st

from shredder_core.runs import gallery
from shredder_core.spec.report import Report


def recorded_note(reports: Sequence[Report], advice: str) -> None:
    """If any of the runs is recorded, say so, with the command that made it. `advice` says how to compute afresh."""
    recorded = [report for report in reports if gallery.is_recorded(report.id)]
    if not recorded:
        return
    efforts = " or ".join(dict.fromkeys(str(report.effort) for report in recorded))
    recorded_by(gallery.source_of(recorded[0]).index.command, f"with a {efforts} audit", advice)


def recorded_by(command: str, how: str, advice: str) -> None:
    """Mark what a page shows as recorded, with the command that made it."""
    st.caption(f":violet-badge[:material/history: recorded] by `{command}` {how}. {advice}")
