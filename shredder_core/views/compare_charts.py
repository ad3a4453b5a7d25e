"""Figures that set runs beside each other."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import plotly.graph_objects as go

from shredder_core.analysis.comparison import Measure, by_method, frontier
from shredder_core.spec.extra_attacks import Repeats
from shredder_core.spec.report import Report
from shredder_core.views.charts import GREY, LEAK, axis, figure, rule, ruled

_CLASSES = (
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
_SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def frontiers(sweeps: Sequence[Report], budgeted: Sequence[Report], measure: Measure) -> go.Figure:
    """Accuracy against a leak. Lines are sweeps; a large open marker is what the budget chose."""
    traces, named = [], set()
    for reports, chosen in ((sweeps, False), (budgeted, True)):
        for name, runs in by_method(reports).items():
            method, points = runs[0].method_info, frontier(runs, measure)
            bars = {"thickness": 1.5, "width": 3, "color": method.colour, "visible": any(p.runs[1:] for p in points)}
            traces.append(
                go.Scatter(
                    x=[measure.factor * point.leak.mean for point in points],
                    y=[100 * point.accuracy.mean for point in points],
                    error_x=bars | {"array": [measure.factor * point.leak.deviation for point in points]},
                    error_y=bars | {"array": [100 * point.accuracy.deviation for point in points]},
                    mode="markers" if chosen else "lines+markers",
                    name=method.title,
                    legendgroup=name,
                    showlegend=name not in named,
                    line={"color": method.colour, "width": 2},
                    marker={
                        "size": 16 if chosen else 10,
                        "color": method.colour,
                        "symbol": method.marker + "-open" * chosen,
                        "line": {"width": 2 * chosen},
                    },
                    unselected={"marker": {"opacity": 1}},
                    customdata=[[point.runs[0].id, point.runs[0].setting] for point in points],
                    hovertemplate=(
                        f"{method.title} %{{customdata[1]}}<br>%{{x:.3~r}} at %{{y:.1f}}% accuracy<extra></extra>"
                    ),
                )
            )
            named.add(name)
    done = [report for report in (*budgeted, *sweeps) if report.status == "finished"]
    rules, window, across = [], {}, {}
    if done:
        clean, floor = 100 * (done[0].accuracy.clean or 0), measure.factor * (measure.floor(done[0]) or 0)
        rules = [
            rule(
                floor,
                "Floor" if floor < measure.factor else "Zero leakage",
                upright=True,
                before=floor == measure.factor,
            )
        ]
        leaks = [floor, *(value for trace in traces for value in trace.x)]
        across = {"range": [min(leaks) - 0.04 * measure.factor, max(leaks) + 0.04 * measure.factor]}
        accuracies = [value for trace in traces for value in trace.y] + [clean]
        # Settings that ruin accuracy would squash the part that matters.
        window = {"range": [max(min(accuracies), clean - 15) - 0.5, max(accuracies) + 0.5]}
    return figure(
        traces or [go.Scatter(x=[], y=[])],
        height=430,
        xaxis=axis(measure.title, **across),
        yaxis=axis("Public accuracy (%)", **window),
        legend={"font": {"size": 13}},
        **ruled(*rules),
    )


def layout(points: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> go.Figure:
    """A t-SNE, coloured by one label."""
    classes = [label for label in np.unique(labels).tolist() if label >= 0]
    traces = [
        go.Scatter(
            x=points[labels == label, 0].tolist(),
            y=points[labels == label, 1].tolist(),
            name=escape(names[label]),
            mode="markers",
            marker={"size": 6, "color": _CLASSES[index % 10], "symbol": _SYMBOLS[index // 10 % 4], "opacity": 0.8},
            hoverinfo="name",
        )
        for index, label in enumerate(classes)
    ]
    hidden = {"visible": False}
    return figure(
        traces,
        xaxis=hidden,
        yaxis=hidden,
        showlegend=len(classes) <= 20,
        legend={"font": {"size": 13}, "itemsizing": "constant"},
    )


def repeats(result: Repeats, report: Report) -> go.Figure:
    """What averaging more queries of one input gives an attacker, with the undefended figures dotted."""
    queries, traces = [point.queries for point in result.points], []
    reconstruction = report.reconstruction
    series: Mapping[str, tuple[str, str, float | None]] = {
        "private": ("Best attacker's accuracy", LEAK, report.private.clean),
        "ssim": (
            "SSIM",
            report.method_info.colour if report.method_info.colour != LEAK else GREY,
            reconstruction.clean_ssim,
        ),
        "words": ("Words recovered", GREY, reconstruction.clean_words),
    }
    for field, (name, colour, clean) in series.items():
        if clean is not None:
            values = [getattr(point, field) for point in result.points]
            traces.append(
                go.Scatter(x=queries, y=values, name=name, mode="lines+markers", line={"color": colour, "width": 2.5})
            )
            traces.append(
                go.Scatter(
                    x=queries,
                    y=[clean] * len(queries),
                    name="undefended",
                    mode="lines",
                    showlegend=False,
                    line={"color": colour, "dash": "dot"},
                )
            )
    return figure(
        traces,
        height=300,
        xaxis=axis("Queries of one input", type="log", tickvals=queries),
        yaxis=axis("Leak", range=[0, 1.05]),
    )


def intra_class(runs: Sequence[Report]) -> go.Figure:
    """Scrunch's Figure 4: how tightly the public classes gather as the knob turns."""
    ordered = sorted(runs, key=lambda run: run.knob or 0)
    method, knobs = ordered[0].method_info, [f"{run.knob:g}" for run in ordered]

    def relative(run: Report, name: str) -> float:
        return max(1e-4, 100 * getattr(run.geometry, name) / (getattr(run.geometry, f"clean_{name}") or 1))

    traces = [
        go.Scatter(
            x=knobs,
            y=[relative(run, name) for run in ordered],
            name=title,
            mode="lines+markers",
            line={"color": colour, "width": 2.5},
            marker={"size": 9},
        )
        for name, title, colour in (
            ("intra_class_distance", "Distance from the class's centre", method.colour),
            ("intra_class_share", "Share of variance within classes", GREY),
        )
    ]
    return figure(
        traces,
        height=300,
        xaxis=axis(method.symbol, type="category"),
        yaxis=axis("% of undefended", rangemode="tozero"),
    )
