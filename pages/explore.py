"""Pick a network, a cut and a defence; watch the noise being learned, then attacked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from shredder_core.dashboard import attack_panels, audit_panels, backend, controls, run_panels
from shredder_core.dashboard.defence_panels import defence_panels
from shredder_core.dashboard.diagram import network_diagram
from shredder_core.dashboard.efforts import describe_efforts
from shredder_core.dashboard.explore_actions import fill_curve_button, open_clicked_run, read_url, sidebar, start_run
from shredder_core.dashboard.explore_controls import go_to
from shredder_core.dashboard.explore_runs import ExploreRuns
from shredder_core.dashboard.explore_url import ExploreState
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.widgets import banner, bind, catch_errors, plot, stop_button
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views import charts
from shredder_core.views.sample_grids import sample_inputs
from shredder_core.views.wording import escape_markdown, percent


def main() -> None:
    runs = read_url()
    report = runs.report
    scenario = runs.state.scenario
    controls.remember_scenario(scenario)
    with st.sidebar:
        sidebar(runs)

    # Streamlit knows an element by its position. Whatever grows as a run goes on has a container, so that all
    # beneath it is updated in place.
    with st.container():
        verdict(runs)
    with st.container():
        if runs.restorable:
            network(runs.state, report)
    with st.container():
        if report:
            run_panels.headline(report)
        else:
            st.html(sample_inputs(scenario))
    chart_panels(runs)
    if report and report.status == "finished":
        result_panels(runs, report)
    if scenario.credit and runs.restorable:
        st.caption(escape_markdown(f"Data: {scenario.credit}."))

    if runs.may_change:
        redraw_when(lambda: ExploreRuns.load(backend.store(), runs.state, runs.detached).milestones, runs.milestones)


def verdict(runs: ExploreRuns) -> None:
    """Show what the run found or how far it has come or, before there is a run, what to do."""
    report = runs.report
    if report is None:
        banner(instructions(runs.state.scenario), quiet=True)
        offer_other_efforts(runs.at_other_efforts)
    elif runs.detached and not runs.restorable:
        st.info(
            escape_markdown(
                f"This is run {report.id}: {report.scenario}, cut at {report.cut}, {report.method_info.title}. You "
                f"can read it, but the controls cannot make it again. {runs.detached.reason}"
            )
        )
        run_panels.status(report, retry=None)
        if report.status == "finished":
            st.caption(audit_panels.audit_note(report))
    else:
        run_panels.status(report, retry=partial(start_run, runs))
        if report.status == "finished":
            audit_panels.attack_harder(report, runs.audits)
        if runs.detached:
            st.caption(f"This is run {report.id}. {runs.detached.reason} Run makes another with the same settings.")
        elif bottleneck := runs.suggested_bottleneck:
            offer_bottleneck(report, bottleneck)


def offer_other_efforts(reports: Sequence[Report]) -> None:
    """Link to the stored runs that have the settings of the controls, but other efforts."""
    for report in reports:
        st.page_link(
            "pages/explore.py",
            label=f"Open the run that was made with these settings {describe_efforts(report.request)}",
            icon=":material/history:",
            query_params={"run": report.id},
        )


def instructions(scenario: Scenario) -> str:
    secret = f"the {scenario.private.name}" if scenario.private else "the input"
    return (
        f"{scenario.task_info.clean_score(percent(scenario.clean_accuracy))} Besides the public label "
        f"({scenario.public.name}), what the edge sends may give away {secret}. Click a layer to move the cut, then "
        "press Run."
    )


def offer_bottleneck(report: Report, bottleneck: ExploreState) -> None:
    """Say that the private label is exposed, beside a button that runs the bottleneck."""

    def start_bottleneck() -> None:
        backend.submit_runs([bottleneck.request])
        go_to(bottleneck)

    advice = (
        f"The {report.labels.private} is still exposed. Bottleneck sends only a small, noisy code, and bounds "
        "what it leaks."
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f":orange[:material/visibility:] {escape_markdown(advice)}", width="stretch")
        st.button(f"Try Bottleneck within {bottleneck.budget:g} points", on_click=catch_errors(start_bottleneck))


def network(state: ExploreState, report: Report | None) -> None:
    """Draw the diagram, with a note if the defence sends something other than the activation at the cut."""
    in_verdict = [warning.lower() for warning in report.warnings] if report else []
    for notice in state.scenario.notices:
        if notice.startswith("Warning") and notice.removeprefix("Warning: ").lower() not in in_verdict:
            st.warning(escape_markdown(notice))
    move_cut = catch_errors(lambda name: go_to(state.with_cut(name)))
    network_diagram(state.scenario, state.cut, move_cut, precision=state.precision)

    title = escape_markdown(state.method.title)
    sent_values = report.cost.sent_values if report else None
    if not state.method.uses_cut:
        st.caption(f"{title} sends the input itself. The cut only says what the undefended figures refer to.")
    elif sent_values not in (None, state.cut.size):
        noun = "value" if sent_values == 1 else "values"
        st.caption(f"{title} sends a code in the activation's place: {sent_values:,} {noun}.")


def chart_panels(runs: ExploreRuns) -> None:
    """Draw the charts, which fill in as the run goes on."""
    left, right = st.columns(2, border=True)
    with left:
        curve_panel(runs)
    with right:
        learning_panel(runs)
    with st.container(border=True):
        audit_panels.audit_panel(runs.report)
    private_label = runs.detached.report.labels.private if runs.detached else runs.state.scenario.private
    left, right = st.columns(2, border=True)
    with left:
        run_panels.attackers(runs.report, has_private_label=bool(private_label))
    with right:
        run_panels.noise(runs.report)


def curve_panel(runs: ExploreRuns) -> None:
    """Plot every finished run at this cut. A click on a point opens its run."""
    state = runs.state
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("MI loss against accuracy loss", anchor=False)
        if filling := runs.filling_curve:
            stop_button(filling, "Stop filling ({} left)")
        elif state.method.knob and not runs.detached:
            fill_curve_button(runs)

    if runs.detached and not runs.restorable:
        figure = charts.trade_off(runs.finished, runs.shown_id, [], runs.detached.report.method)
    else:
        papers = [paper for paper in state.scenario.published if paper.cut == state.cut.name]
        figure = charts.trade_off(runs.finished, runs.shown_id, papers, state.method.name)
    # A new key for each run clears the chart's selection, so that the same point can be clicked again.
    key = f"curve {runs.shown_id}"
    plot(figure, key, on_select=partial(open_clicked_run, key, state), selection_mode="points")
    if runs.report and runs.report.mutual_information.withheld:
        st.caption("Runs whose MI loss is withheld have no point here. The Compare page plots the attacked measures.")
    else:
        st.caption(
            "Each point is a run, and this one is ringed: click another to open it. Up and to the left is better."
            + charts.device_only_caption(runs.report)
        )


def learning_panel(runs: ExploreRuns) -> None:
    """Plot the training, with a switch that adds the same run without its privacy term."""

    def show_plain(is_on: bool) -> None:
        state = replace(runs.state, plain=is_on)
        if runs.report and state.plain_request:
            backend.submit_runs([state.plain_request])
        go_to(state)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Learning", anchor=False)
        if runs.state.method.plain and not runs.detached:
            st.toggle(
                "Plain cross-entropy too",
                help="Also trains with no privacy term, as in Figure 5 of the ASPLOS paper. The noise then shrinks.",
                **bind("plain", runs.state.plain, show_plain),
            )
    run_panels.learning(runs.report, runs.plain_report)


def result_panels(runs: ExploreRuns, report: Report) -> None:
    """Draw the panels that only a finished run has."""
    with st.container(border=True):
        run_panels.samples(report)
    defence_panels(report, runs.finished)
    attack_panels.plugin_attacks(report, can_start=runs.restorable)
    if runs.restorable:
        attack_panels.extra_attacks(report)
    run_panels.details(report)


main()
