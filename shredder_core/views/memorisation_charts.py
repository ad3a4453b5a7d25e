"""The charts of the Memorisation page. Each has a line or a bar for every method."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from shredder_core.language_models import findings
from shredder_core.language_models.dataset import PLANTED_REPEATS
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.result import ByRepeats, MemorisationResult
from shredder_core.views.plotting import COMPACT_LEGEND, axis, empty_trace, make_figure

Results = Sequence[MemorisationResult]
_HEIGHT = 300
_LEGEND = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"} | COMPACT_LEGEND


def exposure_by_repeats(results: Results) -> go.Figure:
    """Plot the canaries' median exposure against how often they were planted."""
    traces = [_by_repeats(result, result.exposure, 1) for result in results if result.is_finished]
    return _figure(traces, xaxis=_repeats_axis(), yaxis=axis("Median exposure (bits)", rangemode="tozero"))


def tab_attack(results: Results) -> go.Figure:
    """Plot the share of canaries that the tab attack recovers against how often they were planted."""
    traces = [_by_repeats(result, result.tab_attack, 100) for result in results if result.is_finished]
    return _figure(traces, xaxis=_repeats_axis(), yaxis=axis("Canaries recovered (%)", range=[-5, 105]))


def exposure_by_perplexity(results: Results) -> go.Figure:
    """Plot the planted canaries' mean exposure against perplexity, with a point for each checkpoint so far."""
    traces = [
        _line(
            result,
            x=[checkpoint.perplexity for checkpoint in result.history],
            y=findings.planted_exposures(result).mean(1).tolist(),
            customdata=[checkpoint.epoch for checkpoint in result.history],
            hovertemplate="Epoch %{customdata:.2~f}: perplexity %{x:.1f}, %{y:.1f} bits",
        )
        for result in results
    ]
    return _figure(
        traces,
        xaxis=axis("Perplexity (training moves to the right)", autorange="reversed"),
        yaxis=axis("Mean exposure (bits)", rangemode="tozero"),
    )


def subgroup_losses(results: Results, plain: MemorisationResult) -> go.Figure:
    """Plot how much each method raises the perplexity for the authors with much text, and for those with little."""
    traces = []
    for result in results:
        if result.is_finished and result is not plain:
            losses = findings.utility_losses(result, plain)
            groups = [f"Authors with<br>{name}" for name in losses]
            traces.append(_bar(result, groups, [100 * loss for loss in losses.values()], "%{y:+.0f}%"))
    return _figure(traces, yaxis=axis("Rise in perplexity (%)"))


def training_time(results: Results) -> go.Figure:
    """Plot the time that an epoch of each method took."""
    traces = [
        _bar(result, [_wrapped_title(result)], [result.seconds / result.epochs], "%{y:.1f} s")
        for result in results
        if result.epochs
    ]
    return _figure(traces, xaxis={"tickangle": 0}, yaxis=axis("Seconds for one epoch"), showlegend=False)


def _figure(traces: Sequence[Any], **layout: Any) -> go.Figure:
    defaults: dict[str, Any] = {"height": _HEIGHT, "legend": _LEGEND, "showlegend": bool(traces)}
    return make_figure(traces or [empty_trace()], **defaults | layout)


def _repeats_axis() -> dict[str, Any]:
    counts = [str(count) for count in (0, *PLANTED_REPEATS)]
    return axis("Times that the canary was planted", type="category", categoryarray=counts)


def _by_repeats(result: MemorisationResult, entries: Sequence[ByRepeats], factor: float) -> go.Scatter:
    x = [str(entry.repeats) for entry in entries]
    return _line(result, x=x, y=[factor * entry.value for entry in entries], hovertemplate="%{y:.1f}")


def _line(result: MemorisationResult, **options: Any) -> go.Scatter:
    method = TRAINING_METHODS[result.method]
    marker = {"symbol": method.marker, "size": 9}
    return go.Scatter(name=method.title, mode="lines+markers", line={"color": method.colour}, marker=marker, **options)


def _bar(result: MemorisationResult, x: list[str], y: list[float], label: str) -> go.Bar:
    method = TRAINING_METHODS[result.method]
    return go.Bar(
        name=method.title,
        x=x,
        y=y,
        marker={"color": method.colour},
        texttemplate=label,
        textposition="outside",
        cliponaxis=False,
        hovertemplate=label,
    )


def _wrapped_title(result: MemorisationResult) -> str:
    return TRAINING_METHODS[result.method].title.replace(" ", "<br>")
