"""Explore's panel for a defence that ranks each picture's pixels."""

import streamlit as st

from shredder_core.dashboard import backend
from shredder_core.dashboard.widgets import plot
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report
from shredder_core.views import masks
from shredder_core.views.wording import escape_markdown

_FIRST_SHARE = 0.2


@st.fragment
def mask_panel(report: Report) -> None:
    """Let the visitor choose a mask and the share of the pixels that it leaves visible, and show what follows."""
    st.subheader("Which pixels does the answer need?", anchor=False)
    titles, shares = masks.titles(report), masks.shares(report)
    left, right = st.columns([3, 2], gap="medium")
    with left:
        name = st.pills(
            "Mask", list(titles), format_func=titles.__getitem__, default=report.method, required=True, key="mask"
        )
    with right:
        share = st.select_slider(
            "Pixels left visible", shares, _FIRST_SHARE, format_func="{:.0%}".format, key="share left visible"
        )

    left, right = st.columns([3, 2], gap="medium")
    with left:
        try:
            samples, shown = (backend.artefacts(report, prefix) for prefix in ("sample", "masks"))
            st.html(masks.sample_grid(report, samples, shown, name, share))
        except ShredderError as error:
            st.warning(escape_markdown(error.for_page))
        st.caption(f"{masks.CAPTION} The fixed mask is the same for every picture, so it wins where nothing moves.")
    with right:
        plot(masks.utility_by_share(report, share), "score by share")
        st.html(masks.table_at(report, share))
