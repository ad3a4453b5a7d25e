"""Explore's panels for the results that only some runs have."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from shredder_core.analysis.cloud_gain import CloudGain
from shredder_core.dashboard import backend
from shredder_core.dashboard.widgets import plot
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report
from shredder_core.views import compare_charts, markup
from shredder_core.views.facts import bound_facts, device_facts, fairness_facts
from shredder_core.views.sample_grids import defence_maps_grid
from shredder_core.views.wording import escape_markdown


def defence_panels(report: Report, finished_runs: Sequence[Report]) -> None:
    """Draw those that apply to a finished run: the device alone, its bound, its maps, its intra-class distance."""
    if facts := device_facts(report):
        with st.container(border=True):
            _device_alone(report, facts)
    if report.mutual_information.bound:
        with st.container(border=True):
            st.subheader("The bound on what a query leaks", anchor=False)
            st.html(markup.fact_table({"": bound_facts(report)}))
    if feature_maps := _load_feature_maps(report):
        left, right = st.columns(2, border=True)
        with left:
            _feature_maps(feature_maps)
        with right:
            _fairness(report)
    if report.method_info.aim == "intra-class distance":
        with st.container(border=True):
            _intra_class_distance(report, finished_runs)


def _device_alone(report: Report, facts: dict[str, str]) -> None:
    st.subheader("What the cloud adds", anchor=False)
    gain = CloudGain.of(report)
    if gain and gain.send_nothing:
        st.info(escape_markdown(gain.sentence()), icon=":material/cloud_off:")
    st.html(markup.fact_table({"": facts}))
    if gain:
        st.caption(
            "Device only is the best network found that costs the device no more than this run, and sends nothing. "
            "A better one may exist."
        )
    else:
        st.caption("This run was stored before Shredder looked for the best network for the device alone.")


def _load_feature_maps(report: Report) -> dict[str, np.ndarray]:
    try:
        return backend.artefacts(report, "map")
    except ShredderError:  # The file is damaged, which the panel of samples has said already.
        return {}


def _feature_maps(feature_maps: dict[str, np.ndarray]) -> None:
    st.subheader("The features that matter", anchor=False)
    st.html(defence_maps_grid(feature_maps))
    st.caption("Bright features bear the least noise. The others are suppressed first, to learned constants.")


def _fairness(report: Report) -> None:
    st.subheader("Fairness", anchor=False)
    st.html(markup.fact_table({"": fairness_facts(report) or {"No gaps": "there is no private label"}}))
    st.caption(
        "The widest gap between the private label's groups in how often the positive answer is given: to "
        "all, and to those for whom it is true. Smaller is fairer."
    )


def _intra_class_distance(report: Report, finished_runs: Sequence[Report]) -> None:
    """Plot the distance over those of the runs that differ from this one only in their knob."""
    sweep = [run for run in finished_runs if run.request.family == report.request.family]
    st.subheader(f"Intra-class distance against {report.method_info.symbol}", anchor=False)
    plot(compare_charts.intra_class(sweep or [report]), "intra-class")
    st.caption(
        "Fill the curve to see more points. Distance also falls when the activation merely shrinks, "
        "which hides nothing; the share does not."
    )
