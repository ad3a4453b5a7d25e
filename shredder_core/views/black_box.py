"""A defence that learned from the network's answers alone, beside its twin that saw the weights."""

from collections.abc import Sequence

import plotly.graph_objects as go

from shredder_core.errors import counted
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views.plotting import ReferenceLine, axis, make_figure
from shredder_core.views.wording import as_percentage, percent

_HEIGHT = 280


def describe(report: Report, white_box: Report | None) -> str:
    """Say how many queries a run asked, and how accurate the real network is with its mask and with the twin's."""
    queries = counted(report.cost.queries or 0, "query", "queries")
    text = f"After {queries}, the real network scores {percent(report.accuracy.defended)} with this mask"
    if white_box:
        text += f", against {percent(white_box.accuracy.defended)} with one that was learned from its weights"
    text += f". Undefended, it scores {percent(report.accuracy.clean)}."
    if report.budget:
        tries = counted(len(report.budget.trials), "try", "tries")
        text += f" The budget's own queries are not counted: {tries} on {counted(report.budget.rows or 0, 'row')}."
    return text


def accuracy_by_queries(runs: Sequence[Report], white_box: Report | None, scenario: Scenario) -> go.Figure:
    """Plot the accuracy of runs that differ in their queries, with the balanced accuracy if the task has classes."""
    info = runs[0].method_info
    queries = [run.cost.queries for run in runs]
    accuracies = go.Scatter(
        name=scenario.task_info.title,
        x=queries,
        y=[as_percentage(run.accuracy.defended) for run in runs],
        error_y={"array": [as_percentage(run.accuracy.ci95) for run in runs], "thickness": 1},
        mode="lines+markers",
        line={"color": info.colour},
        marker={"symbol": info.marker, "size": 11},
    )
    balanced = go.Scatter(
        name="Balanced accuracy",
        x=queries,
        y=[as_percentage(run.accuracy.balanced) for run in runs],
        mode="lines+markers",
        line={"color": info.colour, "dash": "dot"},
        marker={"symbol": "circle-open", "size": 9},
        visible=runs[0].accuracy.balanced is not None,
    )
    lines = [ReferenceLine(100 * (white_box.accuracy.defended or 0), "With the weights")] if white_box else []
    return make_figure(
        [accuracies, balanced],
        lines,
        height=_HEIGHT,
        xaxis=axis("Queries to the provider", type="log", tickvals=queries),
        yaxis=axis(f"{scenario.task_info.title} (%)"),
    )
