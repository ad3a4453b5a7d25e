"""The one store and pool that all of a server's visitors share."""

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import streamlit as st

from shredder_core.dashboard import sharing
from shredder_core.errors import ShredderError
from shredder_core.runs import side_tasks
from shredder_core.runs.dispatcher import Dispatcher, connect_cluster
from shredder_core.runs.planning import check_guest_limits
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.queue import Job, Task, Visitor
from shredder_core.runs.side_worker import SideWorker
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request

_lock = threading.Lock()
_dispatcher: Dispatcher | None = None
side_worker = SideWorker()
"""For previews, layouts and exports."""
query_worker = SideWorker()
"""For single inputs, which must not wait behind those either."""


def start(scheduler: str | None = None, device: str = "auto") -> Dispatcher:
    """The dispatcher. The first call starts it."""
    global _dispatcher
    with _lock:
        if _dispatcher is None:
            pool = LocalPool(device)
            _dispatcher = Dispatcher(Store(), pool, connect_cluster(scheduler, device))
            _dispatcher.serve()
            threading.Thread(target=pool.warm_up, daemon=True).start()
        return _dispatcher


def store() -> Store:
    return start().store


def visitor() -> Visitor:
    return sharing.visitor(st.context.cookies)


def is_host() -> bool:
    return not visitor().guest


def submit(requests: Sequence[Request]) -> None:
    if not is_host():
        for request in requests:
            check_guest_limits(request)
    submit_tasks([run_task(request) for request in requests])


def submit_tasks(tasks: Sequence[Task]) -> None:
    start().submit(tasks, visitor())


def mine(jobs: Sequence[Report | Job]) -> list[Report | Job]:
    """Those that this visitor may cancel."""
    asking = visitor()
    return [job for job in jobs if store().queue.may_cancel(job.id, asking)]


def cancel(jobs: Sequence[Report | Job]) -> None:
    queue, asking = store().queue, visitor()
    ended = [queue.cancel(job.id, asking) for job in jobs]
    if not all(ended):
        st.toast("What others have asked for too goes on.")


def shut_down() -> None:
    global _dispatcher
    side_worker.close()
    query_worker.close()
    with _lock:
        if _dispatcher is not None:
            with _dispatcher.store:
                _dispatcher.close()
            _dispatcher = None


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    # If the store cannot be opened, the server still starts, and each page says why.
    with suppress(ShredderError):
        start()
    try:
        yield
    finally:
        await asyncio.to_thread(shut_down)


def trace_queries(report: Report, items: Sequence[int | bytes | str]) -> list[QueryTrace]:
    return query_worker.call(side_tasks.trace_queries, report.id, report.created, items)
