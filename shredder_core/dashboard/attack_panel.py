"""Explore's panels for what only some defences have, and for the attacks that are made on request."""

from collections.abc import Sequence

import streamlit as st

from shredder_core.analysis.time_estimate import duration, likelihood_seconds, repeats_seconds
from shredder_core.dashboard import backend
from shredder_core.dashboard import run_panels as results
from shredder_core.dashboard.frame import action, plot, redraw_when, stop_button
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Task
from shredder_core.runs.tasks import likelihood_task, repeats_task
from shredder_core.spec.extra_attacks import DEFAULT_SAMPLES, Likelihood, Repeats
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.views import compare_charts, markup
from shredder_core.views.wording import bound_facts, fairness_facts, literal, percent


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
    if METHODS[report.method].aim == "intra-class distance":
        kin = [run for run in runs if run.status == "finished" and run.request.family == report.request.family]
        with st.container(border=True):
            st.subheader(f"Intra-class distance against {METHODS[report.method].symbol}", anchor=False)
            plot(compare_charts.intra_class(kin or [report]), "intra-class")
            st.caption(
                "Fill the curve to see more points. Distance also falls when the activation merely shrinks, "
                "which hides nothing; the share does not."
            )


def _result(task: Task, label: str, seconds: float) -> str | None:
    """The job's result so far, under its button or its progress."""
    queue = backend.store().queue
    job = queue.find(task.id)
    if job and job.active:
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container():
                results.progress(job.id)
            stop_button([job], "Stop", key=f"stop {task.kind}")
        redraw_when(
            lambda: (now := queue.find(task.id)) and (now.active, now.result), (True, job.result), key=task.kind
        )
    elif job is None or job.status != "finished":
        if job and job.error:
            st.warning(literal(job.error))
        st.button(f"{label} ({duration(seconds)})", on_click=action(backend.submit_tasks), args=[[task]])
    return job.result if job else None


def attacks(report: Report) -> None:
    left, right = st.columns(2, border=True)
    with left:
        st.subheader("If one input is sent again and again", anchor=False)
        if found := _result(repeats_task(report), "Average repeated queries", repeats_seconds(report)):
            plot(compare_charts.repeats(Repeats.model_validate_json(found), report), "repeats")
        st.caption(
            "Fresh noise averages away, so the leak climbs towards the dotted, undefended lines. Attackers are "
            "trained anew for each point."
        )
    with right:
        st.subheader("An attacker with no data", anchor=False)
        if report.labels.kind != "picture":
            st.caption("Likelihood maximisation fits an image prior, so it needs pictures.")
            return
        captions = report.labels.samples
        chosen = st.pills(
            "Samples",
            range(len(captions)),
            selection_mode="multi",
            default=list(DEFAULT_SAMPLES),
            format_func=str,
            help="The columns of the grid above, counted from 0.",
        )
        if found := _result(
            likelihood_task(report, chosen),
            "Maximise the likelihood",
            likelihood_seconds(report, len(chosen) or len(DEFAULT_SAMPLES)),
        ):
            st.html(markup.likelihood_grid(Likelihood.model_validate_json(found), captions))
        st.caption(
            "An untrained image prior is fitted until the edge would send what was seen. It never sees a true picture."
        )
