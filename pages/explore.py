"""Pick a network, a cut and a defence; watch the noise being learned, then attacked."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from shredder_core.dashboard import attack_panels, audit_panels, backend, controls, run_panels
from shredder_core.dashboard.black_box_panel import black_box_panel
from shredder_core.dashboard.defence_panels import defence_panels
from shredder_core.dashboard.diagram import network_diagram
from shredder_core.dashboard.efforts import describe_efforts
from shredder_core.dashboard.explore_actions import (
    fill_curve_button,
    open_clicked_run,
    read_url,
    show_plain,
    sidebar,
    start_run,
)
from shredder_core.dashboard.explore_controls import go_to, move_cut
from shredder_core.dashboard.explore_runs import ExploreRuns
from shredder_core.dashboard.explore_url import ExploreState
from shredder_core.dashboard.mask_panel import mask_panel
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.recorded import recorded_note
from shredder_core.dashboard.widgets import banner, bind, catch_errors, plot, stop_button
from shredder_core.errors import counted, page_wording
from shredder_core.runs import gallery
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views import charts, trade_off_chart
from shredder_core.views.sample_grids import sample_inputs
from shredder_core.views.status import verdict_banner
from shredder_core.views.wording import escape_markdown, percent

CHARTS_PER_ROW = 3


def main() -> None:
    runs = read_url()
    report = runs.shown
    scenario = runs.state.scenario
    controls.remember_scenario(scenario)
    with st.sidebar:
        sidebar(runs)

    # Streamlit knows an element by its position. Whatever grows as a run goes on has a container, so that all
    # beneath it is updated in place. The style sheet finds the outermost by its key.
    with st.container(key="explore"):
        left, right = st.columns([2, 3])
        with left:
            verdict(runs)
        with right:
            if runs.restorable:
                network(runs.state, report)
        with st.container():
            cautions(runs)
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
    report = runs.shown
    if runs.report and runs.report.status != "finished":
        retry = partial(start_run, runs) if runs.restorable else None
        run_panels.unfinished(runs.report, retry, runs.active_runs)
    if report is None:
        banner(instructions(runs.state.scenario), quiet=True)
        offer_recorded(runs.recorded_at_cut)
    elif report.status == "finished":
        st.html(verdict_banner(report))
    if runs.report is None:
        offer_other_efforts(runs.at_other_efforts)


def cautions(runs: ExploreRuns) -> None:
    """Say where the run on show came from and why to doubt it, and offer the next step."""
    report = runs.shown
    in_verdict = [warning.lower() for warning in report.warnings] if report else []
    for notice in runs.state.scenario.notices if runs.restorable else ():
        if notice.startswith("Warning") and notice.removeprefix("Warning: ").lower() not in in_verdict:
            st.warning(escape_markdown(page_wording(notice)))
    if report is None:
        return
    if runs.detached and not runs.restorable:
        st.info(
            escape_markdown(
                f"This is run {report.id}: {report.scenario}, cut at {report.cut}, {report.method_info.title}. You "
                f"can read it, but the controls cannot make it again. {runs.detached.reason}"
            )
        )
    elif runs.detached:
        st.caption(f"This is run {report.id}. {runs.detached.reason} Run makes another with the same settings.")
    if report.status == "finished":
        run_panels.warnings(report)
        next_steps(runs, report)


def next_steps(runs: ExploreRuns, report: Report) -> None:
    """Say how hard a finished run was attacked, beside the buttons that attack it harder and try the bottleneck."""
    with st.container(horizontal=True, vertical_alignment="center"):
        if runs.recorded:
            recorded_note([report], "Run computes it afresh.")
        elif runs.restorable:
            audit_panels.attack_harder(report, runs.audits)
        else:
            st.caption(audit_panels.audit_note(report))
        if bottleneck := runs.suggested_bottleneck:
            offer_bottleneck(report, bottleneck)
    if runs.restorable and not runs.recorded:
        audit_panels.harder_audits(report, runs.audits)


def offer_recorded(reports: Sequence[Report]) -> None:
    """Link to the gallery's runs at this cut."""
    for report in reports:
        st.page_link(
            "pages/explore.py",
            label=escape_markdown(f"Open the recorded run of {report.method_info.title}"),
            icon=":material/history:",
            query_params={"run": report.id},
        )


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
    """Draw a button that runs the bottleneck. From a recorded run, it leads to the recorded bottleneck if it can."""
    recording = gallery.source_of(report) if gallery.is_recorded(report.id) else None

    def start_bottleneck() -> None:
        if not (recording and recording.find(bottleneck.request)):
            backend.submit_runs([bottleneck.request])
        go_to(bottleneck)

    advice = (
        f"The {report.labels.private} is still exposed. Bottleneck sends only a small, noisy code, and bounds "
        "what it leaks."
    )
    st.button(
        f"Try Bottleneck within {counted(bottleneck.budget or 0, 'point')}",
        icon=":material/visibility_off:",
        help=escape_markdown(advice),
        on_click=catch_errors(start_bottleneck),
    )


def network(state: ExploreState, report: Report | None) -> None:
    """Draw the diagram, with a note if the defence sends the input."""
    on_click = catch_errors(partial(move_cut, state))
    sent_values = report.cost.sent_values if report else None
    network_diagram(
        state.scenario, state.cut, on_click, precision=state.precision, sent_values=sent_values, narrow=True
    )
    if not (state.method.uses_cut or state.cut.is_input):
        title = escape_markdown(state.method.title)
        st.caption(f"{title} sends the input itself. The cut only says what the undefended figures refer to.")


def chart_panels(runs: ExploreRuns) -> None:
    """Draw the charts, which fill in as the run goes on. A chart that the run cannot have is left out."""
    report = runs.shown
    is_finished = report is not None and report.status == "finished"
    panels = [partial(curve_panel, runs)]
    if report is None or charts.has_learning(report):
        panels.append(partial(learning_panel, runs))
    private_label = runs.detached.report.labels.private if runs.detached else runs.state.scenario.private
    if private_label:
        panels.append(partial(run_panels.attackers, report))
    if report is None or not is_finished or report.noise.histograms:
        panels.append(partial(run_panels.noise, report))

    first_row, others = panels[:CHARTS_PER_ROW], panels[CHARTS_PER_ROW:]
    with st.container(key="cards"):
        for column, panel in zip(st.columns(len(first_row), border=True), first_row, strict=True):
            with column:
                panel()
    with st.container():
        if report and is_finished and report.masks:
            with st.container(border=True, key="masks"):
                mask_panel(report)
        if report and is_finished and report.reconstruction.main:
            with st.container(border=True, key="reconstructions"):
                run_panels.reconstructions(report)
    with st.container(border=True):
        audit_panels.audit_panel(report)
    with st.container():
        for panel in others:
            with st.container(border=True):
                panel()


def curve_panel(runs: ExploreRuns) -> None:
    """Plot every finished run at this cut. A click on a point opens its run."""
    state = runs.state
    report = runs.shown
    points = runs.curve
    privacy = trade_off_chart.privacy_axis(points)
    st.subheader(privacy.title(state.scenario.task_info), anchor=False)
    if runs.detached and not runs.restorable:
        papers, method = [], runs.detached.report.method
    else:
        papers, method = [paper for paper in state.scenario.published if paper.cut == state.cut.name], state.method.name
    ringed = report.id if report and report.status == "finished" else None
    recorded = {run.id for run in points if gallery.is_recorded(run.id)}
    make_figure = partial(
        trade_off_chart.trade_off, points, ringed, papers, method, privacy=privacy, hollow=recorded, compact=True
    )
    version = ([(run.id, run.revision) for run in points], ringed, papers, method)
    figure = run_panels.card_figure(("curve", version), make_figure)
    # A new key for each run clears the chart's selection, so that the same point can be clicked again.
    key = f"curve {runs.shown_id}"
    plot(figure, key, on_select=partial(open_clicked_run, key, state), selection_mode="points")
    with st.container(horizontal=True, vertical_alignment="center"):
        if privacy is trade_off_chart.LEAK_REMOVED:
            st.caption("MI loss is withheld here.", help=trade_off_chart.LEAK_REMOVED_HELP)
        else:
            st.caption("Up and left is better.", help=trade_off_chart.TRADE_OFF_HELP)
        if filling := runs.filling_curve:
            stop_button(filling, "Stop filling ({} left)")
        elif state.method.knob and not runs.detached:
            fill_curve_button(runs)


def learning_panel(runs: ExploreRuns) -> None:
    """Plot the training, with a switch that adds the same run without its privacy term."""
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.subheader("Learning", anchor=False)
        if runs.state.method.plain and not runs.detached:
            st.toggle(
                "Plain cross-entropy too",
                help="Also trains with no privacy term, as in Figure 5 of the ASPLOS paper. The noise then shrinks.",
                **bind("plain", runs.state.plain, partial(show_plain, runs)),
            )
    run_panels.learning(runs.shown, runs.shown_plain)


def result_panels(runs: ExploreRuns, report: Report) -> None:
    """Draw the panels that only a finished run has."""
    with st.container(border=True):
        run_panels.what_is_sent(report)
    defence_panels(report, runs.curve)
    if runs.state.method.white_box and not runs.detached:
        with st.container(border=True):
            black_box_panel(report, runs.state.scenario)
    if runs.recorded:
        st.caption("A recorded run keeps only what is shown here. Press Run to attack it further, or to export it.")
    else:
        attack_panels.plugin_attacks(report, can_start=runs.restorable)
        if runs.restorable:
            attack_panels.extra_attacks(report)
    run_panels.details(report)


main()
