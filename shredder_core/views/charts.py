"""The charts of one run, as the Explore page shows them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import plotly.graph_objects as go

from shredder_core.spec.learning_record import Epoch
from shredder_core.spec.report import Report
from shredder_core.views.plotting import (
    COMPACT_LEGEND,
    GREY,
    LEAK_COLOUR,
    SMALL_FONT_SIZE,
    axis,
    empty_trace,
    make_figure,
)

ATTACKERS_CAPTION = "Longer is more private. A bar's pale rest is how often it is right, which the verdict gives."
ATTACKERS_HELP = (
    "The frozen attacker learned on clean activations (the papers' measure), the retrained one on what is sent, and "
    "the informed one also undoes what the defence stores."
)
_PALE_GREY = "rgba(138, 143, 152, 0.25)"


@dataclass(frozen=True)
class _Curve:
    """One quantity of the training chart."""

    name: str
    value: Callable[[Epoch], float | None]
    scale: int
    colour: str
    yaxis: str


def has_learning(report: Report) -> bool:
    """Say whether a run has a training to plot, or may yet get one. Noise that is not learned is measured once."""
    return report.status != "finished" or len(report.history) > 1


def training(report: Report, plain: Report | None = None) -> go.Figure:
    """Plot 1/SNR above and accuracies below, by epoch. `plain`, a run with no privacy term in its loss, is dotted."""
    noise = _Curve("1/SNR", lambda epoch: epoch.inverse_snr, 1, report.method_info.colour, "y")
    public = _Curve("Public", lambda epoch: epoch.accuracy, 100, GREY, "y2")
    private = _Curve("Private", lambda epoch: epoch.private_accuracy, 100, LEAK_COLOUR, "y2")

    traces = []
    for curve in (noise, public, private):
        traces += _history_traces(report.history, curve, name=curve.name, dotted=False, in_legend=curve is not noise)
    if plain is not None:
        for curve in (noise, public, private):
            traces += _history_traces(
                plain.history, curve, name="Plain cross-entropy", dotted=True, in_legend=curve is public
            )

    epochs = report.settings.get("epochs") or max((entry.epoch for entry in report.history), default=0) or 1
    has_noise = not traces or any(trace.yaxis == noise.yaxis for trace in traces)
    return make_figure(
        traces or [empty_trace(), empty_trace(yaxis="y2")],
        xaxis=axis("Epoch", anchor="y2", range=[-0.02 * epochs, 1.02 * epochs]),
        yaxis=axis("1/SNR", domain=[0.54, 1], rangemode="tozero", visible=has_noise),
        yaxis2=axis(
            f"{report.task_info.title} (%)", domain=[0, 0.46 if has_noise else 1], range=[0, 108], tickvals=[0, 50, 100]
        ),
        showlegend=bool(traces),
        legend=COMPACT_LEGEND | {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
    )


def _history_traces(
    history: Sequence[Epoch], curve: _Curve, *, name: str, dotted: bool, in_legend: bool
) -> list[go.Scatter]:
    """Return the curve's trace, or no trace if the history never has its value."""
    points = [(entry.epoch, value) for entry in history if (value := curve.value(entry)) is not None]
    if not points:
        return []
    trace = go.Scatter(
        x=[epoch for epoch, _ in points],
        y=[curve.scale * value for _, value in points],
        yaxis=curve.yaxis,
        name=name,
        showlegend=in_legend,
        mode="lines" if dotted else "lines+markers",
        line={"color": curve.colour, "dash": "dot" if dotted else "solid", "width": 2.5},
        marker={"size": 6 if len(points) > 1 else 12},
        hovertemplate=f"{curve.name} %{{y:.3g}} at epoch %{{x:.3g}}<extra></extra>",
    )
    return [trace]


def attackers(report: Report) -> go.Figure:
    """Plot how often each attacker gets the private label wrong, with how often it is right as the bar's rest."""
    private = report.private
    rows = {"Undefended": (private.clean or 0, GREY)}
    for name, accuracy in private.by_attacker.items():
        title = name.capitalize() + (" (best)" if name == private.best_attacker else "")
        rows[title] = (accuracy, report.method_info.colour)
    rows["Floor"] = (private.floor or 0, GREY)
    right = [100 * accuracy for accuracy, _ in rows.values()]
    wrong = [100 - rate for rate in right]
    common = {"y": list(rows), "orientation": "h", "width": 0.3, "offset": 0.05, "showlegend": False}
    wrong_bars = go.Bar(
        x=wrong,
        marker={"color": [colour for _, colour in rows.values()]},
        hovertemplate="%{y}: wrong %{x:.1f}% of the time<extra></extra>",
        **common,
    )
    right_bars = go.Bar(x=right, marker={"color": _PALE_GREY}, hoverinfo="skip", **common)
    # Each bar has its name and both figures above it, which leaves the whole width to the bars.
    labels = []
    for row, (title, wrong_rate, right_rate) in enumerate(zip(rows, wrong, right, strict=True)):
        above = {"y": row + 0.08, "yanchor": "bottom", "showarrow": False, "font": {"size": SMALL_FONT_SIZE}}
        labels.append(above | {"x": 0, "xanchor": "left", "text": f"{title}: <b>{wrong_rate:.1f}%</b>"})
        labels.append(above | {"x": 100, "xanchor": "right", "text": f"right {right_rate:.1f}%"})
    label = escape(report.labels.private or "private label")
    return make_figure(
        [wrong_bars, right_bars],
        xaxis=axis(f"Wrong about the {label} (%)", range=[0, 100]),
        yaxis={"range": [len(rows) - 0.55, -0.5], "visible": False},
        annotations=labels,
        barmode="stack",
        margin={"l": 4, "r": 12, "t": 0, "b": 0},
    )


def noise_histogram(report: Report, index: int = 0) -> go.Figure:
    """Plot one of the run's histograms of noise, with the Laplace density that was fitted to it."""
    histogram = report.noise.histograms[index]
    edges = np.array(histogram.edges)
    bars = go.Bar(
        x=((edges[:-1] + edges[1:]) / 2).tolist(),
        y=histogram.density,
        name=escape(histogram.name, quote=False),
        marker={"color": report.method_info.colour, "opacity": 0.75},
        hoverinfo="skip",
    )

    values = np.linspace(edges[0], edges[-1], 201)
    scale = max(histogram.scale, 1e-30)  # constant noise has a scale of zero
    density = np.exp(-np.abs(values - histogram.location) / scale) / (2 * scale)
    fit = go.Scatter(
        x=values.tolist(),
        y=density.tolist(),
        name=f"Laplace({histogram.location:.3g}, {histogram.scale:.3g}), SSE {histogram.sse:.3f}",
        line={"color": LEAK_COLOUR, "width": 2.5},
        hoverinfo="skip",
    )
    return make_figure([bars, fit], xaxis=axis("Value of an element"), yaxis=axis("Density"), bargap=0.05)
