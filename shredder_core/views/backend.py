"""The one store and pool that all of a server's visitors share."""

import asyncio
import ipaddress
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import streamlit as st

from shredder_core.errors import ShredderError
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.helper import Helper
from shredder_core.runs.kinds import run_task
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.store import Store
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request

_lock = threading.Lock()
_dispatcher: Dispatcher | None = None
_helper = Helper()


def dispatcher() -> Dispatcher:
    global _dispatcher
    with _lock:
        if _dispatcher is None:
            pool = LocalPool()
            _dispatcher = Dispatcher(Store(), pool)
            _dispatcher.serve()
            threading.Thread(target=pool.warm_up, daemon=True).start()
        return _dispatcher


def helper() -> Helper:
    return _helper


def is_local() -> bool:
    """Does the server listen on this machine alone? Only then may a page name the machine's files."""
    return is_loopback(st.get_option("server.address") or "")


def is_loopback(address: str) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def store() -> Store:
    return dispatcher().store


def submit(requests: Sequence[Request]) -> None:
    dispatcher().submit([run_task(request) for request in requests])


def cancel(runs: Sequence[Report]) -> None:
    for run in runs:
        store().queue.cancel(run.id)


def shut_down() -> None:
    global _dispatcher
    _helper.close()
    with _lock:
        if _dispatcher is not None:
            with _dispatcher.store:
                _dispatcher.close()
            _dispatcher = None


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    # If the store cannot be opened, the server still starts, and each page says why.
    with suppress(ShredderError):
        dispatcher()
    try:
        yield
    finally:
        await asyncio.to_thread(shut_down)
