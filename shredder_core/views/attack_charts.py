"""Each attacker's validation score against its training, which shows whether more effort would get further."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import plotly.graph_objects as go
from pydantic import BaseModel

from shredder_core.spec.leaks import Curve, Private
from shredder_core.spec.report import Report
from shredder_core.views.plotting import GREY, LEAK_COLOUR, ReferenceLine, axis, make_figure

CAPTION = (
    "Each line is one attacker's score on its own validation data, with the best in bold: one that ends in ▲ was "
    "still improving, and might get further with more effort."
)
_UNDONE_COLOUR = "#9B59B6"
_FAINT = 0.35
# Attackers train for hundreds of steps or for thousands. Placing a step at its square root leaves room for both
# and, unlike a logarithm, for step 0. These are fractions of the axis's length.
_ONE_FIT_POSITION = -0.17
_ONE_FIT_SPACING = 0.045
_MIN_TICK_GAP = 0.17
_ROUND_STEPS = [factor * 10**power for power in range(7) for factor in (1, 2, 3, 5)]


@dataclass(frozen=True)
class _Traffic:
    """How the attackers of one kind of traffic are drawn."""

    title: str
    colour: str
    symbol: str
    """It tells the kinds apart without their colours."""


_TRAFFIC = {
    "clean": _Traffic("Undefended", GREY, "square"),
    "sent": _Traffic("Defended", LEAK_COLOUR, "circle"),
    "undone": _Traffic("Informed", _UNDONE_COLOUR, "diamond"),
}


class Training(BaseModel):
    """The training of all the attackers that went for one target."""

    title: str
    curves: list[Curve]
    """Each has at least one point."""
    measure: str
    """What a score is, with its unit."""
    factor: float
    """What to multiply a score by to get that unit."""
    floor: float | None


def trainings(report: Report) -> dict[str, Training]:
    """Return the training on each private label and then the decoders', by the name of its chart.

    A target that has no point yet is left out.
    """
    found = {"attack_training": _label_training(report.labels.private or "private label", report.private)}
    for number, (name, private) in enumerate((report.other_private or {}).items(), 2):
        found[f"attack_training_{number}"] = _label_training(name, private)
    found["decoder_training"] = _decoder_training(report)
    return {name: training for name, training in found.items() if training.curves}


def _label_training(label: str, private: Private) -> Training:
    return Training(
        title=f"Learning to read the {label}",
        curves=_started(private.curves),
        measure="Balanced accuracy (%)",
        factor=100,
        floor=private.balanced_floor,
    )


def _decoder_training(report: Report) -> Training:
    scores = report.reconstruction
    measure = report.measure
    return Training(
        title=measure.training_title,
        curves=_started(scores.curves),
        measure=measure.axis_title,
        factor=measure.factor,
        floor=scores.main.floor if scores.main else None,
    )


def _started(curves: Sequence[Curve]) -> list[Curve]:
    return [curve for curve in curves if curve.scores]


def score_against_steps(training: Training) -> go.Figure:
    """Plot each attacker's score against its steps. Models that are fitted in one go stand to the left of step 0.

    A kind of traffic has one colour, and the legend names only its best attacker. The others are faint.
    """
    stepwise = [curve for curve in training.curves if not _is_one_fit(curve)]
    last_step = max([1, *(max(curve.steps) for curve in stepwise)])
    length = math.sqrt(last_step)

    faint_traces: list[go.Scatter] = []
    bold_traces: list[go.Scatter] = []
    for index, (name, traffic) in enumerate(_TRAFFIC.items()):
        curves = [curve for curve in training.curves if curve.traffic == name]
        best = max(curves, key=lambda curve: max(curve.scores), default=None)
        one_fit_x = length * (_ONE_FIT_POSITION + (index - 1) * _ONE_FIT_SPACING)
        for curve in curves:
            trace = _trace(training, curve, traffic, one_fit_x, is_best=curve is best)
            (bold_traces if curve is best else faint_traces).append(trace)

    ticks = {math.sqrt(step): f"{step:,}" for step in _tick_steps(last_step)} if stepwise else {}
    x_range = [-0.02 * length, 1.04 * length if stepwise else 0]
    if len(stepwise) < len(training.curves):
        ticks[length * _ONE_FIT_POSITION] = "one fit"
        x_range[0] = length * (_ONE_FIT_POSITION - 2 * _ONE_FIT_SPACING)
    lines = [] if training.floor is None else [ReferenceLine(training.factor * training.floor, "Floor")]
    return make_figure(
        [*faint_traces, *bold_traces],
        lines,
        xaxis=axis(
            "Training steps (square-root scale)",
            range=x_range,
            tickvals=list(ticks),
            ticktext=list(ticks.values()),
            tickangle=0,
            zeroline=False,
        ),
        yaxis=axis(training.measure, range=_score_range(training), zeroline=False),
        hovermode="closest",
        showlegend=True,
    )


def _is_one_fit(curve: Curve) -> bool:
    return curve.max_steps == 1 and len(curve.steps) == 1


def _trace(training: Training, curve: Curve, traffic: _Traffic, one_fit_x: float, *, is_best: bool) -> go.Scatter:
    """Draw one attacker, as a line with a marker at its end."""
    is_one_fit = _is_one_fit(curve)
    is_rising = not (is_one_fit or curve.flattened)
    end_size = 12 if is_best else 8
    inner_points = len(curve.steps) - 1
    marker: dict[str, Any] = {
        "color": traffic.colour,
        "opacity": 1,
        "line": {"width": 0},
        "size": [6 if is_best else 0] * inner_points + [end_size + 3 if is_rising else end_size],
        "symbol": [traffic.symbol] * inner_points + ["triangle-up" if is_rising else traffic.symbol],
    }
    name = f"{traffic.title}: {escape(curve.network, quote=False)}"
    when = "in one fit" if is_one_fit else f"at step %{{customdata:,}} of at most {curve.max_steps:,}"
    return go.Scatter(
        x=[one_fit_x] if is_one_fit else [math.sqrt(step) for step in curve.steps],
        y=[training.factor * score for score in curve.scores],
        customdata=curve.steps,
        name=name,
        legendgroup=traffic.title,
        showlegend=is_best,
        mode="markers" if is_one_fit else "lines+markers",
        opacity=1 if is_best else _FAINT,
        line={"color": traffic.colour, "width": 3 if is_best else 1.5},
        marker=marker,
        hovertemplate=f"{name}<br>%{{y:.3g}} {when}<extra></extra>",
    )


def _tick_steps(last_step: int) -> list[int]:
    """Choose round numbers of steps from 0 to `last_step`, far enough apart to be read on a phone."""
    min_gap = _MIN_TICK_GAP * math.sqrt(last_step)
    ticks: list[int] = []
    for step in reversed(_ROUND_STEPS):
        has_room = not ticks or math.sqrt(ticks[-1]) - math.sqrt(step) >= min_gap
        if step <= last_step and has_room and math.sqrt(step) >= min_gap:
            ticks.append(step)
    return [0, *reversed(ticks)]


def _score_range(training: Training) -> list[float]:
    """Return a range that holds every score and the floor, and is too wide to make noise look like progress."""
    scores = [score for curve in training.curves for score in curve.scores]
    if training.floor is not None:
        scores.append(training.floor)
    padding = max(0.03, 0.08 * (max(scores) - min(scores)))
    return [training.factor * (min(scores) - padding), training.factor * (max(scores) + padding)]
