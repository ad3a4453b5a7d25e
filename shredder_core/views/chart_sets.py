"""Which charts apply to one run or to several, and their styling for use outside the dashboard."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

import plotly.graph_objects as go

from shredder_core.analysis.comparison import MEASURES
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Published
from shredder_core.views import attack_charts, charts, compare_charts, masks, trade_off_chart

PublishedFigures = Mapping[str, Sequence[Published]]
"""The papers' own figures, by the fingerprint of the scenario that they belong to."""

# Streamlit themes the dashboard's charts itself. Elsewhere they need a template.
TEMPLATE = "plotly_white"
_TITLE_HEIGHT = 80
_FINGERPRINT_DIGITS = 8


@dataclass(frozen=True)
class Chart:
    """A figure, with the words that go above and below it."""

    figure: go.Figure
    title: str
    caption: str


def run_charts(
    report: Report, family: Sequence[Report], published: Sequence[Published], *, with_single_points: bool = False
) -> dict[str, Chart]:
    """Draw each chart that a run has figures for. The trade-off shows the run among its `family`.

    Noise that is not learned has a training chart of one point, which is drawn only `with_single_points`.
    """
    drawn = {}
    if report.private.best is not None:
        drawn["attackers"] = Chart(
            charts.attackers(report),
            "Private-label misclassification",
            f"{charts.ATTACKERS_CAPTION} {charts.ATTACKERS_HELP}",
        )
    for name, training in attack_charts.trainings(report).items():
        caption = f"{training.title}. {attack_charts.CAPTION}"
        drawn[name] = Chart(attack_charts.score_against_steps(training), training.title, caption)
    if report.mutual_information.loss is not None:
        drawn["trade_off"] = Chart(
            trade_off_chart.trade_off(family, report.id, _at_cut(published, report.cut), report.method),
            trade_off_chart.MI_LOSS.title(report.task_info),
            "This run is ringed, among those that differ only in the knob. Up and to the left is better."
            + trade_off_chart.device_only_caption(report),
        )
    if report.masks:
        drawn["masks"] = Chart(masks.utility_by_share(report), "Which pixels the answer needs", masks.CAPTION)
    if report.history and (with_single_points or charts.has_learning(report)):
        drawn["training"] = Chart(
            charts.training(report), "Learning", "While the defence was learned, measured on the hold-out split."
        )
    for index in range(len(report.noise.histograms)):
        name = "noise_histogram" if index == 0 else f"noise_histogram_{index + 1}"
        drawn[name] = Chart(
            charts.noise_histogram(report, index),
            "The noise and its Laplace fit",
            "One tensor of the noise, and the Laplace distribution fitted to it.",
        )
    return drawn


def run_figures(report: Report, published: PublishedFigures) -> dict[str, go.Figure]:
    """Draw one run's charts, each styled to stand alone."""
    subtitle = ", ".join(filter(None, [report.method_info.title, report.setting, _describe_cut(report)]))
    # Programs may ask for any run's `training` figure by name.
    drawn = run_charts(report, [report], published.get(report.request.fingerprint, ()), with_single_points=True)
    return {name: _standalone(chart.figure, chart.title, subtitle) for name, chart in drawn.items()}


def comparison_figures(reports: Sequence[Report], published: PublishedFigures) -> dict[str, go.Figure]:
    """Draw the finished runs' trade-off and frontiers. Each scenario and cut gets its own."""
    groups = _group_by_cut(reports)
    figures = {}
    for group_name, runs in groups.items():
        prefix = f"{group_name}/" if len(groups) > 1 else ""
        for name, figure in _figures_at_cut(runs, published.get(runs[0].request.fingerprint, ())).items():
            figures[prefix + name] = figure
    return figures


def _group_by_cut(reports: Sequence[Report]) -> dict[str, list[Report]]:
    """Group the distinct finished runs under `scenario/cut`. Scenarios that share a name get their fingerprints."""
    finished = {report.id: report for report in reports if report.status == "finished"}.values()
    versions = {(report.scenario, report.request.fingerprint) for report in finished}
    version_counts = Counter(scenario for scenario, _ in versions)
    groups = defaultdict(list)
    for report in finished:
        scenario = report.scenario
        if version_counts[scenario] > 1:
            scenario += f"@{report.request.fingerprint[:_FINGERPRINT_DIGITS]}"
        groups[f"{scenario}/{report.cut}"].append(report)
    return groups


def _figures_at_cut(runs: Sequence[Report], published: Sequence[Published]) -> dict[str, go.Figure]:
    subtitle = _describe_cut(runs[0])
    figures = {}
    if any(run.mutual_information.loss is not None for run in runs):
        focus = next((run.method for run in runs if run.method_info.defends), runs[0].method)
        trade_off = trade_off_chart.trade_off(runs, None, _at_cut(published, runs[0].cut), focus)
        figures["trade_off"] = _standalone(trade_off, trade_off_chart.MI_LOSS.title(runs[0].task_info), subtitle)
    swept = [run for run in runs if run.request.budget is None]
    budgeted = [run for run in runs if run.request.budget is not None]
    for name, measure in MEASURES.items():
        if any(measure.of(run) is not None for run in runs):
            frontiers = compare_charts.frontiers(swept, budgeted, measure).update_layout(showlegend=True)
            figures[f"frontier_{name}"] = _standalone(frontiers, f"{runs[0].task_info.title} against leak", subtitle)
    return figures


def _at_cut(published: Sequence[Published], cut: str) -> list[Published]:
    return [paper for paper in published if paper.cut == cut]


def _describe_cut(report: Report) -> str:
    return f"{report.scenario} cut at {report.cut}"


def _standalone(figure: go.Figure, title: str, subtitle: str) -> go.Figure:
    """Give a figure the title, theme and margins that a page would otherwise provide, and let it be zoomed."""
    heading = {
        "text": escape(title, quote=False),
        "subtitle": {"text": escape(subtitle, quote=False), "font": {"size": 13}},
        "font": {"size": 17},
        "x": 0,
        "y": 1,
        "yanchor": "top",
        "pad": {"l": 16, "t": 16},
    }
    return figure.update_layout(
        template=TEMPLATE,
        title=heading,
        height=figure.layout.height + _TITLE_HEIGHT,
        margin={"l": 70, "r": 24, "t": figure.layout.margin.t + _TITLE_HEIGHT, "b": 60},
        yaxis_ticklabelstandoff=6,
        dragmode="zoom",
    )
