"""The panels that show one run. Each says what will appear there until its figures are in."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache

import plotly.graph_objects as go
import streamlit as st

from shredder_core.api.exports import render_report, zipped_bundle
from shredder_core.dashboard import backend
from shredder_core.dashboard.frame import REFRESH_SECONDS, action, download, plot, stop_button
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views import charts, markup, wording
from shredder_core.views.wording import escape_markdown, job_state, report_facts

_MAX_DRAWN = 64
_drawn: dict[tuple, go.Figure] = {}
_drawing = threading.Lock()


def status(report: Report, retry: Callable[[], None] | None, outdated: Callable[[], bool] = lambda: False) -> None:
    """The verdict, or how far the run has come, or why it stopped. An active run redraws a page that is `outdated`."""
    if report.status == "finished":
        st.html(markup.banner(report.verdict or ""))
        for warning in report.warnings:
            st.warning(escape_markdown(warning), icon=":material/warning:")
    elif report.active:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container():
                progress(report.id, outdated=outdated)
            stop_button([report], "Cancel", icon=":material/stop:")
    else:
        with st.container(horizontal=True, vertical_alignment="center"):
            opening = "This run failed." if report.status == "failed" else f"This run was {report.status}."
            (st.error if report.status == "failed" else st.warning)(escape_markdown(f"{opening} {report.error or ''}"))
            if retry:
                st.button("Retry", icon=":material/replay:", on_click=action(retry))


@st.fragment(run_every=REFRESH_SECONDS)
def progress(name: str, prefix: str = "", outdated: Callable[[], bool] = lambda: False) -> None:
    if outdated():
        st.rerun()
    if job := backend.store().queue.find(name):
        st.progress(min(1.0, job.progress), escape_markdown(prefix + job_state(job.stage, job.position)))


def headline(report: Report) -> None:
    cells = wording.headline(report)
    for column, (title, value, note, meaning) in zip(st.columns(len(cells)), cells, strict=True):
        with column.container(gap=None):
            st.metric(title, value, help=meaning)
            st.caption(note or "&nbsp;")


def learning(report: Report | None, plain: Report | None) -> None:
    """Refreshes itself while either run is under way."""
    if report is None:
        return placeholder("The noise's growth appears here, live, once you press Run.")
    live = any(run and run.active for run in (report, plain))

    @st.fragment(run_every=REFRESH_SECONDS if live else None)
    def chart() -> None:
        known = {run.id: run for run in backend.store().reports()} if live else {}
        plot(_training(known.get(report.id, report), plain and known.get(plain.id, plain)), "training")

    chart()
    if report.history and report.history[0].inverse_snr is None:
        st.caption(
            "On the hold-out split. This defence changes what is sent, so it has no 1/SNR and no frozen attacker."
        )
    elif report.status == "finished" and len(report.history) == 1:
        st.caption("This method has no learning to show, so it has one point, measured on the hold-out split.")
    else:
        st.caption(
            "On the hold-out split: good noise grows while public accuracy holds and the frozen attacker's falls."
        )


def _training(report: Report, plain: Report | None) -> go.Figure:
    """Drawn once for all who watch the same runs."""
    key = tuple((run.id, run.created, len(run.history), str(run.history[-1:])) for run in (report, plain) if run)
    with _drawing:
        if key not in _drawn:
            _drawn[key] = charts.training(report, plain)
            if len(_drawn) > _MAX_DRAWN:
                del _drawn[next(iter(_drawn))]
        return _drawn[key]


def attackers(report: Report | None, *, has_private: bool) -> None:
    st.subheader("Private-label misclassification", anchor=False)
    if not has_private:
        return placeholder("This scenario has no private label, so there is nothing to guess.")
    if report is None or report.private.best is None:
        return placeholder("Once the noise is learned, attackers try to guess the private label.")
    plot(charts.attackers(report), "attackers")
    st.caption(charts.READING_ATTACKERS)


def noise(report: Report | None) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("The noise and its Laplace fit", anchor=False)
        histograms: Sequence = report.noise.histograms if report else ()
        names = [histogram.name.removesuffix(" noise") for histogram in histograms]
        chosen = (
            st.segmented_control("Tensor", names, default=names[0], label_visibility="collapsed") if names[1:] else None
        )
    if report is None or not histograms:
        done = report is not None and report.status == "finished"
        return placeholder(
            "This method has no noise tensor to show." if done else "The learned noise's histogram appears here."
        )
    plot(charts.noise_histogram(report, names.index(chosen) if chosen else 0), "histogram")
    if report.noise.members:
        st.caption("One learned tensor. Only its fit and the order of its elements are kept; each query samples anew.")
    else:
        st.caption("One draw of the noise. Each query gets a new one.")


def samples(report: Report) -> None:
    st.subheader("What is sent, and what an attacker recovers", anchor=False)
    try:
        st.html(_sample_stages(report.id, report.created))
    except ShredderError as error:
        st.warning(escape_markdown(str(error)))
        return
    ending = (
        "Words in bold are really in the text."
        if report.labels.kind == "text"
        else "If the last row still resembles the first, the input leaks."
    )
    st.caption(f"Each column is one test input. Activations are blue below zero and red above. {ending}")


@lru_cache(maxsize=32)
def _sample_stages(run: str, created: str | None) -> str:
    return markup.sample_stages(backend.store().report(run), backend.store().artefacts(run, "sample"))


def take_away(report: Report, scenario: Scenario | None) -> None:
    """`scenario` is None where the run's network is no longer on hand."""
    if scenario and st.button(
        "Try it", icon=":material/send:", width="stretch", help="Follow one input through this run."
    ):
        st.switch_page("pages/try_it.py", query_params={"run": report.id})
    with st.container(horizontal=True, gap="xsmall"):
        download(
            "Report",
            lambda: render_report(backend.store(), report),
            f"shredder-{report.id}.html",
            help="One HTML file for a privacy reviewer. It shows some of the test inputs.",
            width="stretch",
        )
        # A bundle holds the network's weights, which are the host's to hand out.
        if scenario and (scenario.embedded_data or backend.is_host()):
            download(
                "Bundle",
                lambda: backend.side_worker.call(zipped_bundle, report.id),
                f"shredder-{report.id}.zip",
                help="The edge and cloud parts, for `shredder infer` and `shredder serve`.",
                width="stretch",
            )


def details(report: Report) -> None:
    with st.expander(f"Every figure of run {report.id}"):
        st.html(markup.fact_table({"": report_facts(report)}))
        if report.budget:
            st.caption("The budget's tries, on the hold-out split")
            st.html(markup.fact_table({"": wording.budget_tries(report)}))
        st.code(report.request.command, language="bash", wrap_lines=True)
        download("JSON", lambda: report.model_dump_json(indent=2), f"shredder-{report.id}.json")


def placeholder(text: str) -> None:
    with st.container(height=charts.HEIGHT, border=False, horizontal_alignment="center", vertical_alignment="center"):
        st.caption(text, text_alignment="center")
