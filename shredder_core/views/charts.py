"""The charts of one run, as the Explore page shows them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import plotly.graph_objects as go

from shredder_core.spec.report import Epoch, Report
from shredder_core.spec.scenario import Published
from shredder_core.views.plotting import (
    DEVICE_ONLY_LINE,
    GREY,
    LEAK_COLOUR,
    SMALL_FONT_SIZE,
    ReferenceLine,
    axis,
    empty_trace,
    make_figure,
    ring_marker,
)

ATTACKERS_CAPTION = "Longer is more private. A bar's pale rest is how often it is right, which the verdict gives."
TRADE_OFF_HELP = (
    "Each point is a run, and a hollow one is a recorded run. The one on show is ringed: click another to open it. To "
    "the right of the device-only line, sending nothing is more accurate."
)
ATTACKERS_HELP = (
    "The frozen attacker learned on clean activations (the papers' measure), the retrained one on what is sent, and "
    "the informed one also undoes what the defence stores."
)
_PALE_GREY = "rgba(138, 143, 152, 0.25)"
_COMPACT_LEGEND = {"font": {"size": 12}, "itemwidth": 30, "tracegroupgap": 0, "bgcolor": "rgba(0, 0, 0, 0)"}
_COMPACT_TRADE_OFF: dict[str, Any] = {
    "legend": _COMPACT_LEGEND | {"x": 1, "xanchor": "right", "y": 0, "yanchor": "bottom"},
    "margin": {"l": 0, "r": 4, "t": 10, "b": 0},
}
_TRADE_OFF_HOVER = "%{x:.2f} points lost, MI loss %{y:.1f}%<extra></extra>"
# More colours than this would bury the trade-off in its legend.
_MAX_COLOURED_METHODS = 3
# A run of another defence that loses more accuracy than this does not stretch the trade-off's axes.
_MAX_USEFUL_LOSS = 0.05


def trade_off(
    reports: Sequence[Report],
    current: str | None,
    published: Sequence[Published],
    focus: str,
    *,
    hollow: Collection[str] = (),
    compact: bool = False,
) -> go.Figure:
    """Plot MI loss against accuracy loss, joining the runs that differ only in their knob.

    The run whose id is `current` is ringed. The defence named `focus` and the first two others have their own colours.
    A vertical line marks what the device loses alone, at the same cost. The runs in `hollow` get open markers.
    A `compact` chart has its legend in its lower right corner, where no useful run lies.
    """
    measured = [report for report in reports if report.mutual_information.loss is not None]
    traces = _family_traces(measured, focus, hollow)
    if ringed := [report for report in measured if report.id == current]:
        ring = go.Scatter(
            **_trade_off_points(ringed), mode="markers", marker=ring_marker(22), showlegend=False, hoverinfo="skip"
        )
        traces.insert(0, ring)
    traces += [_published_trace(paper) for paper in published]

    in_view = _trade_off_points([report for report in measured if report.method == focus or _is_useful(report)])
    accuracy_losses = in_view["x"]
    mi_losses = in_view["y"]
    device_loss = _device_only_loss(reports, current, focus)
    # A line that is far from the runs would squash them, so then only the legend has it.
    if device_loss is not None and abs(device_loss) <= 2 * max([100 * _MAX_USEFUL_LOSS, *accuracy_losses]):
        accuracy_losses.append(device_loss)
    largest_loss = max([2, *accuracy_losses])
    x_range = [min([0, *accuracy_losses]) - 0.04 * largest_loss, 1.06 * largest_loss]
    y_range = [min([40 if compact else 55, *mi_losses]) - 6, max([100, *mi_losses]) + 6]
    zero_leakage = ReferenceLine(100, "Zero leakage")
    shapes = [zero_leakage.shape()]
    if device_loss is not None:
        # It stops at zero leakage, so as not to strike through that line's label.
        ends = {"x0": device_loss, "x1": device_loss, "y0": y_range[0], "y1": zero_leakage.value}
        name = f"Device only: {device_loss:z.1f} points lost"
        shapes.append(ends | {"type": "line", "name": name, "showlegend": True, "line": DEVICE_ONLY_LINE})
    return make_figure(
        traces or [empty_trace()],
        [zero_leakage],
        shapes=shapes,
        xaxis=axis("Accuracy lost (points)", range=x_range),
        yaxis=axis("MI loss (%)", range=y_range),
        showlegend=True,
        **(_COMPACT_TRADE_OFF if compact else {}),
    )


def device_only_caption(report: Report | None) -> str:
    """Return what to append to the trade-off's caption, if the run's chart has a line for the device alone."""
    if report is None or report.accuracy.device_only is None:
        return ""
    return " To the right of the device-only line, sending nothing is more accurate."


def _device_only_loss(reports: Sequence[Report], current: str | None, focus: str) -> float | None:
    """Return the points that the device alone loses at the cost of the current run, or else of the defence in focus."""
    runs = [run for run in reports if run.id == current] or [run for run in reports if run.method == focus]
    accuracies = [run.accuracy for run in runs]
    losses = [100 * ((each.clean or 0) - each.device_only) for each in accuracies if each.device_only is not None]
    return min(losses, default=None)


def _trade_off_points(runs: Sequence[Report]) -> dict[str, list[float]]:
    return {
        "x": [100 * (run.accuracy.loss or 0) for run in runs],
        "y": [100 * (run.mutual_information.loss or 0) for run in runs],
    }


def _is_useful(report: Report) -> bool:
    return (report.accuracy.loss or 0) < _MAX_USEFUL_LOSS and (report.mutual_information.loss or 0) >= 0


def _family_traces(reports: Sequence[Report], focus: str, hollow: Collection[str]) -> list[go.Scatter]:
    """Make one trace for each family of runs. The grey ones come first, so that they lie underneath."""
    families: dict[str, list[Report]] = defaultdict(list)
    for report in sorted(reports, key=lambda report: report.knob or 0):
        families[report.request.family].append(report)
    coloured = list(dict.fromkeys([focus, *(report.method for report in reports)]))[:_MAX_COLOURED_METHODS]

    traces = []
    in_legend = set()
    for runs in sorted(families.values(), key=lambda runs: runs[0].method in coloured):
        method = runs[0].method_info
        title = escape(method.title, quote=False)
        if runs[0].method in coloured:
            legend_entry = title
            marker = {"size": 11, "color": method.colour, "symbol": method.marker}
        else:
            legend_entry = "Others"
            marker = {"size": 7, "color": GREY, "symbol": "circle"}
        if any(run.id in hollow for run in runs):
            marker["symbol"] = [f"{marker['symbol']}{'-open' if run.id in hollow else ''}" for run in runs]
            marker["line"] = {"width": 2, "color": marker["color"]}
        is_sweep = len(runs) > 1 and runs[0].request.budget is None
        traces.append(
            go.Scatter(
                **_trade_off_points(runs),
                name=legend_entry,
                legendgroup=legend_entry,
                showlegend=legend_entry not in in_legend,
                mode="lines+markers" if is_sweep else "markers",
                line={"color": marker["color"], "width": 2},
                marker=marker,
                unselected={"marker": {"opacity": 1}},
                customdata=[[run.id, run.setting, run.seed] for run in runs],
                hovertemplate=f"{title}, %{{customdata[1]}}, seed %{{customdata[2]}}<br>{_TRADE_OFF_HOVER}",
            )
        )
        in_legend.add(legend_entry)
    return traces


def _published_trace(paper: Published) -> go.Scatter:
    return go.Scatter(
        x=[100 * paper.accuracy_loss],
        y=[100 * paper.information_loss],
        mode="markers",
        marker={"size": 16, "symbol": "star-open", "color": GREY, "line": {"width": 2}},
        name="The paper's figure",
        hovertemplate=f"Not ours: {escape(paper.source)}<br>{_TRADE_OFF_HOVER}",
    )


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
        yaxis2=axis("Accuracy (%)", domain=[0, 0.46 if has_noise else 1], range=[0, 108], tickvals=[0, 50, 100]),
        showlegend=bool(traces),
        legend=_COMPACT_LEGEND | {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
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
