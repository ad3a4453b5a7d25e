"""Follow one input through a run: undefended beside defended."""

from collections.abc import Sequence
from typing import NamedTuple

import streamlit as st

from shredder_core.analysis.plugin_attacks import strongest_score
from shredder_core.analysis.status import is_unbalanced
from shredder_core.dashboard import audit_panels, backend, controls, run_panels
from shredder_core.dashboard.gate import MAX_GUEST_UPLOAD_MB
from shredder_core.dashboard.polling import redraw_when, statuses
from shredder_core.dashboard.scenario_picker import scenario_picker
from shredder_core.dashboard.try_it_runs import TryItRuns, open_url, scenario_runs
from shredder_core.dashboard.widgets import banner, bind, catch_errors, run_banner, url_warnings
from shredder_core.data.images import SUFFIXES
from shredder_core.errors import ShredderError, counted
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import Scenario
from shredder_core.views import marked_text, query_trace
from shredder_core.views.wording import escape_markdown, percent

SAMPLE_INPUT = "A sample"
OWN_INPUT = "Your own"
MAX_TEXT_LENGTH = 20_000


class Query(NamedTuple):
    """An input to send through a run."""

    content: int | bytes | str
    """A sample's number, a picture file's bytes or a text."""
    true_classes: Sequence[str] = ()
    """A sample's public class, then its private one. They are not known for the user's own input."""


def main() -> None:
    runs, warnings = open_url(backend.store(), controls.url_parameters())
    url_warnings(warnings)
    controls.remember_scenario(runs.scenario)
    with st.sidebar:
        scenario_picker(runs.scenario, lambda scenario: st.query_params.from_dict({"scenario": scenario.name}))

    report = runs.selected
    if report is None:
        st.title("Try it", anchor=False)
        offer_first_run(runs)
        return
    if not warnings:
        select_run(report.id)  # Otherwise a run that finishes later would take this one's place.
    with st.sidebar:
        run_picker(runs, report)
        query = query_picker(runs.scenario)
        st.caption("What you enter or upload is held in memory while this page is open, and never stored.")

    if query is None:
        st.title("Try it", anchor=False)
        banner("Give an input on the left, and follow it from the device to the attacker.", quiet=True)
    else:
        trace_panel(report, query)


def offer_first_run(runs: TryItRuns) -> None:
    """Offer the scenario's default run, and watch for any run of the scenario to finish."""
    store = backend.store()
    request = make_request(runs.scenario)
    banner("To follow an input, this network needs a finished run: a defence and its attackers.", quiet=True)
    if report := next((run for run in runs.unfinished if run.id == request.id), None):
        run_panels.status(report, retry=lambda: backend.submit_runs([request]))
    else:
        st.button("Make the default run", type="primary", on_click=catch_errors(backend.submit_runs), args=[[request]])
    if any(run.active for run in runs.unfinished):
        redraw_when(lambda: statuses(scenario_runs(store, runs.scenario)), statuses(runs.unfinished))


def select_run(run_id: str) -> None:
    st.query_params.from_dict({"run": run_id})


def run_picker(runs: TryItRuns, selected: Report) -> None:
    labels = runs.labels
    st.selectbox(
        "Run",
        list(labels),
        format_func=lambda run_id: labels[run_id],
        help="Any finished run of this network.",
        **bind("tried", selected.id, select_run),
    )


def query_picker(scenario: Scenario) -> Query | None:
    """Let the user pick a sample or give an input of their own. Returns None until there is an input."""
    source = st.segmented_control(
        "Input", [SAMPLE_INPUT, OWN_INPUT], default=SAMPLE_INPUT, required=True, width="stretch"
    )
    if source == SAMPLE_INPUT:
        captions = [scenario.caption(sample) for sample in scenario.samples]
        number = st.selectbox(
            "Sample",
            range(len(captions)),
            format_func=lambda number: f"Sample {number}: {', '.join(reversed(captions[number]))}",
            key=f"sample {scenario.name}",
        )
        return Query(number, captions[number])

    if scenario.kind == "picture":
        label = query_trace.upload_label(scenario)
        upload = st.file_uploader(label, list(SUFFIXES), max_upload_size=MAX_GUEST_UPLOAD_MB)
        return Query(upload.getvalue()) if upload else None

    label = "A text" if scenario.kind == "text" else f"{counted(scenario.input_shape[0], 'number')}, with commas"
    text = st.text_area(label, max_chars=MAX_TEXT_LENGTH, height=160).strip()
    return Query(text) if text else None


def trace_panel(report: Report, query: Query) -> None:
    """Send the input through the run, and show each stage with and without the defence."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Try it", anchor=False)
        # Any click draws the page again, which sends the input again.
        st.button("Send again", type="primary", icon=":material/refresh:", help="The same input, with new noise.")
    try:
        with st.spinner("Loading the run's attackers"):
            (trace,) = backend.trace_queries(report, [query.content])
    except ShredderError as error:
        st.error(escape_markdown(str(error)))
    else:
        st.html(query_trace.trace_table(trace, report, query.true_classes, report.method_info.title))
        is_text = report.labels.kind == "text"
        how_to_read = marked_text.HOW_TO_READ if is_text else "SSIM is 1 for a perfect copy."
        st.caption(
            f"Activations are blue below zero and red above. {how_to_read} Each row faces the best built-in "
            "attacker that was trained against it."
        )
        run_banner(f"One input proves little. {overall_figures(report)}", report)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(audit_panels.audit_note(report))
        link_to_explore(report)


def link_to_explore(report: Report) -> None:
    label = "Open this run in Explore, to attack it harder" if report.effort is None else "Open this run in Explore"
    st.page_link("pages/explore.py", label=label, icon=":material/tune:", query_params={"run": report.id})


def overall_figures(report: Report) -> str:
    """Say how the cloud and the strongest attacker, built in or a plug-in, did on the whole test split."""
    attacker = strongest_score(report, "accuracy")
    summary = f"Over the whole test split, the cloud is right {percent(report.accuracy.defended)} of the time"
    private = report.private
    if is_unbalanced(private):
        balanced = f"{percent(private.balanced)} ({percent(private.balanced_floor)} from the answer alone)"
        summary += f", and the best built-in attacker's balanced accuracy is {balanced}"
    elif attacker is not None:
        summary += f" and the best attacker {percent(attacker)} ({percent(private.floor)} from the answer alone)"
    return f"{summary}."


main()
