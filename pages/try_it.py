"""Follow one input: redrawn from every cut by recorded decoders, and through a run with and without its defence."""

import streamlit as st

from shredder_core.analysis.plugin_attacks import strongest_score
from shredder_core.analysis.status import is_unbalanced
from shredder_core.dashboard import audit_panels, backend, background, run_panels, try_it_inputs, visit
from shredder_core.dashboard.polling import redraw_when, statuses
from shredder_core.dashboard.recorded import recorded_note
from shredder_core.dashboard.redrawing_panel import redrawing_panel
from shredder_core.dashboard.scenario_picker import scenario_picker
from shredder_core.dashboard.try_it_inputs import SAMPLE_INPUT, Query
from shredder_core.dashboard.try_it_runs import TryItRuns, open_url, unfinished_runs
from shredder_core.dashboard.widgets import banner, bind, catch_errors, run_banner, show_error, url_warnings
from shredder_core.errors import ShredderError
from shredder_core.runs import gallery
from shredder_core.scenarios.recorded_decoders import decoders_of
from shredder_core.scenarios.registry import built_in_scenarios
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, first_method, make_request
from shredder_core.spec.scenario import Scenario
from shredder_core.views import query_trace, redrawing, sample_grids
from shredder_core.views.wording import percent

TRACING = "tracing"
PICKER_WIDTH = 300


def main() -> None:
    runs, warnings = open_url(backend.store(), visit.url_parameters())
    scenario, report = runs.scenario, runs.selected
    decoders = decoders_of(scenario)
    url_warnings(warnings)
    visit.remember_scenario(scenario)
    if report and not warnings:
        select_run(report.id)  # Otherwise a run that finishes later would take this one's place.

    st.html(redrawing.STYLE_SHEET)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Try it", anchor=False)
        if decoders is None:
            link_to_redrawing()
    query = pickers(runs, takes_input=bool(report or decoders))
    if decoders:
        redrawing_panel(scenario, decoders, query)
        st.subheader("The same input under a defence", anchor=False)
    if report is None:
        offer_first_run(runs)
    elif query is None:
        banner("Give an input above, and follow it from the device to the attacker.", quiet=True)
    else:
        trace_panel(report, query)


def pickers(runs: TryItRuns, *, takes_input: bool) -> Query | None:
    """Draw the controls, and return the input if there is one. A phone would hide them in a sidebar."""
    scenario = runs.scenario
    with st.container(horizontal=True):
        with st.container(width=PICKER_WIDTH):
            scenario_picker(scenario, lambda chosen: visit.write({"scenario": chosen.name}))
        if runs.selected:
            run_picker(runs, runs.selected)
        if not takes_input:
            return None
        source = try_it_inputs.source_picker(scenario)
        if source == SAMPLE_INPUT:
            with st.container(width=PICKER_WIDTH - 60):
                return try_it_inputs.sample_picker(scenario)
    return try_it_inputs.own_input(scenario, source)


def link_to_redrawing() -> None:
    """Point to the first scenario that can redraw a visitor's photo."""
    if scenario := next(filter(decoders_of, built_in_scenarios().values()), None):
        st.page_link(
            "pages/try_it.py",
            label="See your own photo redrawn from every cut",
            icon=":material/photo_camera:",
            query_params={"scenario": scenario.name},
        )


def first_request(scenario: Scenario) -> Request:
    return make_request(scenario, method=first_method(scenario))


def offer_first_run(runs: TryItRuns) -> None:
    """Offer the scenario's default run, and watch for any run of the scenario to finish."""
    store = backend.store()
    request = first_request(runs.scenario)
    banner("To follow an input through a defence and its attackers, this network needs a finished run.", quiet=True)
    if report := next((run for run in runs.unfinished if run.id == request.id), None):
        run_panels.status(report, retry=lambda: backend.submit_runs([request]))
    else:
        st.button("Make the default run", type="primary", on_click=catch_errors(backend.submit_runs), args=[[request]])
    if any(run.active for run in runs.unfinished):
        redraw_when(lambda: statuses(unfinished_runs(store, runs.scenario)), statuses(runs.unfinished))
    show_samples(runs.scenario)


def show_samples(scenario: Scenario) -> None:
    """Show what the gallery's default run made of the samples, or else the samples alone."""
    recording = gallery.recording_of(scenario)
    if recorded := recording and recording.find(first_request(scenario)):
        st.html(sample_grids.sample_stages(recorded, backend.artefacts(recorded, "sample")))
        recorded_note([recorded], "Only its samples were kept, so make the run to send an input of your own.")
    elif decoders_of(scenario) is None:
        st.html(sample_grids.sample_inputs(scenario))


def select_run(run_id: str) -> None:
    visit.write({"run": run_id})


def run_picker(runs: TryItRuns, selected: Report) -> None:
    labels = runs.labels
    st.selectbox(
        "Run",
        list(labels),
        format_func=lambda run_id: labels[run_id],
        help="The newest finished runs of this network.",
        width=PICKER_WIDTH + 50,
        **bind("tried", selected.id, select_run, options=labels),
    )


def trace_panel(report: Report, query: Query) -> None:
    """Send the input through the run, and show each stage with and without the defence."""
    again = st.button(
        "Send again",
        type="primary",
        icon=":material/refresh:",
        help="The same input, with new noise.",
        on_click=background.forget,
        args=[TRACING],
    )
    try:
        trace = trace_of(report, query, afresh=again)
    except ShredderError as error:
        show_error(error)
        trace = None
    if trace:
        st.html(query_trace.trace_table(trace, report, query.true_classes, report.method_info.title))
        how_to_read = report.how_to_read or "SSIM is 1 for a perfect copy."
        st.caption(
            f"Activations are blue below zero and red above. {how_to_read} With the defence and without it, the "
            "attacker is the best built-in one that was trained for that case."
        )
        run_banner(f"One input proves little. {overall_figures(report)}", report)
    recorded_note([report], "Your own inputs, and **Send again**, go through its defence and attackers afresh.")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(audit_panels.audit_note(report))
        link_to_explore(report)


def trace_of(report: Report, query: Query, *, afresh: bool) -> QueryTrace | None:
    """Return the input's trace. A picture file may take a while, and gives None until it is ready."""
    content = query.content
    if isinstance(content, int) and gallery.is_recorded(report.id) and not afresh:
        return gallery.source_of(report).traces(report)[content]
    if query.upload_id:
        key = (report.id, report.revision, query.upload_id)
        return background.result_or_progress(
            TRACING, key, "Sending your picture", lambda progress: backend.trace_queries(report, [content])[0]
        )
    with st.spinner("Loading the run's attackers"):
        return backend.trace_queries(report, [content])[0]


def link_to_explore(report: Report) -> None:
    label = "Open this run in Explore, to attack it harder" if report.effort is None else "Open this run in Explore"
    st.page_link("pages/explore.py", label=label, icon=":material/tune:", query_params={"run": report.id})


def overall_figures(report: Report) -> str:
    """Say how the cloud and the strongest attacker, built in or a plug-in, did on the whole test split."""
    attacker = strongest_score(report, "accuracy")
    summary = f"Over the whole test split, the cloud {report.task_info.score(percent(report.accuracy.defended))}"
    private = report.private
    if is_unbalanced(private):
        balanced = f"{percent(private.balanced)} ({percent(private.balanced_floor)} from the answer alone)"
        summary += f", and the best built-in attacker's balanced accuracy is {balanced}"
    elif attacker is not None:
        summary += (
            f", and the best attacker is right on {percent(attacker)} ({percent(private.floor)} from the answer alone)"
        )
    return f"{summary}."


main()
