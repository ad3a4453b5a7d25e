"""Explore's panel for a defence that learned from the network's answers alone: against its twin, and by queries."""

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, job_progress
from shredder_core.dashboard.black_box_runs import BlackBoxRuns
from shredder_core.dashboard.widgets import catch_errors, plot, stop_button
from shredder_core.errors import ShredderError, counted, page_wording
from shredder_core.runs.planning import seconds_left
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views import black_box
from shredder_core.views.sample_grids import defence_maps_grid
from shredder_core.views.wording import escape_markdown


def black_box_panel(report: Report, scenario: Scenario) -> None:
    """Show the two masks side by side, and accuracy against queries, with a button for the runs that those need."""
    runs = BlackBoxRuns.load(backend.store(), report, scenario)
    st.subheader("With and without the model", anchor=False)
    left, right = st.columns([2, 3])
    with left:
        _masks(runs)
        st.caption(escape_markdown(black_box.describe(report, runs.white_box)))
    with right:
        plot(black_box.accuracy_by_queries(runs.by_queries, runs.white_box, scenario), "accuracy by queries")
        st.caption("Each point is a run at this suppression, judged by the real network on the test split.")
    _missing_runs(runs, scenario)


def _masks(runs: BlackBoxRuns) -> None:
    by_title = {"From answers alone": runs.report, "With the weights": runs.white_box}
    try:
        maps = {title: backend.artefacts(run, "map") for title, run in by_title.items() if run}
    except ShredderError as error:
        st.warning(escape_markdown(error.for_page))
        return
    if masks := {title: pictures["kept"] for title, pictures in maps.items() if "kept" in pictures}:
        st.html(defence_maps_grid(masks))


def _missing_runs(runs: BlackBoxRuns, scenario: Scenario) -> None:
    """Follow the companions that are under way, or offer to start those that are missing."""
    for run in runs.companions:
        if run.status == "failed":
            st.warning(escape_markdown(f"Run {run.id} failed. {page_wording(run.error or '')}"))
    if active := [run for run in runs.companions if run.active]:
        with st.container(horizontal=True, vertical_alignment="center"):
            job_progress.group_progress(active, scenario, lambda run: run.method_info.title)
            stop_button(active, "Stop comparing ({} left)")
    elif missing := len(runs.requests) - len(runs.finished):
        duration = describe_duration(seconds_left(backend.store(), scenario, runs.requests))
        st.button(
            f"Compare with the white box, and vary the queries ({counted(missing, 'run')}, {duration})",
            key="compare with the white box",
            on_click=catch_errors(backend.submit_runs),
            args=[runs.requests],
        )
