"""The lesson's charts: few marks, and large enough for the back of a room."""

from collections.abc import Sequence

import plotly.graph_objects as go

from shredder_core.spec.report import Report
from shredder_core.views.charts import GREY, LEAK, axis, figure, rule, ruled

_LABEL = {"size": 17}


def noise_against_accuracy(sweeps: Sequence[Sequence[Report]], chosen: Report) -> go.Figure:
    def place(runs: Sequence[Report]) -> dict[str, list[float]]:
        return {
            "x": [run.noise.inverse_snr or 0 for run in runs],
            "y": [100 * (run.accuracy.defended or 0) for run in runs],
        }

    traces = [
        go.Scatter(
            **place(runs),
            name="Random noise" if method.name == "laplace" else "Learned noise",
            mode="lines+markers",
            line={"color": method.colour, "width": 3},
            marker={"size": 13, "symbol": method.marker},
            hovertemplate="1/SNR %{x:.2g}, accuracy %{y:.1f}%<extra></extra>",
        )
        for runs in sweeps
        for method in [runs[0].method_info]
    ]
    ring = go.Scatter(
        **place([chosen]),
        mode="markers+text",
        marker={"size": 28, "symbol": "circle-open", "color": LEAK, "line": {"width": 3}},
        text=[f"{chosen.accuracy.defended:.1%}"],
        textposition="top center",
        textfont=_LABEL,
        showlegend=False,
        hoverinfo="skip",
    )
    return figure(
        [*traces, ring],
        xaxis=axis("Amount of noise (1/SNR)", type="log", tickvals=[0.1, 0.3, 1, 3, 10, 30], range=[-1, 1.4]),
        yaxis=axis("Accuracy (%)", range=[50, 110], tickvals=list(range(50, 101, 10))),
        showlegend=True,
    )


def rates(values: dict[str, float], colours: Sequence[str], report: Report, *, floor: bool) -> go.Figure:
    """A bar for each of a few things that can be right or wrong."""
    bars = go.Bar(
        y=list(values),
        x=[100 * value for value in values.values()],
        orientation="h",
        width=0.55,
        marker={"color": list(colours)},
        text=[f"\u2003{value:.1%}" for value in values.values()],
        textposition="outside",
        textfont=_LABEL,
        cliponaxis=False,
        hoverinfo="skip",
    )
    lowest = 100 * (report.private.floor or 0)
    return figure(
        [bars],
        xaxis=axis("Right (%)", range=[0, 110], tickvals=[0, 25, 50, 75, 100]),
        yaxis=axis("", autorange="reversed", tickfont=_LABEL),
        height=280,
        **(ruled(rule(lowest, f"Floor {lowest:.1f}%", upright=True)) if floor else {}),
    )


def one_attacker(report: Report, name: str) -> go.Figure:
    values = {"With no noise": report.private.clean or 0, "With learned noise": getattr(report.private, name) or 0}
    return rates(values, [GREY, report.method_info.colour], report, floor=False)


def answer_and_guess(report: Report) -> go.Figure:
    values = {"The cloud's answer": report.accuracy.defended or 0, "The attacker's guess": report.private.best or 0}
    return rates(values, [GREY, LEAK], report, floor=True)
