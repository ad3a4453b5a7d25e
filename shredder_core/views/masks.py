"""A defence's mask beside its rivals: the score against the share left visible, the times, and some samples."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from shredder_core.spec.figures import MaskPoint
from shredder_core.spec.query_trace import Display
from shredder_core.spec.report import Report
from shredder_core.system.pictures import data_uri
from shredder_core.views import markup
from shredder_core.views.marked_text import text_cell
from shredder_core.views.markup import GridRow, picture_cell
from shredder_core.views.plotting import GREY, ReferenceLine, axis, make_figure
from shredder_core.views.wording import percent

CAPTION = (
    "Each mask ranks a picture's pixels. All but the highest-ranked are replaced by the median, and the undefended "
    "network answers. Up and to the left is better."
)
_HEIGHT = 320
# The colour of a hidden pixel, which no grey picture has.
_HIDDEN = np.array([120, 140, 170], np.uint8).reshape(3, 1, 1)
_RIVALS = {
    "random": ("Random", GREY, "x"),
    "fixed": ("Fixed", "#0072B2", "square"),
    "grad-cam": ("Grad-CAM", "#E69F00", "triangle-up"),
    "occlusion": ("Occlusion", "#009E73", "diamond"),
}


def titles(report: Report) -> dict[str, str]:
    """Return what pages call each of a report's masks, by its name."""
    return {name: _style(report, name)[0] for name in report.masks or {}}


def shares(report: Report) -> list[float]:
    """Return the shares of the pixels at which the masks were measured."""
    return [point.visible for point in (report.masks or {})[report.method]]


def point_at(report: Report, name: str, share: float) -> MaskPoint:
    """Return one mask's score at one of the `shares`."""
    return (report.masks or {})[name][shares(report).index(share)]


def utility_by_share(report: Report, share: float | None = None) -> go.Figure:
    """Plot each mask's score against the share left visible, with a line at `share` if it is given."""
    traces = []
    for name, curve in (report.masks or {}).items():
        title, colour, symbol = _style(report, name)
        is_own = name == report.method
        traces.append(
            go.Scatter(
                name=title,
                x=[100 * point.visible for point in curve],
                y=[100 * point.utility for point in curve],
                customdata=[100 * point.ci95 for point in curve],
                hovertemplate="%{y:.1f}% ± %{customdata:.1f} with %{x:.0f}% visible",
                mode="lines+markers",
                line={"color": colour, "width": 4 if is_own else 2},
                marker={"symbol": symbol, "size": 10 if is_own else 7},
            )
        )
    return make_figure(
        traces,
        [] if share is None else [ReferenceLine(100 * share, "", vertical=True)],
        height=_HEIGHT,
        xaxis=axis("Pixels left visible (%)", range=[0, 103]),
        yaxis=axis(f"{report.task_info.title} (%)", rangemode="tozero"),
    )


def table_at(report: Report, share: float) -> str:
    """Tabulate each mask's score at one share, and the time that it takes."""
    rows = []
    for name, title in titles(report).items():
        point = point_at(report, name, share)
        rows.append(
            {
                "Mask": title,
                f"{report.task_info.title}, {share:.0%} visible": f"{percent(point.utility)} ± {100 * point.ci95:.1f}",
                "Time for one picture": describe_seconds((report.seconds.masks or {}).get(name, 0)),
            }
        )
    return markup.wide_table(rows)


def describe_seconds(seconds: float) -> str:
    """Give a short time in milliseconds."""
    return "under 0.1 ms" if seconds < 1e-4 else f"{1000 * seconds:,.{0 if seconds >= 0.01 else 1}f} ms"


def sample_grid(
    report: Report, samples: Mapping[str, np.ndarray], shown: Mapping[str, np.ndarray], name: str, share: float
) -> str:
    """Show some inputs, one mask's ranking of their pixels, those left visible, and the network's answers to that.

    `samples` and `shown` are the run's artefacts under "sample" and "masks".
    """
    ranks = shown[f"{name}.ranks"]
    count = len(ranks)
    inputs = samples["input"][:count]
    answers = [Display.from_row(row) for row in shown[f"{name}.answers"][shares(report).index(share)]]
    first_row = "truth" if "truth" in samples else "input"
    rows = [
        _pictures("Input", "with its true mask" if "truth" in samples else "", samples[first_row][:count]),
        _pictures("Mask", "bright pixels matter most", ranks),
        _pictures("Left visible", f"{share:.0%} of the pixels", np.where(ranks >= 255 * (1 - share), inputs, _HIDDEN)),
        GridRow("The network's answer", "from those alone", [_answer_cell(answer) for answer in answers]),
    ]
    return markup.grid(report.labels.samples[:count], rows, [""])


def _style(report: Report, name: str) -> tuple[str, str, str]:
    """Return a mask's title, colour and marker."""
    info = report.method_info
    return (info.title, info.colour, info.marker) if name == report.method else _RIVALS[name]


def _pictures(title: str, note: str, pictures: np.ndarray) -> GridRow:
    return GridRow(title, note, [picture_cell(data_uri(picture), title) for picture in pictures])


def _answer_cell(answer: Display) -> str:
    return picture_cell(answer.picture, answer.text or "") if answer.picture else text_cell(answer.text or "")
