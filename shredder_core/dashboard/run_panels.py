"""The panels that show one run. Until a panel's figures are in, it says what will appear there."""

from collections.abc import Callable, Sequence

import plotly.graph_objects as go
import streamlit as st

from shredder_core.analysis.status import is_unbalanced
from shredder_core.analysis.targets import targets
from shredder_core.dashboard import backend
from shredder_core.dashboard.job_progress import progress
from shredder_core.dashboard.polling import live
from shredder_core.dashboard.shared_cache import shared
from shredder_core.dashboard.widgets import catch_errors, download_button, plot, stop_button
from shredder_core.errors import ShredderError, page_wording
from shredder_core.spec.report import Report
from shredder_core.views import charts, markup
from shredder_core.views.facts import budget_trial_facts, report_facts
from shredder_core.views.sample_grids import sample_stages
from shredder_core.views.status import verdict_banner
from shredder_core.views.tiles import report_tiles
from shredder_core.views.wording import escape_markdown

CARD_CHART_HEIGHT = 260
"""Low enough that a laptop's screen holds the verdict, the network and a row of charts."""


def status(report: Report, retry: Callable[[], None] | None) -> None:
    """Show the verdict, or how far the run has come, or why it stopped. `retry` is None if it cannot be rerun."""
    if report.status == "finished":
        verdict(report)
    else:
        unfinished(report, retry, [report])


def unfinished(report: Report, retry: Callable[[], None] | None, to_cancel: Sequence[Report]) -> None:
    """Show how far a run has come, with a button that cancels the runs in `to_cancel`, or else why it stopped."""
    if report.active:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            progress(report.id)
            stop_button(to_cancel, "Cancel", icon=":material/stop:")
    else:
        with st.container(horizontal=True, vertical_alignment="center"):
            if report.status == "failed":
                st.error(escape_markdown(page_wording(f"This run failed. {report.error or ''}")))
            else:
                st.warning(escape_markdown(f"This run was {report.status}. {report.error or ''}"))
            if retry:
                st.button("Retry", icon=":material/replay:", on_click=catch_errors(retry))


def verdict(report: Report) -> None:
    """Show a finished run's verdict in the colour of its status, then its doubts and its warnings."""
    st.html(verdict_banner(report))
    warnings(report)


def warnings(report: Report) -> None:
    """List a finished run's doubts and warnings, if it has any."""
    doubts = [
        f"The audit cannot judge {target.subject}. {reason}"
        for target in targets(report)
        if (reason := target.section.status_reason) and reason not in (report.verdict or "")
    ]
    # Small data gives many warnings. In a box each, they would push the figures off the screen.
    if lines := [escape_markdown(page_wording(line)) for line in (*doubts, *report.warnings)]:
        bullet = "- " if len(lines) > 1 else ""
        st.warning("\n".join(bullet + line for line in lines), icon=":material/warning:")


def provisional_note(report: Report) -> None:
    """Say that the attackers' figures are not final, if the run has some and has not finished."""
    if report.status == "finished" or not report.leaks:
        return
    cause = "The attackers are still training" if report.active else "The attackers were stopped early"
    st.caption(f":orange-badge[provisional] {cause}, so more may leak than these figures say. They have no status.")


def headline(report: Report) -> None:
    """Show the run's main figures in a row."""
    figures = report_tiles(report)
    # The style sheet finds this container by its key.
    with st.container(key="tiles", horizontal=True):
        for tile in figures:
            with st.container(gap=None):
                st.metric(tile.title, tile.value, help=tile.meaning)
                st.caption(tile.note or "&nbsp;")
    provisional_note(report)


def learning(report: Report | None, plain_report: Report | None) -> None:
    """Plot the run's training, with that of plain cross-entropy if it is given. The chart follows active runs."""
    if report is None:
        placeholder("The noise's growth appears here, live, once you press Run.")
        return

    def draw_latest() -> None:
        latest = backend.store().find_all(run.id for run in (report, plain_report) if run)
        latest_plain = latest.get(plain_report.id, plain_report) if plain_report else None
        plot(_training_figure(latest.get(report.id, report), latest_plain), "training")

    if report.active or (plain_report and plain_report.active):
        live(draw_latest)
    else:
        plot(_training_figure(report, plain_report), "training")
    st.caption(_learning_caption(report))


def _learning_caption(report: Report) -> str:
    if report.history and report.history[0].inverse_snr is None:
        return "On the hold-out split. This defence changes what is sent, so it has no 1/SNR and no frozen attacker."
    return "Good noise grows, while public accuracy holds and the frozen attacker's falls."


def _training_figure(report: Report, plain_report: Report | None) -> go.Figure:
    runs = [run for run in (report, plain_report) if run]
    version = [(run.id, run.created, len(run.history), run.history[-1:]) for run in runs]
    return card_figure(("training", version), lambda: charts.training(report, plain_report))


def attackers(report: Report | None) -> None:
    """Plot how often each built-in attacker gets the private label wrong."""
    st.subheader("Private-label misclassification", anchor=False, help=charts.ATTACKERS_HELP)
    if report is None or report.private.best is None:
        placeholder("Once the noise is learned, attackers try to guess the private label.")
    else:
        version = (report.id, report.private.by_attacker, report.private.best_attacker, report.private.clean)
        plot(card_figure(("attackers", version), lambda: charts.attackers(report)), "attackers")
        st.caption(charts.ATTACKERS_CAPTION)
        if is_unbalanced(report.private):
            st.caption("These rates can hide a leak of this label's rare classes. Judge it by balanced accuracy.")
        provisional_note(report)


def noise(report: Report | None) -> None:
    """Plot the histogram of a noise tensor, with a choice of tensor if the run has several."""
    names = [histogram.name.removesuffix(" noise") for histogram in report.noise.histograms] if report else []
    selected_name = None
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("The noise and its Laplace fit", anchor=False)
        if len(names) > 1:
            selected_name = st.segmented_control("Tensor", names, default=names[0], label_visibility="collapsed")

    if report and names:
        index = names.index(selected_name) if selected_name else 0
        key = ("histogram", report.id, report.created, index)
        plot(card_figure(key, lambda: charts.noise_histogram(report, index)), "histogram")
        if report.noise.members:
            st.caption(
                "One learned tensor. Only its fit and the order of its elements are kept; each query samples anew."
            )
        else:
            st.caption("One draw of the noise. Each query gets a new one.")
    else:
        placeholder("The learned noise's histogram appears here.")


def reconstructions(report: Report) -> None:
    """Show some test inputs above what an attacker recovers of them, without the defence and with it."""
    st.subheader("What an attacker recovers", anchor=False)
    if _sample_grid(report, ("input", "from_clean", "from_sent")):
        how_to_read = report.how_to_read or "If the last row still resembles the first, the input leaks."
        st.caption(f"Each column is one test input. {how_to_read}")


def what_is_sent(report: Report) -> None:
    """Show the same test inputs' activations, their noise, what the cloud receives, and any mask it returns."""
    st.subheader("What is sent", anchor=False)
    if _sample_grid(report, ("input", "clean", "noise", "sent", "truth", "clean_answer", "answer")):
        st.caption("Each column is one test input. Activations are blue below zero and red above.")


def _sample_grid(report: Report, stages: tuple[str, ...]) -> bool:
    """Draw these stages of the samples, or say why the run's file cannot be read. Returns whether it could."""

    def make_grid() -> str:
        return sample_stages(report, backend.artefacts(report, "sample"), stages)

    try:
        st.html(shared(("samples", report.id, report.revision, stages), make_grid))
    except ShredderError as error:
        st.warning(escape_markdown(error.for_page))
        return False
    return True


def details(report: Report) -> None:
    """List every figure of the run and the command that makes it, folded away."""
    expander = st.expander(f"Every figure of run {report.id}", on_change="rerun")
    with expander:
        st.html(markup.fact_table({"": report_facts(report)}))
        if report.budget:
            st.caption("The budget's tries, on held-out rows")
            st.html(markup.fact_table({"": budget_trial_facts(report)}))
        if expander.open:  # A code block makes the browser load a syntax highlighter, which holds up the charts.
            st.code(report.command, language="bash", wrap_lines=True)
        download_button("JSON", lambda: report.model_dump_json(indent=2), f"shredder-{report.id}.json")


def placeholder(text: str) -> None:
    """Fill a chart's place with a line of text, so that the page does not jump when the chart arrives."""
    with st.container(
        height=CARD_CHART_HEIGHT, border=False, horizontal_alignment="center", vertical_alignment="center"
    ):
        st.caption(text, text_alignment="center")


def card_figure(key: object, make: Callable[[], go.Figure]) -> go.Figure:
    """Return a figure at the height of Explore's cards. It is made once for each key, whoever asks."""
    return shared(key, lambda: make().update_layout(height=CARD_CHART_HEIGHT))
