"""Explore's panels for what only some defences have."""

from collections.abc import Sequence

import streamlit as st

from shredder_core.dashboard import backend
from shredder_core.dashboard.frame import plot
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report
from shredder_core.views import compare_charts, markup
from shredder_core.views.wording import bound_facts, fairness_facts, percent


def particulars(report: Report, runs: Sequence[Report]) -> None:
    """Whichever of these the run has: a bound, a map of the input, or classes that gather."""
    if report.mutual_information.bound:
        with st.container(border=True):
            st.subheader("The bound, and what the cloud adds", anchor=False)
            st.html(markup.fact_table({"": bound_facts(report)}))
            gain = (report.accuracy.defended or 0) - (report.accuracy.edge_only or 0)
            if gain > (report.accuracy.ci95 or 0):
                st.caption(f"The cloud adds {100 * gain:.1f} points over what the device could do alone at this cost.")
            else:
                st.info(
                    "The cloud adds nothing here: a head as cheap as the encoder gets "
                    f"{percent(report.accuracy.edge_only)} on the device alone."
                )
    try:
        maps = backend.store().artefacts(report.id, "map")
    except ShredderError:
        maps = {}  # the samples' panel names the damaged file
    if maps:
        left, right = st.columns(2, border=True)
        with left:
            st.subheader("The features that matter", anchor=False)
            st.html(markup.maps(maps))
            st.caption("Bright features bear the least noise. The others are suppressed first, to learned constants.")
        with right:
            st.subheader("Fairness", anchor=False)
            st.html(markup.fact_table({"": fairness_facts(report) or {"No gaps": "there is no private label"}}))
            st.caption(
                "The widest gap between the private label's groups in how often the positive answer is given: to "
                "all, and to those for whom it is true. Smaller is fairer."
            )
    if report.method_info.aim == "intra-class distance":
        kin = [run for run in runs if run.status == "finished" and run.request.family == report.request.family]
        with st.container(border=True):
            st.subheader(f"Intra-class distance against {report.method_info.symbol}", anchor=False)
            plot(compare_charts.intra_class(kin or [report]), "intra-class")
            st.caption(
                "Fill the curve to see more points. Distance also falls when the activation merely shrinks, "
                "which hides nothing; the share does not."
            )
