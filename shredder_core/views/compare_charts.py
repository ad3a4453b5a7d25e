"""Charts that set several runs, classes or attacks beside each other."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from itertools import cycle

import numpy as np
import plotly.graph_objects as go

from shredder_core.analysis.comparison import Measure, by_method, by_variant, frontier
from shredder_core.errors import short_list
from shredder_core.spec.extra_attacks import Repeats
from shredder_core.spec.report import Report
from shredder_core.spec.task import CLASSES
from shredder_core.views.plotting import (
    DEVICE_ONLY_LINE,
    GREY,
    LEAK_COLOUR,
    SMALL_FONT_SIZE,
    ReferenceLine,
    axis,
    empty_trace,
    make_figure,
)
from shredder_core.views.status import statuses_line
from shredder_core.views.wording import format_count

_CLASS_COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#999933",
    "#7A6FD0",
    "#8A8F98",
    "#882255",
)
_CLASS_SYMBOLS = ("circle", "square", "diamond", "triangle-up")
_MAX_CLASSES_IN_LEGEND = 20
# A defence's first line is solid. Its sweeps under other settings take the dashes in turn.
_VARIANT_DASHES = (None, "dash", "dot", "dashdot")
# Settings that ruin accuracy would squash the part of the chart that matters, so its axis stops this far below clean.
_MAX_POINTS_SHOWN = 15
_MAX_METHODS_IN_HOVER = 3
_POINTS_ON_A_LINE = 12
_LAST_IN_LEGEND = 2000  # Plotly's default rank is 1000.


def frontiers(sweeps: Sequence[Report], budgeted: Sequence[Report], measure: Measure) -> go.Figure:
    """Plot accuracy against a leak. Lines are sweeps, and a large open marker is what a budget chose.

    Level lines mark what the device gets alone, for each cost that the runs have there.
    """
    traces = []
    in_legend = set()
    for reports, is_budgeted in ((sweeps, False), (budgeted, True)):
        for name, runs in by_method(reports).items():
            for variant, dash in zip(by_variant(runs), cycle(_VARIANT_DASHES)):
                traces.append(
                    _frontier_trace(variant, measure, dash, is_budgeted=is_budgeted, in_legend=name not in in_legend)
                )
                in_legend.add(name)

    lines = []
    x_range = [0, measure.factor]
    y_range = [0.0, 100.0]
    task = next((report.task_info for report in (*budgeted, *sweeps)), CLASSES)
    if finished := [report for report in (*budgeted, *sweeps) if report.status == "finished"]:
        floor = measure.factor * (measure.floor(finished[0]) or 0)
        label = "Floor" if floor < measure.factor else "Zero leakage"
        lines.append(ReferenceLine(floor, label, vertical=True, label_on_left=floor == measure.factor))
        leaks = [floor, *(leak for trace in traces for leak in trace.x)]
        x_range = [min(leaks) - 0.04 * measure.factor, max(leaks) + 0.04 * measure.factor]
        traces = [*_device_only_traces(finished, x_range), *traces]
        clean = 100 * (finished[0].accuracy.clean or 0)
        accuracies = [clean, *(accuracy for trace in traces for accuracy in trace.y)]
        y_range = [max(min(accuracies), clean - _MAX_POINTS_SHOWN) - 0.5, max(accuracies) + 0.5]
    return make_figure(
        traces or [empty_trace()],
        lines,
        height=470,
        xaxis=axis(measure.title, range=x_range),
        yaxis=axis(f"{task.title} (%)", range=y_range),
        # Beside the chart, the legend would take half of a phone's width. This leaves room for the floor's label.
        legend={"orientation": "h", "x": 0, "y": 1.08, "yanchor": "bottom", "font": {"size": SMALL_FONT_SIZE}},
    )


def _device_only_traces(runs: Sequence[Report], x_range: Sequence[float]) -> list[go.Scatter]:
    """Draw a level line for each cost that the runs have on the device, at the accuracy of the device alone."""
    accuracies: dict[int, float] = {}
    methods: dict[int, dict[str, str]] = defaultdict(dict)
    for run in runs:
        if run.accuracy.device_only is not None:
            cost = run.accuracy.device_only_operations or 0
            accuracies[cost] = max(100 * run.accuracy.device_only, accuracies.get(cost, 0))
            methods[cost][run.method_info.title] = run.method_info.colour
    ends = dict.fromkeys(f"{end(accuracies.values(), default=0):.1f}%" for end in (min, max))
    traces: list[go.Scatter] = []
    # The line that most defences share comes first, and gives the legend its colour.
    for cost in sorted(accuracies, key=lambda cost: -len(methods[cost])):
        titles = escape(short_list(list(methods[cost]), _MAX_METHODS_IN_HOVER), quote=False)
        is_one_defences = len(methods[cost]) == 1 and len(accuracies) > 1
        colour = next(iter(methods[cost].values())) if is_one_defences else GREY
        traces.append(
            go.Scatter(
                # Plotly shows a line's label only near one of its points.
                x=np.linspace(x_range[0], x_range[1], _POINTS_ON_A_LINE).tolist(),
                y=[accuracies[cost]] * _POINTS_ON_A_LINE,
                mode="lines",
                name=f"Device only: {' to '.join(ends)}",
                legendgroup="device only",
                legendrank=_LAST_IN_LEGEND,
                showlegend=not traces,
                line=DEVICE_ONLY_LINE | {"color": colour},
                hovertemplate=f"Device only: %{{y:.1f}}% in {format_count(cost)} operations<br>The rival of {titles}"
                "<extra></extra>",
            )
        )
    return traces


def _frontier_trace(
    runs: Sequence[Report], measure: Measure, dash: str | None, *, is_budgeted: bool, in_legend: bool
) -> go.Scatter:
    """Draw one defence's points, with a standard deviation either way if there are several seeds."""
    method = runs[0].method_info
    title = escape(method.title, quote=False)
    points = frontier(runs, measure)
    has_several_seeds = any(len(point.runs) > 1 for point in points)
    error_bars = {"thickness": 1.5, "width": 3, "color": method.colour, "visible": has_several_seeds}
    if is_budgeted:
        marker = {"size": 16, "color": method.colour, "symbol": f"{method.marker}-open", "line": {"width": 2}}
    else:
        marker = {"size": 10, "color": method.colour, "symbol": method.marker, "line": {"width": 0}}
    return go.Scatter(
        x=[measure.factor * point.leak.mean for point in points],
        y=[100 * point.accuracy.mean for point in points],
        error_x=error_bars | {"array": [measure.factor * point.leak.deviation for point in points]},
        error_y=error_bars | {"array": [100 * point.accuracy.deviation for point in points]},
        mode="markers" if is_budgeted else "lines+markers",
        name=title,
        legendgroup=method.name,
        showlegend=in_legend,
        line={"color": method.colour, "width": 2, "dash": dash},
        marker=marker,
        unselected={"marker": {"opacity": 1}},
        customdata=[[point.runs[0].id, point.runs[0].setting, _describe_audit(point.runs[0])] for point in points],
        hovertemplate=f"{title} %{{customdata[1]}}<br>%{{x:.3~r}} at %{{y:.1f}}% {runs[0].task_info.noun}"
        "<br>%{customdata[2]}<extra></extra>",
    )


def _describe_audit(run: Report) -> str:
    effort = f" at {run.effort} effort" if run.effort else ""
    return escape(statuses_line(run) + effort, quote=False)


def tsne_scatter(points: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> go.Figure:
    """Plot a t-SNE's points, [n, 2], coloured by their `labels`, [n]. Unlabelled rows are left out."""
    classes = [label for label in np.unique(labels).tolist() if label >= 0]
    traces = []
    for index, label in enumerate(classes):
        # Each time that the colours run out, they start again with the next symbol.
        lap, colour_index = divmod(index, len(_CLASS_COLOURS))
        symbol = _CLASS_SYMBOLS[lap % len(_CLASS_SYMBOLS)]
        traces.append(
            go.Scatter(
                x=points[labels == label, 0].tolist(),
                y=points[labels == label, 1].tolist(),
                name=escape(names[label]),
                mode="markers",
                marker={"size": 6, "color": _CLASS_COLOURS[colour_index], "symbol": symbol, "opacity": 0.8},
                hoverinfo="name",
            )
        )
    return make_figure(
        traces,
        xaxis={"visible": False},
        yaxis={"visible": False},
        showlegend=len(classes) <= _MAX_CLASSES_IN_LEGEND,
        legend={"font": {"size": SMALL_FONT_SIZE}, "itemsizing": "constant"},
    )


def repeats(result: Repeats, report: Report) -> go.Figure:
    """Plot what an attacker gains by averaging more queries of one input. The undefended figures are dotted."""
    queries = [point.queries for point in result.points]

    def traces_of(name: str, colour: str, values: list[float | None], clean: float | None) -> list[go.Scatter]:
        if clean is None:
            return []
        return [
            go.Scatter(x=queries, y=values, name=name, mode="lines+markers", line={"color": colour, "width": 2.5}),
            go.Scatter(
                x=queries,
                y=[clean] * len(queries),
                name="undefended",
                mode="lines",
                showlegend=False,
                line={"color": colour, "dash": "dot"},
            ),
        ]

    accuracies = [point.private for point in result.points]
    measure = report.measure
    scores = [getattr(point, measure.name) for point in result.points]
    main = report.reconstruction.main
    input_colour = GREY if report.method_info.colour == LEAK_COLOUR else report.method_info.colour
    return make_figure(
        [
            *traces_of("Best attacker's accuracy", LEAK_COLOUR, accuracies, report.private.clean),
            *traces_of(measure.title, input_colour, scores, main.clean if main else None),
        ],
        height=300,
        xaxis=axis("Queries of one input", type="log", tickvals=queries),
        yaxis=axis("Leak", range=[0, 1.05]),
    )


def intra_class(runs: Sequence[Report]) -> go.Figure:
    """Plot how tightly the public classes gather as the knob rises, as Figure 4 of the Scrunch paper does."""
    ordered = sorted(runs, key=lambda run: run.knob or 0)
    method = ordered[0].method_info
    geometries = [run.geometry for run in ordered]
    distances = [_percent_of(each.intra_class_distance, each.clean_intra_class_distance) for each in geometries]
    shares = [_percent_of(each.intra_class_share, each.clean_intra_class_share) for each in geometries]
    traces = [
        go.Scatter(
            x=[f"{run.knob:g}" for run in ordered],
            y=values,
            name=name,
            mode="lines+markers",
            line={"color": colour, "width": 2.5},
            marker={"size": 9},
        )
        for name, values, colour in (
            ("Distance from the class's centre", distances, method.colour),
            ("Share of variance within classes", shares, GREY),
        )
    ]
    return make_figure(
        traces,
        height=300,
        xaxis=axis(method.symbol, type="category"),
        yaxis=axis("% of undefended", rangemode="tozero"),
    )


def _percent_of(defended: float | None, clean: float | None) -> float:
    return max(1e-4, 100 * (defended or 0) / (clean or 1))
