"""The store and the workers that all of a server's visitors share, and who the current visitor is."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import streamlit as st

from shredder_core.dashboard import sharing
from shredder_core.errors import ShredderError
from shredder_core.language_models.result import Completion, MemorisationResult
from shredder_core.runs import gallery, side_tasks
from shredder_core.runs.dispatcher import Dispatcher, connect_cluster
from shredder_core.runs.guest_limits import check_guest_audit, check_guest_likelihood, check_guest_limits
from shredder_core.runs.planning import harder_audit
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.queue import Job, Task, Visitor
from shredder_core.runs.side_worker import SideWorker
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import AUDIT, likelihood_task, run_task
from shredder_core.spec.effort import Effort
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.redrawing import Redrawing
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.system.arrays import Arrays

side_worker = SideWorker()
"""Makes previews, t-SNE layouts and exports, which must not wait behind training."""
_query_worker = SideWorker()
"""Sends single inputs through a run, which must not wait behind the side worker's tasks either."""
# Starting the workers imports torch, which would take a core from the browser while it draws the first charts.
_WARM_UP_DELAY_SECONDS = 5
_warm_up: threading.Timer | None = None
_dispatcher: Dispatcher | None = None
_dispatcher_lock = threading.Lock()


def start(scheduler: str | None = None, device: str = "auto") -> Dispatcher:
    """Return the server's dispatcher. The first call starts it, and only that call's arguments count."""
    global _dispatcher, _warm_up
    with _dispatcher_lock:
        if _dispatcher is None:
            pool = LocalPool(device)
            _dispatcher = Dispatcher(Store(), pool, connect_cluster(scheduler, device))
            _dispatcher.start_in_background()
            _warm_up = threading.Timer(_WARM_UP_DELAY_SECONDS, pool.warm_up)
            _warm_up.daemon = True
            _warm_up.start()
        return _dispatcher


def shut_down() -> None:
    """Stop every worker and close the store. Unfinished jobs are marked as interrupted."""
    global _dispatcher
    side_worker.close()
    _query_worker.close()
    with _dispatcher_lock:
        if _warm_up is not None:
            _warm_up.cancel()
        if _dispatcher is not None:
            with _dispatcher.store:
                _dispatcher.close()
            _dispatcher = None


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    """Start the dispatcher with the web server, and stop it with the web server."""
    # If the store cannot be opened, the server still starts, and each page says why.
    with suppress(ShredderError):
        start()
    try:
        yield
    finally:
        await asyncio.to_thread(shut_down)


def store() -> Store:
    """Return the server's store."""
    return start().store


def artefacts(report: Report, prefix: str) -> Arrays:
    """Return a finished run's arrays under one prefix, whether it is in the store or in the gallery."""
    if gallery.is_recorded(report.id):
        return gallery.source_of(report).artefacts(report, prefix)
    return store().artefacts_of(report, prefix)


def visitor() -> Visitor:
    """Return the visitor for whom the page is being drawn."""
    return sharing.visitor(st.context.cookies)


def is_host() -> bool:
    """Return whether the current visitor has the rights of whoever started the server."""
    return not visitor().guest


def submit_runs(requests: Sequence[Request]) -> None:
    """Queue runs for the current visitor. If one is too large for a guest, none is queued."""
    if not is_host():
        for request in requests:
            check_guest_limits(request)
    submit_tasks([run_task(request) for request in requests])


def submit_audit(report: Report, effort: Effort) -> None:
    """Queue a harder audit of a finished run for the current visitor, unless it is too long for a guest."""
    if task := harder_audit(store(), report, effort):
        submit_tasks([task])


def submit_likelihood(report: Report, samples: Sequence[int], effort: Effort | None) -> None:
    """Queue likelihood maximisation for the current visitor, unless it is too long for a guest."""
    if not is_host():
        check_guest_likelihood(report, samples, effort)
    submit_tasks([likelihood_task(report, samples, effort)])


def refusal(check_guest: Callable[[], None]) -> str | None:
    """Return why the current visitor may not start a job, or None if they may. `check_guest` raises the reason."""
    try:
        if not is_host():
            check_guest()
    except ShredderError as error:
        return error.for_page
    return None


def submit_tasks(tasks: Sequence[Task]) -> None:
    """Queue tasks of any kind for the current visitor. If an audit, or its repair, is too long for a guest, none is."""
    for task in tasks:
        if task.kind == AUDIT and not is_host():
            check_guest_audit(store().report(task.payload["run"]), task.payload["effort"])
    start().submit(tasks, visitor())


def cancellable(jobs: Sequence[Report | Job]) -> list[Report | Job]:
    """Return those of the jobs that the current visitor may cancel."""
    current_visitor = visitor()
    return [job for job in jobs if store().queue.may_cancel(job.id, current_visitor)]


def cancel(jobs: Sequence[Report | Job]) -> None:
    """Cancel jobs for the current visitor. A guest only withdraws from one that others are waiting for too."""
    current_visitor = visitor()
    cancelled = [store().queue.cancel(job.id, current_visitor) for job in jobs]
    if not all(cancelled):
        st.toast("Jobs that others have asked for too will carry on.")


def trace_queries(report: Report, inputs: Sequence[int | bytes | str]) -> list[QueryTrace]:
    """Send inputs through a finished run. An input is a sample's number, a picture file's bytes or a text."""
    return _query_worker.call(side_tasks.trace_queries, report.id, report.revision, inputs)


def redraw_picture(scenario_name: str, picture: bytes) -> Redrawing:
    """Redraw a picture file from each stage of a scenario that has recorded decoders."""
    return _query_worker.call(side_tasks.redraw_picture, scenario_name, picture)


def complete_text(results: Sequence[MemorisationResult], text: str) -> list[Completion]:
    """Continue a text with each of some finished language models."""
    return _query_worker.call(side_tasks.complete_text, {result.id: result.method for result in results}, text)
