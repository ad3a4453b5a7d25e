"""Making the runs that a table needs, and formatting the table as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from shredder_core.cli.jobs import wait_for
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.spec.figures import Accuracy
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import home
from shredder_core.views.wording import points

Row = Mapping[str, object]
"""One row of a table: each cell under its column's heading."""


def run_all(requests: Sequence[Request]) -> list[Report]:
    """Make in the pool any of the runs that the store lacks, and return all their reports in order."""
    with Store() as store:
        wait_for(store, [run_task(request) for request in requests])
        return [store.finished(request.id) for request in requests]


def saved_figure(key: str, measure: Callable[[], float]) -> float:
    """Measure a figure that no run holds, unless it is saved, so that an interrupted benchmark goes on from there."""
    path = home() / "benchmarks" / f"{key}.txt"
    if not path.exists():
        figure = measure()
        with atomic_path(path) as scratch:
            scratch.write_text(repr(figure))
    return float(path.read_text())


def markdown_table(rows: Sequence[Row]) -> str:
    """Format rows that all have the same columns."""
    headings = list(rows[0])
    return markdown_grid(headings, ([row[heading] for heading in headings] for row in rows))


def markdown_grid(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a table whose cells are given by position."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def points_lost(accuracy: Accuracy) -> str:
    """Format the accuracy lost, with its margin of error."""
    return f"{points(accuracy.loss)} ± {points(accuracy.loss_ci95)}"
