"""Many visitors at once. Each speaks Streamlit's protocol as a browser would, but draws nothing."""

import asyncio
import itertools
import random
import statistics
import time
from collections.abc import Iterable

import numpy as np
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.processes import anonymous_bytes, fresh_home, server, shredder
from benchmarks.tables import table
from shredder_core.dashboard.frame import REFRESH_SECONDS
from shredder_core.runs.store import Store
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.system import cores

VISITORS, MINUTES, EPOCHS = 30, 10, 150


class Tab:
    def __init__(self, socket: ClientConnection, query: str, page: str = "") -> None:
        self._socket, self._query, self._page = socket, query, page
        self._buttons: dict[str, str] = {}
        self.fragments: set[str] = set()

    async def rerun(self, *, fragment: str = "", press: str | None = None) -> None:
        message = BackMsg()
        state = message.rerun_script
        state.query_string, state.page_name, state.fragment_id = self._query, self._page, fragment
        state.is_auto_rerun = bool(fragment)
        if press:
            state.widget_states.widgets.add(id=self._buttons[press], trigger_value=True)
        await self._socket.send(message.SerializeToString())
        announced = set()
        while True:
            reply = ForwardMsg.FromString(await self._socket.recv(decode=False))
            kind, element = reply.WhichOneof("type"), reply.delta.new_element
            if kind == "auto_rerun":
                announced.add(reply.auto_rerun.fragment_id)
            elif element.WhichOneof("type") == "button":
                self._buttons[element.button.label] = element.button.id
            elif element.WhichOneof("type") == "exception":
                raise RuntimeError(element.exception.message)
            elif kind == "script_finished" and reply.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                if reply.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:  # the whole page was drawn anew
                    self.fragments = announced
                return

    async def refresh(self) -> None:
        """Every part of the page that refreshes itself."""
        for fragment in list(self.fragments):
            if fragment in self.fragments:
                await self.rerun(fragment=fragment)


def open_socket(port: int) -> connect:
    return connect(f"ws://127.0.0.1:{port}/_stcore/stream", max_size=None, proxy=None, ping_interval=None)


async def _watch(port: int, store: Store, seeds: Iterable[int], until: float, times: list[float]) -> None:
    """Opens a run in a new tab, presses Run, watches it to its end, and goes on to the next."""
    await asyncio.sleep(random.random() * REFRESH_SECONDS)
    for seed in seeds:
        run = make_request(find_scenario("lenet-mnist"), settings={"epochs": EPOCHS}, seed=seed).id
        async with open_socket(port) as socket:
            await (tab := Tab(socket, f"epochs={EPOCHS}&seed={seed}")).rerun()
            await tab.rerun(press="Run")
            while (job := store.queue.find(run)) and job.active:
                if (started := time.perf_counter()) > until:
                    return
                await tab.refresh()
                times.append(time.perf_counter() - started)
                await asyncio.sleep(REFRESH_SECONDS - times[-1])


async def _send_again(port: int, run: str, until: float, times: list[float]) -> None:
    async with open_socket(port) as socket:
        await (tab := Tab(socket, f"run={run}", "try_it")).rerun()
        while (started := time.perf_counter()) < until:
            await tab.rerun(press="Send again")
            times.append(time.perf_counter() - started)
            await asyncio.sleep(3)


async def _lesson(pid: int, port: int, store: Store, visitors: int, minutes: int, first_seed: int) -> list[str]:
    until, runs = time.perf_counter() + 60 * minutes, cores.slot_count()
    refreshes: list[float] = []
    sendings: list[float] = []
    memory = []

    async def weigh() -> None:
        for _ in range(minutes):
            await asyncio.sleep(60)
            memory.append(anonymous_bytes(pid) / 1e6)

    # The pool is kept full however few are watching: those who only start runs do not count.
    watchers = [
        _watch(port, store, itertools.count(first_seed + n % runs, runs), until, refreshes if n < visitors else [])
        for n in range(max(visitors, runs))
    ]
    await asyncio.gather(
        weigh(), _send_again(port, make_request(find_scenario("lenet-mnist")).id, until, sendings), *watchers
    )
    for job in store.queue.active():
        store.queue.cancel(job.id)
    return [
        str(visitors),
        *(f"{1e3 * value:.0f} ms" for value in (*np.percentile(refreshes, [50, 95]), statistics.median(sendings))),
        " ".join(f"{value:.0f}" for value in memory),
    ]


def visitors() -> str:
    with fresh_home(), Store() as store:
        shredder("run", "lenet-mnist")
        with server("app") as (pid, port):
            rows = [
                asyncio.run(_lesson(pid, port, store, count, minutes, 1000 * count))
                for count, minutes in ((1, 1), (VISITORS, MINUTES))
            ]
    return table(["Visitors", "Median refresh", "95th percentile", "Send again", "The server's MB, each minute"], rows)
