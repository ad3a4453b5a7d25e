"""What every chart shares: colours, fonts, axes and reference lines.

Charts are built from Plotly's graph objects, since Plotly Express is too slow for a page that refreshes every second.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

GREY = "#8A8F98"
LEAK_COLOUR = "#D55E00"
DEVICE_ONLY_LINE = {"color": GREY, "dash": "dashdot", "width": 2}
COMPACT_LEGEND = {"font": {"size": 12}, "itemwidth": 30, "tracegroupgap": 0, "bgcolor": "rgba(0, 0, 0, 0)"}
DEFAULT_HEIGHT = 360
FONT_SIZE = 14
SMALL_FONT_SIZE = 13


@dataclass(frozen=True)
class ReferenceLine:
    """A dashed line across a chart, with a label."""

    value: float
    label: str
    vertical: bool = False
    label_on_left: bool = False
    """Which side of a vertical line its label is on."""

    def shape(self) -> dict[str, Any]:
        style = {"type": "line", "line": {"color": GREY, "dash": "dash", "width": 2}}
        if self.vertical:
            return style | {"x0": self.value, "x1": self.value, "yref": "paper", "y0": 0, "y1": 1}
        return style | {"y0": self.value, "y1": self.value, "xref": "paper", "x0": 0, "x1": 1}

    def annotation(self) -> dict[str, Any]:
        text = {"text": self.label, "font": {"size": SMALL_FONT_SIZE}, "yanchor": "bottom", "showarrow": False}
        if self.vertical:
            anchor = "right" if self.label_on_left else "left"
            return text | {"x": self.value, "xanchor": anchor, "yref": "paper", "y": 1}
        return text | {"y": self.value, "xanchor": "left", "xref": "paper", "x": 0}


def axis(title: str, **options: Any) -> dict[str, Any]:
    """Return an axis's layout. `options` are Plotly's own, and override the defaults."""
    defaults = {
        "title": {"text": title, "font": {"size": FONT_SIZE}},
        "tickfont": {"size": SMALL_FONT_SIZE},
        "automargin": True,
    }
    return defaults | options


def make_figure(traces: Sequence[Any], lines: Sequence[ReferenceLine] = (), **layout: Any) -> go.Figure:
    """Make a figure in the common style. `layout` holds Plotly's own options, which override the defaults."""
    defaults = {
        "height": DEFAULT_HEIGHT,
        "margin": {"l": 0, "r": 12, "t": 28, "b": 0},
        "font": {"size": FONT_SIZE},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": {"size": SMALL_FONT_SIZE}},
        "dragmode": False,
        "shapes": [line.shape() for line in lines],
        "annotations": [line.annotation() for line in lines],
    }
    return go.Figure(list(traces), defaults | layout)


def empty_trace(**options: Any) -> go.Scatter:
    """Return a trace with no points, which makes Plotly draw the axes of a chart that has no data yet."""
    return go.Scatter(x=[], y=[], **options)


def ring_marker(size: int) -> dict[str, Any]:
    """Return the marker that rings the chosen run's point."""
    return {"size": size, "symbol": "circle-open", "color": LEAK_COLOUR, "line": {"width": 3}}
