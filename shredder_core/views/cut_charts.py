"""The Cut page's figures."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go

from shredder_core.analysis.partition import CutCost, Limits, Partition, milliseconds
from shredder_core.spec.methods import Method
from shredder_core.views.charts import GREY, LEAK, axis, figure, rule, ruled

EDGE, CLOUD = "#2F86CF", "#E0762B"


def latency(result: Partition, limits: Limits) -> go.Figure:
    """Stacked bars in the diagram's order, between the two baselines."""
    cuts = result.cuts
    names = ["cloud only", *(escape(cut.name) + " ★" * cut.recommended for cut in cuts), "device only"]
    parts = (
        ("Edge", EDGE, [0, *(cut.edge_ms for cut in cuts), cuts[0].edge_only_ms]),
        ("Upload", GREY, [result.input_upload_ms, *(cut.upload_ms for cut in cuts), 0]),
        ("Cloud", CLOUD, [result.whole_ms, *(cut.cloud_ms for cut in cuts), 0]),
    )
    totals = [cuts[0].cloud_only_ms, *(cut.total_ms for cut in cuts), cuts[0].edge_only_ms]
    hatched = {"shape": ["/", *[""] * len(cuts), "/"], "solidity": 0.15, "fillmode": "overlay"}
    bars = [
        go.Bar(
            x=names,
            y=values,
            name=name,
            marker={"color": colour, "pattern": hatched},
            hovertemplate=f"{name}: %{{y:.3~r}} ms<extra></extra>",
        )
        for name, colour, values in parts
    ]
    labels = go.Scatter(
        x=names,
        y=totals,
        text=list(map(milliseconds, totals)),
        mode="text",
        textposition="top center",
        showlegend=False,
        hoverinfo="skip",
    )
    limit = [rule(limits.latency_ms, "Limit")] if limits.latency_ms and limits.latency_ms < 3 * max(totals) else []
    top = 1.15 * max(*totals, *([limits.latency_ms or 0] if limit else []))
    return figure(
        [*bars, labels],
        barmode="stack",
        legend_traceorder="normal",
        height=300,
        xaxis=axis("", type="category"),
        yaxis=axis("Latency (ms)", range=[0, top]),
        **ruled(*limit),
    )


def leak_by_cut(cuts: Sequence[CutCost], method: Method, limits: Limits) -> go.Figure:
    names = [escape(cut.name) for cut in cuts]
    lines = [
        go.Scatter(
            x=names,
            y=values,
            name=name,
            mode="lines+markers",
            line={"color": colour, "width": 2.5},
            marker={"size": 10, "symbol": marker},
            hovertemplate=f"{name}: %{{y:.3f}}<extra></extra>",
        )
        for name, colour, marker, values in (
            ("No defence", GREY, "x", [cut.clean_leak for cut in cuts]),
            (method.title, method.colour, method.marker, [cut.leak for cut in cuts]),
        )
    ]
    rules = [rule(cuts[0].floor_leak or 0, "Floor"), *([] if limits.leak is None else [rule(limits.leak, "Limit")])]
    return figure(
        lines,
        xaxis=axis("Cut", type="category"),
        yaxis=axis(cuts[0].leak_measure or "", range=[0, 1.05]),
        **ruled(*rules),
    )


def privacy_against_cost(cuts: Sequence[CutCost], method: Method) -> go.Figure:
    """Figure 8 of the ASPLOS paper, with an attacked measure beside the paper's own."""
    worst = max(max(cut.clean_leak or 0, cut.leak or 0) for cut in cuts)
    hidden = [100 * min(1, (worst - (cut.leak or 0)) / max(1e-9, worst - (cut.floor_leak or 0))) for cut in cuts]
    common = {"x": [cut.edge_ms for cut in cuts], "text": [escape(cut.name) for cut in cuts], "marker": {"size": 10}}
    common["hovertemplate"] = "%{text}: %{y:.0f}% at %{x:.3~r} ms<extra></extra>"
    estimated = [None if cut.mi_loss is None else 100 * cut.mi_loss for cut in cuts]
    traces = [
        go.Scatter(
            **common,
            y=hidden,
            name="Against the attacker",
            mode="lines+markers+text",
            textposition="top left",
            cliponaxis=False,
            line={"color": method.colour, "width": 2.5},
        ),
        go.Scatter(**common, y=estimated, name="MI loss", mode="lines+markers", line={"color": LEAK, "dash": "dot"}),
    ]
    lowest = min(0, *(value for value in estimated if value is not None), 0)
    return figure(
        traces,
        xaxis=axis("Time on the edge (ms)", rangemode="tozero"),
        yaxis=axis("Privacy (%)", range=[lowest - 4, 112]),
    )
