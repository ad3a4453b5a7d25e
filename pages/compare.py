"""Defences side by side, under the same attacks."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from shredder_core.analysis import comparison
from shredder_core.analysis.gathered_warnings import comparison_warnings
from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, job_progress
from shredder_core.dashboard.compare_controls import change, compare_button, comparison_controls
from shredder_core.dashboard.compare_runs import CompareRuns
from shredder_core.dashboard.compare_url import parse
from shredder_core.dashboard.polling import redraw_when, statuses
from shredder_core.dashboard.recorded import recorded_note
from shredder_core.dashboard.widgets import (
    bind,
    catch_errors,
    download_button,
    folded_warnings,
    plot,
    url_warnings,
)
from shredder_core.errors import counted, page_wording
from shredder_core.runs import gallery
from shredder_core.runs.planning import audit_again_seconds
from shredder_core.runs.side_tasks import tsne_layout
from shredder_core.spec.measures import INPUT_MEASURES
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views import compare_charts, markup
from shredder_core.views.comparison_table import comparison_csv, comparison_latex, comparison_rows, split_rows
from shredder_core.views.sample_grids import reconstructions_by_defence
from shredder_core.views.status import badge, badge_row, status_banner
from shredder_core.views.wording import escape_markdown

MEASURE_LABELS = {"attacker": "Best attacker", "mi": "MI loss"} | {
    name: each.title for name, each in INPUT_MEASURES.items()
}


def main() -> None:
    store = backend.store()
    state, warnings = parse(controls.url_parameters())
    url_warnings(warnings)
    controls.remember_scenario(state.scenario)
    runs = CompareRuns.load(store, state)
    with st.sidebar:
        comparison_controls(state)
        compare_button(runs)
        controls.plugin_problems()

    shown = runs.or_recorded()
    examples = shown.one_run_per_defence
    finding(shown)
    with st.container():  # The panels beneath keep their place when the progress bar goes.
        folded_warnings(comparison_warnings(shown.at_budget), "warnings of the comparison")
        recorded_note(shown.at_budget, "Press Compare to compute it afresh.")
        progress_and_failures(runs)
        offer_equal_audits(runs)
    with st.container(border=True):
        frontier_panel(shown)
    if examples:
        with st.container(border=True):
            table_panel(shown)
        reconstructions_panel(examples)
        with st.container(border=True):
            tsne_panel(state.scenario, examples)

    if runs.may_change:
        ids = {request.id for request in state.requests}
        redraw_when(lambda: statuses(store.find_all(ids).values()), statuses(runs.requested))
    if audit_ids := {job.id for job in runs.active_audits}:
        redraw_when(lambda: audit_ids & {job.id for job in store.queue.active()}, audit_ids)


def finding(runs: CompareRuns) -> None:
    """Say which defence leaks least, in the colour of the best status that any achieves within the budget."""
    badges = [badge(status, title) for title, status in runs.worst_by_defence]
    st.html(status_banner(runs.summary(), runs.best_status, badge_row(badges, "The worst leak under each defence:")))


def offer_equal_audits(runs: CompareRuns) -> None:
    """If some of the table's runs were attacked harder than others, offer to attack the others as hard."""
    behind = runs.less_attacked
    effort = runs.hardest_effort
    if not behind or runs.active_audits:
        return

    def start() -> None:
        for run in behind:
            backend.submit_audit(run, effort)

    duration = describe_duration(sum(audit_again_seconds(run, effort) for run in behind))
    st.button(f"Attack the others at {effort} effort ({duration})", type="primary", on_click=catch_errors(start))


def progress_and_failures(runs: CompareRuns) -> None:
    """Show the progress of the job that will end first, and a warning for whatever did not finish."""
    if runs.active:
        job_progress.group_progress(runs.active, runs.state.scenario, describe)
    elif runs.active_audits:
        audit = min(runs.active_audits, key=lambda job: job.position or 0)
        job_progress.progress(audit.id, f"Attacking {audit.arguments['run']} harder: ", with_figures=True)
    elif attack_jobs := runs.active_attack_jobs(backend.store()):
        current_job = min(attack_jobs, key=lambda job: job.position or 0)
        job_progress.progress(current_job.id, "Plug-in attack: ")
    for attack in runs.failed_attacks:
        st.warning(
            escape_markdown(
                f"The attack {attack.title} did not finish on every run. {page_wording(attack.error or '')}"
            )
        )
    for run in runs.failed:
        st.warning(escape_markdown(f"{describe(run)} did not finish. {page_wording(run.error or '')}"))


def describe(run: Report) -> str:
    return f"{run.method_info.title} ({run.setting})" if run.setting else run.method_info.title


def frontier_panel(runs: CompareRuns) -> None:
    """Plot each defence's accuracy against a leak. A click on a point opens its run in Explore."""
    state = runs.state
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"{state.scenario.task_info.title} against leak", anchor=False)
        st.segmented_control(
            "Against",
            comparison.measures_for(state.scenario),
            format_func=lambda name: MEASURE_LABELS[name],
            label_visibility="collapsed",
            required=True,
            **bind("against", state.against, lambda name: change(state, against=name)),
        )
    figure = compare_charts.frontiers(runs.swept, runs.at_budget, comparison.MEASURES[state.against])
    event = plot(figure, "frontiers", on_select="rerun", selection_mode="points")
    for point in event["selection"]["points"]:
        if point.get("customdata"):  # The device-only line has no run.
            st.switch_page("pages/explore.py", query_params={"run": point["customdata"][0]})
    st.caption(
        "Best is high up, next to the upright dashed line. Open markers are what the budget chose, and bars are one "
        "standard deviation over seeds. Below its device-only line, a defence is less accurate than sending nothing. "
        "Click a point to open its run."
    )


def table_panel(runs: CompareRuns) -> None:
    """Show a row for each defence at the budget, and offer the table as CSV and LaTeX."""
    leaks, costs = split_rows(comparison_rows(runs.at_budget))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"At a budget of {counted(runs.state.budget, 'point')}", anchor=False)
        download_button("CSV", lambda: comparison_csv(runs.at_budget), "shredder-comparison.csv")
        download_button("LaTeX", lambda: comparison_latex(runs.at_budget), "shredder-comparison.tex")
    st.html(markup.wide_table(leaks))
    st.caption("Each knob was chosen on held-out rows. The figures are from the test split.")
    st.html(markup.wide_table(costs))
    st.caption(
        "Seconds include the budget's search. Device-only loss is the points lost by the best network found for the "
        "device alone, at no greater cost."
    )


def reconstructions_panel(examples: Sequence[Report]) -> None:
    """Show the same inputs as they are reconstructed under each defence, if the scenario's can be."""
    samples = [backend.artefacts(run, "sample") for run in examples]
    if reconstructions := reconstructions_by_defence(examples, samples):
        with st.container(border=True):
            st.subheader("What the attacker recovers", anchor=False)
            st.html(reconstructions)
            st.caption("The same test inputs under each defence, at the budget.")


def tsne_panel(scenario: Scenario, examples: Sequence[Report]) -> None:
    """Plot what one defence sends, coloured by the public label and by the private one."""
    by_method = {run.method: run for run in examples}
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("t-SNE of what is sent", anchor=False)
        method_name = st.selectbox(
            "Defence",
            list(by_method),
            format_func=lambda name: by_method[name].method_info.title,
            label_visibility="collapsed",
            width=260,
            key="t-SNE defence",
            persist_state="session",
        )
    run = by_method[method_name]
    # The gallery's points are laid out already.
    layout = backend.artefacts(run, "layout") if gallery.is_recorded(run.id) else cached_layout(run.id, run.revision)
    labels = {"public": scenario.public}
    if scenario.private:
        labels["private"] = scenario.private
    for column, (kind, label) in zip(st.columns(len(labels)), labels.items(), strict=True):
        with column:
            st.markdown(escape_markdown(f"Coloured by the {kind} label ({label.name})"))
            if layout:
                plot(compare_charts.tsne_scatter(layout["points"], layout[kind], label.classes), f"layout {kind}")
    st.caption(
        "A good defence keeps the public colours apart and mixes the private ones. Mixed colours prove nothing, "
        "though: trust the attackers. A one-dimensional code is plotted without t-SNE."
    )


@st.cache_data(max_entries=64, show_spinner="Laying out the points")
def cached_layout(run_id: str, revision: str) -> dict[str, np.ndarray]:
    """Return a run's "points" in the plane with their "public" and "private" labels, or nothing if it kept none.

    `revision` is part of the cache's key, so that a run which has changed is laid out again.
    """
    arrays = backend.store().artefacts(run_id, "layout")
    if not arrays:
        return {}
    return arrays | {"points": backend.side_worker.call(tsne_layout, arrays["points"])}


main()
