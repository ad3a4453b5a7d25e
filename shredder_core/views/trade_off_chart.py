"""The chart of privacy against accuracy loss, with a point for each run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import plotly.graph_objects as go

from shredder_core.analysis.targets import targets
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Published
from shredder_core.spec.task import CLASSES, Task
from shredder_core.views.plotting import (
    COMPACT_LEGEND,
    DEVICE_ONLY_LINE,
    GREY,
    ReferenceLine,
    axis,
    empty_trace,
    make_figure,
    ring_marker,
)

TRADE_OFF_HELP = (
    "Each point is a run, and a hollow one is a recorded run. The one on show is ringed: click another to open it. To "
    "the right of the device-only line, sending nothing is more accurate."
)
LEAK_REMOVED_HELP = (
    "In its place, the height is how far the defence brings the best attacker from its undefended score (0%) down "
    f"to the floor (100%). Up and to the left is better. {TRADE_OFF_HELP}"
)
# The vertical axis reaches down to this percentage at least. A compact chart needs more room, for its legend.
_AXIS_START = 55
_COMPACT_AXIS_START = 40
_AXIS_PADDING = 6
# More colours than this would bury the trade-off in its legend.
_MAX_COLOURED_METHODS = 3
# A run of another defence that loses more accuracy than this does not stretch the trade-off's axes.
_MAX_USEFUL_LOSS = 0.05


@dataclass(frozen=True)
class PrivacyAxis:
    """What the chart's height stands for."""

    name: str
    of: Callable[[Report], float | None]
    """Reads a run's figure, which is 0 with no defence and 1 if nothing leaks. None if the run has none."""
    top: str
    """What the line at 1 is called."""

    def title(self, task: Task) -> str:
        """Return the chart's heading."""
        return f"{self.name} against {task.noun} loss"

    @property
    def hover(self) -> str:
        return f"%{{x:.2f}} points lost, {self.name} %{{y:.1f}}%<extra></extra>"


def _leak_removed(report: Report) -> float | None:
    """Return how far the defence brings the attacker of the run's first target down towards the floor."""
    share = next((target.section.share for target in targets(report)), None)
    return None if share is None else 1 - share


MI_LOSS = PrivacyAxis("MI loss", lambda report: report.mutual_information.loss, top="Zero leakage")
LEAK_REMOVED = PrivacyAxis("Leak removed", _leak_removed, top="Floor")


def privacy_axis(reports: Sequence[Report]) -> PrivacyAxis:
    """Choose the papers' measure, unless it is withheld for these runs. Then the attackers' measure takes its place."""
    estimates = [report.mutual_information for report in reports]
    is_withheld = any(each.withheld for each in estimates) and all(each.loss is None for each in estimates)
    return LEAK_REMOVED if is_withheld else MI_LOSS


def trade_off(
    reports: Sequence[Report],
    current: str | None,
    published: Sequence[Published],
    focus: str,
    *,
    privacy: PrivacyAxis = MI_LOSS,
    hollow: Collection[str] = (),
    compact: bool = False,
) -> go.Figure:
    """Plot privacy against accuracy loss, joining the runs that differ only in their knob.

    The run whose id is `current` is ringed. The defence named `focus` and the first two others have their own colours.
    A vertical line marks what the device loses alone, at the same cost. The runs in `hollow` get open markers.
    A `compact` chart has its legend inside it, in a right-hand corner that the runs leave free.
    """
    measured = [report for report in reports if privacy.of(report) is not None]
    traces = _family_traces(measured, focus, privacy, hollow)
    if ringed := [report for report in measured if report.id == current]:
        ring = go.Scatter(
            **_points(ringed, privacy), mode="markers", marker=ring_marker(22), showlegend=False, hoverinfo="skip"
        )
        traces.insert(0, ring)
    traces += [_published_trace(paper) for paper in published if privacy is MI_LOSS]

    in_view = _points([run for run in measured if run.method == focus or _is_useful(run, privacy)], privacy)
    accuracy_losses = in_view["x"]
    heights = in_view["y"]
    device_loss = _device_only_loss(reports, current, focus)
    # A line that is far from the runs would squash them, so then only the legend has it.
    if device_loss is not None and abs(device_loss) <= 2 * max([100 * _MAX_USEFUL_LOSS, *accuracy_losses]):
        accuracy_losses.append(device_loss)
    largest_loss = max([2, *accuracy_losses])
    x_range = [min([0, *accuracy_losses]) - 0.04 * largest_loss, 1.06 * largest_loss]
    lowest = min([_COMPACT_AXIS_START if compact else _AXIS_START, *heights])
    y_range = [lowest - _AXIS_PADDING, max([100, *heights]) + _AXIS_PADDING]
    task = reports[0].task_info if reports else CLASSES
    zero_leakage = ReferenceLine(100, privacy.top)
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
        xaxis=axis(f"{task.title} lost (points)", range=x_range),
        yaxis=axis(f"{privacy.name} (%)", range=y_range),
        showlegend=True,
        **(_compact_layout(heights, y_range) if compact else {}),
    )


def _compact_layout(heights: Sequence[float], y_range: Sequence[float]) -> dict[str, Any]:
    is_low = bool(heights) and max(heights) < sum(y_range) / 2
    corner = {"y": 0.92, "yanchor": "top"} if is_low else {"y": 0, "yanchor": "bottom"}
    # Without a frame, the legend's markers would pass for runs.
    frame = {"bgcolor": "rgba(138, 143, 152, 0.1)", "bordercolor": "rgba(138, 143, 152, 0.5)", "borderwidth": 1}
    legend = COMPACT_LEGEND | corner | frame | {"x": 1, "xanchor": "right"}
    return {"legend": legend, "margin": {"l": 0, "r": 4, "t": 10, "b": 0}}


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


def _points(runs: Sequence[Report], privacy: PrivacyAxis) -> dict[str, list[float]]:
    return {
        "x": [100 * (run.accuracy.loss or 0) for run in runs],
        "y": [100 * (privacy.of(run) or 0) for run in runs],
    }


def _is_useful(report: Report, privacy: PrivacyAxis) -> bool:
    return (report.accuracy.loss or 0) < _MAX_USEFUL_LOSS and (privacy.of(report) or 0) >= 0


def _family_traces(
    reports: Sequence[Report], focus: str, privacy: PrivacyAxis, hollow: Collection[str]
) -> list[go.Scatter]:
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
                **_points(runs, privacy),
                name=legend_entry,
                legendgroup=legend_entry,
                showlegend=legend_entry not in in_legend,
                mode="lines+markers" if is_sweep else "markers",
                line={"color": marker["color"], "width": 2},
                marker=marker,
                unselected={"marker": {"opacity": 1}},
                customdata=[[run.id, run.setting, run.seed] for run in runs],
                hovertemplate=f"{title}, %{{customdata[1]}}, seed %{{customdata[2]}}<br>{privacy.hover}",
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
        hovertemplate=f"Not ours: {escape(paper.source)}<br>{MI_LOSS.hover}",
    )
