"""Running requests in the pool, and writing what comes back as Markdown."""

from collections.abc import Iterable, Sequence

from shredder_core.cli.waiting import wait_for
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.views.wording import points


def finished(requests: Sequence[Request]) -> list[Report]:
    with Store() as store:
        wait_for(store, [run_task(request) for request in requests])
        return [store.finished(request.id) for request in requests]


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def lost(report: Report) -> str:
    return f"{points(report.accuracy.loss)} ± {points(report.accuracy.loss_ci95)}"
