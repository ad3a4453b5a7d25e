"""Reports as Plotly figures. They are built from graph objects, since Plotly Express is too slow to refresh."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from shredder_core.spec.report import ATTACKERS, Report
from shredder_core.spec.scenario import Published

GREY, LEAK = "#8A8F98", "#D55E00"
HEIGHT = 360
READING_ATTACKERS = (
    "Longer is more private. The frozen attacker learned on clean activations (the papers' measure), the retrained "
    "one on what is sent, and the informed one also undoes what the defence stores."
)
_TEXT = 14
_PLACE = "%{x:.2f} points lost, MI loss %{y:.1f}%<extra></extra>"


def axis(title: str, **options: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "font": {"size": _TEXT}},
        "tickfont": {"size": _TEXT - 1},
        "automargin": True,
    } | options


def figure(traces: Sequence[Any], **layout: Any) -> go.Figure:
    common = {
        "height": HEIGHT,
        "margin": {"l": 0, "r": 12, "t": 28, "b": 0},
        "font": {"size": _TEXT},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": {"size": _TEXT - 1}},
        "dragmode": False,
    }
    return go.Figure(list(traces), common | layout)


def rule(value: float, text: str, *, upright: bool = False, before: bool = False) -> dict[str, dict[str, Any]]:
    """A dashed reference line and its label."""
    along, across = ("y", "x") if upright else ("x", "y")
    line = {f"{along}ref": "paper", f"{along}0": 0, f"{along}1": 1, f"{across}0": value, f"{across}1": value}
    place = {"y": 1, "xanchor": "right" if before else "left"} if upright else {"x": 0, "xanchor": "left"}
    label = {f"{along}ref": "paper", across: value, "yanchor": "bottom", "text": text, "showarrow": False}
    return {
        "shape": line | {"type": "line", "line": {"color": GREY, "dash": "dash", "width": 2}},
        "annotation": label | place | {"font": {"size": _TEXT - 1}},
    }


def ruled(*rules: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {"shapes": [line["shape"] for line in rules], "annotations": [line["annotation"] for line in rules]}


def trade_off(reports: Sequence[Report], current: str | None, published: Sequence[Published], focus: str) -> go.Figure:
    """MI loss against accuracy loss. Runs that differ only in their knob are joined.

    The method in `focus` and the latest two others have their own colours. More would bury the chart in its legend.
    """
    measured = [report for report in reports if report.mutual_information.loss is not None]
    families: dict[tuple[str, str], list[Report]] = defaultdict(list)
    for report in sorted(measured, key=lambda report: report.knob or 0):
        families[report.method, report.request.family].append(report)

    def place(runs: Sequence[Report]) -> dict[str, list[float]]:
        return {
            "x": [100 * (run.accuracy.loss or 0) for run in runs],
            "y": [100 * (run.mutual_information.loss or 0) for run in runs],
        }

    traces, named = [], set()
    coloured = list(dict.fromkeys([focus, *(report.method for report in measured)]))[:3]
    for (name, _), runs in sorted(families.items(), key=lambda item: item[0][0] in coloured):
        method = runs[0].method_info
        entry, colour, symbol = (
            (method.title, method.colour, method.marker) if name in coloured else ("Others", GREY, "circle")
        )
        traces.append(
            go.Scatter(
                **place(runs),
                name=entry,
                legendgroup=entry,
                showlegend=entry not in named,
                mode="lines+markers" if len(runs) > 1 and runs[0].request.budget is None else "markers",
                line={"color": colour, "width": 2},
                marker={"size": 11 if name in coloured else 7, "color": colour, "symbol": symbol},
                unselected={"marker": {"opacity": 1}},
                customdata=[[run.id, run.setting, run.seed] for run in runs],
                hovertemplate=f"{method.title}, %{{customdata[1]}}, seed %{{customdata[2]}}<br>{_PLACE}",
            )
        )
        named.add(entry)
    if chosen := [report for report in measured if report.id == current]:
        ring = {"size": 22, "symbol": "circle-open", "color": LEAK, "line": {"width": 3}}
        traces.insert(0, go.Scatter(**place(chosen), mode="markers", marker=ring, showlegend=False, hoverinfo="skip"))
    traces += [
        go.Scatter(
            x=[100 * paper.accuracy_loss],
            y=[100 * paper.information_loss],
            mode="markers",
            marker={"size": 16, "symbol": "star-open", "color": GREY, "line": {"width": 2}},
            name="The paper's figure",
            hovertemplate=f"Not ours: {escape(paper.source)}<br>{_PLACE}",
        )
        for paper in published
    ]
    # The axes suit the method in focus, and whatever else is of any use.
    framed = place(
        [
            r
            for r in measured
            if r.method == focus or ((r.accuracy.loss or 0) < 0.05 and (r.mutual_information.loss or 0) >= 0)
        ]
    )
    lost, hidden = framed["x"], framed["y"]
    widest = max([2, *lost])
    return figure(
        traces or [go.Scatter(x=[], y=[])],
        xaxis=axis("Accuracy lost (points)", range=[min([0, *lost]) - 0.04 * widest, 1.06 * widest]),
        yaxis=axis("MI loss (%)", range=[min([55, *hidden]) - 6, max([100, *hidden]) + 6]),
        showlegend=True,
        **ruled(rule(100, "Zero leakage")),
    )


def training(report: Report, plain: Report | None = None) -> go.Figure:
    """1/SNR above, accuracies below, both by epoch. A plain cross-entropy run is dotted."""
    colour, traces = report.method_info.colour, []
    for run, dash in ((report, "solid"), (plain, "dot")):
        if run is None:
            continue
        for field, name, factor, tint, on in (
            ("inverse_snr", "1/SNR", 1, colour, "y"),
            ("accuracy", "Public accuracy", 100, GREY, "y2"),
            ("private_accuracy", "Private accuracy", 100, LEAK, "y2"),
        ):
            known = [point for point in run.history if getattr(point, field) is not None]
            if known:
                traces.append(
                    go.Scatter(
                        x=[point.epoch for point in known],
                        y=[factor * getattr(point, field) for point in known],
                        yaxis=on,
                        name=name if run is report else "Plain cross-entropy",
                        showlegend=run is report or field == "accuracy",
                        mode="lines+markers" if run is report else "lines",
                        line={"color": tint, "dash": dash, "width": 2.5},
                        marker={"size": 6 if len(known) > 1 else 12},
                        hovertemplate=f"{name} %{{y:.3g}} at epoch %{{x:.3g}}<extra></extra>",
                    )
                )
    epochs = report.settings.get("epochs")
    has_noise = not traces or any(trace.yaxis == "y" for trace in traces)
    return figure(
        traces or [go.Scatter(x=[], y=[]), go.Scatter(x=[], y=[], yaxis="y2")],
        xaxis=axis("Epoch", anchor="y2", **({"range": [-0.02 * epochs, 1.02 * epochs]} if epochs else {})),
        yaxis=axis("1/SNR", domain=[0.54, 1], rangemode="tozero", visible=has_noise),
        yaxis2=axis("Accuracy (%)", domain=[0, 0.46 if has_noise else 1], range=[0, 108], tickvals=[0, 50, 100]),
        showlegend=bool(traces),
    )


def attackers(report: Report) -> go.Figure:
    """Each attacker's misclassification of the private label, between the undefended figure and the floor."""
    private = report.private
    wrong = {name: 100 * (1 - value) for name in ATTACKERS if (value := getattr(private, name)) is not None}
    clean, floor = 100 * (1 - (private.clean or 0)), 100 * (1 - (private.floor or 0))
    bars = go.Bar(
        y=[name.capitalize() + (" (best)" if name == private.best_attacker else "") for name in wrong],
        x=list(wrong.values()),
        orientation="h",
        width=0.55,
        marker={"color": report.method_info.colour},
        text=[f"{value:.1f}%" for value in wrong.values()],
        textposition=["inside" if value > 20 else "outside" for value in wrong.values()],
        insidetextanchor="middle",
        textfont={"size": _TEXT + 1},
        cliponaxis=False,
        hovertemplate="%{y}: wrong %{x:.1f}% of the time<extra></extra>",
    )
    # Where the two lines are close, their labels face away from each other.
    crowded = floor - clean < 45
    return figure(
        [bars],
        xaxis=axis(f"Misclassification of the {escape(report.labels.private or 'private label')} (%)", range=[0, 104]),
        yaxis=axis("", autorange="reversed"),
        **ruled(
            rule(clean, f"Undefended {clean:.1f}%", upright=True, before=crowded and clean > 25),
            rule(floor, f"Floor {floor:.1f}%", upright=True, before=not crowded),
        ),
    )


def noise_histogram(report: Report, which: int = 0) -> go.Figure:
    histogram = report.noise.histograms[which]
    edges = np.array(histogram.edges)
    across = np.linspace(edges[0], edges[-1], 201)
    scale = max(histogram.scale, 1e-30)
    bars = go.Bar(
        x=((edges[:-1] + edges[1:]) / 2).tolist(),
        y=histogram.density,
        name=histogram.name,
        marker={"color": report.method_info.colour, "opacity": 0.75},
        hoverinfo="skip",
    )
    fit = go.Scatter(
        x=across.tolist(),
        y=(np.exp(-np.abs(across - histogram.location) / scale) / (2 * scale)).tolist(),
        name=f"Laplace({histogram.location:.3g}, {histogram.scale:.3g}), SSE {histogram.sse:.3f}",
        line={"color": LEAK, "width": 2.5},
        hoverinfo="skip",
    )
    return figure([bars, fit], xaxis=axis("Value of an element"), yaxis=axis("Density"), bargap=0.05)
