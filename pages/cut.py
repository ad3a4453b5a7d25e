"""Where to cut: what each cut costs, what it leaks, and which fits the limits."""

import pandas as pd
import streamlit as st

from shredder_core.analysis.gathered_warnings import scan_warnings
from shredder_core.analysis.partition import Partition
from shredder_core.dashboard import backend, controls
from shredder_core.dashboard.cut_controls import change, scan_controls, sidebar
from shredder_core.dashboard.cut_runs import CutRuns
from shredder_core.dashboard.cut_url import parse
from shredder_core.dashboard.diagram import network_diagram
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.recorded import recorded_note
from shredder_core.dashboard.widgets import banner, catch_errors, folded_warnings, plot, run_banner, url_warnings
from shredder_core.errors import ShredderError, page_wording
from shredder_core.runs.tasks import timing_task
from shredder_core.spec.scenario import Scenario
from shredder_core.views import cut_charts, markup
from shredder_core.views.cut_table import cut_table, status_rows
from shredder_core.views.sample_grids import reconstructions_by_cut
from shredder_core.views.status import cell_css
from shredder_core.views.wording import escape_markdown


def main() -> None:
    store = backend.store()
    state, warnings = parse(controls.url_parameters())
    url_warnings(warnings)
    controls.remember_scenario(state.scenario)
    timing = timing_task(state.scenario)
    if store.queue.find(timing.id) is None:
        backend.submit_tasks([timing])
    runs = CutRuns.load(store, state)
    with st.sidebar:
        sidebar(state)

    with st.container():
        advice(runs)
        folded_warnings(scan_warnings(runs.shown.values()), "warnings of the scan")
        recorded_note(list(runs.shown.values()), "Press Scan to compute it afresh.")
    latency_panel(runs)
    with st.container(border=True):
        scan_controls(runs)
        if runs.costs:
            scan_results(runs)
    if runs.costs:
        figures_table(runs.costs, state.scenario)

    if runs.may_change:
        redraw_when(lambda: CutRuns.load(store, state).statuses, runs.statuses)


def advice(runs: CutRuns) -> None:
    """Say where to cut, or why that is not known yet."""
    job = runs.timing_job
    if runs.costs and runs.recommended_run:
        run_banner(runs.costs.advice, runs.recommended_run)
    elif runs.costs:
        banner(runs.costs.advice, quiet=True)  # It has no colour, since nothing is known of what leaks there.
    elif job is None or job.active:
        banner("Timing each layer. This waits until no other job is running, so that the times are true.", quiet=True)
    if job and not job.active and not runs.is_timed_here:
        st.error(escape_markdown(page_wording(f"The timing did not finish. {job.error or ''}")))
        st.button("Try again", on_click=catch_errors(discard_timing), args=[runs.state.scenario])


def discard_timing(scenario: Scenario) -> None:
    """Remove the timing's job, so that the page queues it again."""
    queue = backend.store().queue
    job_id = timing_task(scenario).id
    job = queue.find(job_id)
    if job and job.status == "finished" and not backend.is_host():
        raise ShredderError("Only the host may time the layers again, since that holds up all other jobs.")
    queue.remove(job_id)


def latency_panel(runs: CutRuns) -> None:
    """Draw the network and each cut's latency, with a button that opens the selected cut in Explore."""
    state = runs.state
    cut = runs.selected_cut
    network_diagram(state.scenario, cut, catch_errors(lambda name: change(state, cut=name)), precision=state.precision)
    if runs.costs:
        plot(cut_charts.latency(runs.costs, state.limits), "latency")
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = (
            "One input, end to end: lower is faster, and ★ is the recommended cut. The hatched bars are the baselines."
        )
        if runs.costs and not runs.is_timed_here:
            caption += " These times are recorded ones, until this machine's have been measured."
        st.caption(caption)
        label = escape_markdown(f"Open {cut.name} in Explore")
        if st.button(label, key="open in explore", icon=":material/open_in_new:", type="primary"):
            st.switch_page("pages/explore.py", query_params=runs.explore_state.parameters())


def scan_results(runs: CutRuns) -> None:
    """Plot what leaks at each scanned cut, and show the attacker's reconstructions."""
    measured = runs.measured_cuts
    if not measured:
        st.caption(
            "A scan learns a small defence at each cut, within the budget, and attacks it. Results appear one by one."
        )
        return
    st.html(markup.wide_table(status_rows(measured)))
    st.caption(
        "Leaks and points lost are from the test split. Your limits are held against the figures that decide. "
        "Device only is the accuracy of the best network found that costs the device no more than the cut does. Where "
        "the cloud adds no points to that, send nothing."
    )
    left, right = st.columns(2)
    with left:
        plot(cut_charts.leak_by_cut(measured, runs.state.method, runs.state.limits), "leak")
        st.caption("Lower is more private. The gap between the two lines is what the defence buys at the budget.")
    with right:
        plot(cut_charts.privacy_against_cost(measured, runs.state.method), "privacy")
        st.caption(
            "0% is the leakiest cut with no defence, and 100% the floor. Where it levels off, cutting deeper "
            "buys little."
        )
    if doubtful := ", ".join(runs.doubtful_cuts):
        note = f"At {doubtful} the budget was not met, or the data is too small to tell. Open the cut to see."
        st.caption(escape_markdown(note))

    reports = [runs.shown[cost.name] for cost in measured]
    try:
        samples = [backend.artefacts(report, "sample") for report in reports]
    except ShredderError as error:
        st.warning(escape_markdown(error.for_page))
        return
    if reconstructions := reconstructions_by_cut(reports, samples):
        st.html(reconstructions)
        st.caption("What an attacker recovers of the same inputs, from the shallowest cut to the deepest.")


def figures_table(costs: Partition, scenario: Scenario) -> None:
    with st.expander("Every figure"):
        columns, rows = cut_table(costs)
        table = pd.DataFrame(rows, columns=columns, dtype=object).style.map(cell_css)
        st.dataframe(table, hide_index=True, height="content")
        st.button(
            "Time the layers again",
            on_click=catch_errors(discard_timing),
            args=[scenario],
            disabled=not backend.is_host(),
        )


main()
