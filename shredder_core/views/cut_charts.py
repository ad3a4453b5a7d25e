"""The Cut page's charts."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go

from shredder_core.analysis.cut_constraints import Limits
from shredder_core.analysis.cut_cost import CutCost, format_ms
from shredder_core.analysis.partition import Partition
from shredder_core.spec.methods import Method
from shredder_core.views.plotting import GREY, LEAK_COLOUR, ReferenceLine, axis, make_figure

_EDGE_COLOUR = "#2F86CF"
_CLOUD_COLOUR = "#E0762B"
# A latency limit beyond this many times the tallest bar is not drawn, since it would flatten the bars.
_MAX_LIMIT_RATIO = 3


def latency(result: Partition, limits: Limits) -> go.Figure:
    """Plot each cut's latency as a stacked bar, between the hatched baselines of cloud only and device only."""
    cuts = result.cuts
    cut_names = [escape(cut.name) + (" ★" if cut.recommended else "") for cut in cuts]
    names = ["cloud only", *cut_names, "device only"]
    stages = (
        ("Edge", _EDGE_COLOUR, [0, *(cut.edge_ms for cut in cuts), cuts[0].edge_only_ms]),
        ("Upload", GREY, [result.input_upload_ms, *(cut.upload_ms for cut in cuts), 0]),
        ("Cloud", _CLOUD_COLOUR, [result.whole_ms, *(cut.cloud_ms for cut in cuts), 0]),
    )
    hatching = {"shape": ["/", *[""] * len(cuts), "/"], "solidity": 0.15, "fillmode": "overlay"}
    bars = [
        go.Bar(
            x=names,
            y=times,
            name=stage,
            marker={"color": colour, "pattern": hatching},
            hovertemplate=f"{stage}: %{{y:.3~r}} ms<extra></extra>",
        )
        for stage, colour, times in stages
    ]

    totals = [cuts[0].cloud_only_ms, *(cut.total_ms for cut in cuts), cuts[0].edge_only_ms]
    # These are bars of no height, because Plotly shrinks a bar's label to the bar's width on a narrow screen.
    total_labels = go.Bar(
        x=names,
        y=[0] * len(names),
        text=[format_ms(total) for total in totals],
        textposition="outside",
        showlegend=False,
        hoverinfo="skip",
    )

    lines = []
    highest = max(totals)
    if limits.latency_ms and limits.latency_ms < _MAX_LIMIT_RATIO * highest:
        lines.append(ReferenceLine(limits.latency_ms, "Limit"))
        highest = max(highest, limits.latency_ms)
    return make_figure(
        [*bars, total_labels],
        lines,
        barmode="stack",
        legend_traceorder="normal",
        height=300,
        xaxis=axis("", type="category"),
        yaxis=axis("Latency (ms)", range=[0, 1.15 * highest]),
    )


def leak_by_cut(cuts: Sequence[CutCost], method: Method, limits: Limits) -> go.Figure:
    """Plot what each scanned cut leaks, with the defence and without it. A limit comes with the leaks it judges."""
    traces = [
        go.Scatter(
            x=[escape(cut.name) for cut in cuts],
            y=leaks,
            name=name,
            mode="lines+markers",
            line={"color": colour, "width": 2.5},
            marker={"size": 10, "symbol": symbol},
            hovertemplate=f"{name}: %{{y:.3f}}<extra></extra>",
        )
        for name, colour, symbol, leaks in (
            ("No defence", GREY, "x", [cut.clean_leak for cut in cuts]),
            (method.title, method.colour, method.marker, [cut.leak for cut in cuts]),
        )
    ]
    lines = [ReferenceLine(cuts[0].floor_leak or 0, "Floor")]
    if limits.leak is not None:
        lines.append(ReferenceLine(limits.leak, "Limit"))
        traces.append(
            go.Scatter(
                x=[escape(cut.name) for cut in cuts],
                y=[cut.judged_leak for cut in cuts],
                name="Leak that decides",
                mode="markers",
                marker={"size": 22, "symbol": "line-ew", "line": {"color": LEAK_COLOUR, "width": 3}},
                hovertemplate="Validation + margin: %{y:.3f}<extra></extra>",
            )
        )
    return make_figure(
        traces, lines, xaxis=axis("Cut", type="category"), yaxis=axis(cuts[0].leak_measure or "", range=[0, 1.05])
    )


def privacy_against_cost(cuts: Sequence[CutCost], method: Method) -> go.Figure:
    """Plot privacy against time on the edge, as Figure 8 of the ASPLOS paper does, with an attacker's measure too."""
    # Privacy against the attacker runs from 0% at the worst leak of any cut to 100% at the floor.
    worst_leak = max(max(cut.clean_leak or 0, cut.leak or 0) for cut in cuts)
    privacies = [
        100 * min(1, (worst_leak - (cut.leak or 0)) / max(1e-9, worst_leak - (cut.floor_leak or 0))) for cut in cuts
    ]
    mi_losses = [None if cut.mi_loss is None else 100 * cut.mi_loss for cut in cuts]
    common = {
        "x": [cut.edge_ms for cut in cuts],
        "text": [escape(cut.name) for cut in cuts],
        "marker": {"size": 10},
        "hovertemplate": "%{text}: %{y:.0f}% at %{x:.3~r} ms<extra></extra>",
    }
    traces = [
        go.Scatter(
            **common,
            y=privacies,
            name="Against the attacker",
            mode="lines+markers+text",
            textposition="top left",
            cliponaxis=False,
            line={"color": method.colour, "width": 2.5},
        ),
        go.Scatter(
            **common, y=mi_losses, name="MI loss", mode="lines+markers", line={"color": LEAK_COLOUR, "dash": "dot"}
        ),
    ]
    lowest = min([0, *(loss for loss in mi_losses if loss is not None)])
    return make_figure(
        traces,
        xaxis=axis("Time on the edge (ms)", rangemode="tozero"),
        yaxis=axis("Privacy (%)", range=[lowest - 4, 112]),
    )
