"""The lesson's charts. They have few marks, and are large enough to read from the back of a room."""

from collections.abc import Sequence

import plotly.graph_objects as go

from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.result import MemorisationResult
from shredder_core.spec.report import Report
from shredder_core.views.plotting import GREY, LEAK_COLOUR, ReferenceLine, axis, make_figure, ring_marker

_LARGE_FONT = {"size": 17}


def noise_against_accuracy(sweeps: Sequence[Sequence[Report]], chosen: Report) -> go.Figure:
    """Plot accuracy against the amount of noise, with a line for each sweep and a ring around the `chosen` run."""
    ring = go.Scatter(
        **_noise_points([chosen]),
        mode="markers+text",
        marker=ring_marker(28),
        text=[f"{chosen.accuracy.defended:.1%}"],
        textposition="top center",
        textfont=_LARGE_FONT,
        showlegend=False,
        hoverinfo="skip",
    )
    return make_figure(
        [*map(_sweep_trace, sweeps), ring],
        xaxis=axis("Amount of noise (1/SNR)", type="log", tickvals=[0.1, 0.3, 1, 3, 10, 30], range=[-1, 1.4]),
        yaxis=axis("Accuracy (%)", range=[50, 110], tickvals=list(range(50, 101, 10))),
        showlegend=True,
    )


def one_attacker(report: Report, name: str) -> go.Figure:
    """Plot how often the named attacker is right, without the noise and with it."""
    rates = {"With no noise": report.private.clean or 0, "With learned noise": report.private.by_attacker.get(name, 0)}
    return _rate_bars(rates, [GREY, report.method_info.colour])


def answer_and_guess(report: Report) -> go.Figure:
    """Plot how often the cloud and the best attacker are right, with the attacker's floor."""
    rates = {"The cloud's answer": report.accuracy.defended or 0, "The attacker's guess": report.private.best or 0}
    floor = 100 * (report.private.floor or 0)
    return _rate_bars(rates, [GREY, LEAK_COLOUR], [ReferenceLine(floor, f"Floor {floor:.1f}%", vertical=True)])


def recovered_canaries(results: Sequence[MemorisationResult], index: int) -> go.Figure:
    """Plot each language model's figure at this position of its `tab_attack`."""
    methods = [TRAINING_METHODS[result.method] for result in results]
    rates = {method.title: result.tab_attack[index].value for method, result in zip(methods, results, strict=True)}
    return _rate_bars(rates, [method.colour for method in methods], title="Secrets recovered (%)")


def _noise_points(runs: Sequence[Report]) -> dict[str, list[float]]:
    return {
        "x": [run.noise.inverse_snr or 0 for run in runs],
        "y": [100 * (run.accuracy.defended or 0) for run in runs],
    }


def _sweep_trace(runs: Sequence[Report]) -> go.Scatter:
    method = runs[0].method_info
    return go.Scatter(
        **_noise_points(runs),
        name="Random noise" if method.name == "laplace" else "Learned noise",
        mode="lines+markers",
        line={"color": method.colour, "width": 3},
        marker={"size": 13, "symbol": method.marker},
        hovertemplate="1/SNR %{x:.2g}, accuracy %{y:.1f}%<extra></extra>",
    )


def _rate_bars(
    rates: dict[str, float], colours: Sequence[str], lines: Sequence[ReferenceLine] = (), title: str = "Right (%)"
) -> go.Figure:
    """Draw a labelled horizontal bar for each rate."""
    bars = go.Bar(
        y=list(rates),
        x=[100 * rate for rate in rates.values()],
        orientation="h",
        width=0.55,
        marker={"color": list(colours)},
        text=[f"\N{EM SPACE}{rate:.1%}" for rate in rates.values()],
        textposition="outside",
        textfont=_LARGE_FONT,
        cliponaxis=False,
        hoverinfo="skip",
    )
    return make_figure(
        [bars],
        lines,
        xaxis=axis(title, range=[0, 110], tickvals=[0, 25, 50, 75, 100]),
        yaxis=axis("", autorange="reversed", tickfont=_LARGE_FONT),
        height=280,
    )
