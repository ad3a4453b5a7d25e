"""Many visitors to one dashboard. Each speaks Streamlit's protocol as a browser would, but draws nothing."""

import asyncio
import itertools
import random
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.processes import Server, anonymous_bytes, empty_store, run_command, running_server
from benchmarks.tables import Row, markdown_table
from shredder_core.dashboard.polling import REFRESH_SECONDS
from shredder_core.runs.store import Store
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.system import cores
from shredder_core.views.wording import MISSING

SCENARIO = "lenet-mnist"
VISITORS = 30
MINUTES = 3
EPOCHS = 150
"""Far more than a default run has, so that visitors spend their time watching runs learn."""
SEND_AGAIN_PAUSE_SECONDS = 3
_VERDICT_MARKUP = 'class="shredder-verdict"'


class Tab:
    """One browser tab on a page of the dashboard. `query` is its URL's query string."""

    def __init__(self, socket: ClientConnection, query: str, page: str = "") -> None:
        self._socket = socket
        self._query = query
        self._page = page
        self._button_ids: dict[str, str] = {}
        self._live_fragments: set[str] = set()
        self.shows_verdict = False

    async def rerun(self, *, fragment: str = "", press: str | None = None) -> None:
        """Have the server run the page, or one `fragment` of it, and wait for the end. `press` is a button's label."""
        message = BackMsg()
        state = message.rerun_script
        state.query_string = self._query
        state.page_name = self._page
        state.fragment_id = fragment
        state.is_auto_rerun = bool(fragment)
        if press:
            state.widget_states.widgets.add(id=self._button_ids[press], trigger_value=True)
        await self._socket.send(message.SerializeToString())
        await self._read_until_finished()

    @property
    def is_live(self) -> bool:
        """Whether the page still refreshes itself, which it does while any run at its cut is under way."""
        return bool(self._live_fragments)

    async def refresh(self) -> None:
        """Rerun every fragment that refreshes itself, as a browser does each second."""
        for fragment in list(self._live_fragments):
            # An earlier fragment may have redrawn the whole page, and so removed this one.
            if fragment in self._live_fragments:
                await self.rerun(fragment=fragment)

    async def _read_until_finished(self) -> None:
        """Read the server's replies, and note the buttons, self-refreshing fragments and verdict among them."""
        live_fragments = set()
        has_verdict = False
        while True:
            reply = ForwardMsg.FromString(await self._socket.recv(decode=False))
            kind = reply.WhichOneof("type")
            element = reply.delta.new_element
            if kind == "auto_rerun":
                live_fragments.add(reply.auto_rerun.fragment_id)
            elif element.WhichOneof("type") == "button":
                self._button_ids[element.button.label] = element.button.id
            elif _VERDICT_MARKUP in element.html.body:
                has_verdict = True
            elif element.WhichOneof("type") == "exception":
                raise RuntimeError(element.exception.message)
            elif kind == "script_finished" and reply.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                if reply.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:  # The whole page ran, not a fragment.
                    self._live_fragments = live_fragments
                    self.shows_verdict = has_verdict
                return


@dataclass
class Waits:
    """How long one visitor waited, in seconds."""

    refreshes: list[float] = field(default_factory=list)
    verdicts: list[float] = field(default_factory=list)
    """From each run's end until the page had drawn it."""


def open_socket(port: int) -> connect:
    """Open the WebSocket that a browser tab would, to the dashboard on this port of loopback."""
    return connect(f"ws://127.0.0.1:{port}/_stcore/stream", max_size=None, proxy=None, ping_interval=None)


def many_visitors() -> str:
    """Measure how promptly a busy dashboard answers one visitor, and then a whole class."""
    with empty_store(), Store() as store:
        run_command("run", SCENARIO)  # Try it needs a finished run.
        with running_server("app") as server:
            rows = [
                asyncio.run(_simulate_class(server, store, visitors=1, minutes=1)),
                asyncio.run(_simulate_class(server, store, visitors=VISITORS, minutes=MINUTES)),
            ]
    return markdown_table(rows)


async def _simulate_class(server: Server, store: Store, visitors: int, minutes: int) -> Row:
    """Have visitors watch runs that keep the pool full, while one more uses Try it."""
    deadline = time.perf_counter() + 60 * minutes
    slots = cores.slot_count()
    first_seed = 1000 * visitors  # No class may find its runs already made by an earlier one.
    # There is one series of runs for each slot, and the watchers are dealt out among them. If there are fewer visitors
    # than slots, extra watchers keep the pool full, and their times are left out.
    watchers = [
        _watch_runs(server.port, store, itertools.count(first_seed + number % slots, slots), deadline)
        for number in range(max(visitors, slots))
    ]
    megabytes, send_seconds, waits = await asyncio.gather(
        _memory_each_minute(server.pid, minutes), _keep_sending(server.port, deadline), asyncio.gather(*watchers)
    )
    for job in store.queue.active():
        store.queue.cancel(job.id)
    refresh_seconds = np.concatenate([each.refreshes for each in waits[:visitors]])
    verdict_seconds = np.concatenate([each.verdicts for each in waits[:visitors]])
    return {
        "Visitors": visitors,
        "Median refresh": _milliseconds(np.percentile(refresh_seconds, 50)),
        "95th percentile": _milliseconds(np.percentile(refresh_seconds, 95)),
        "Verdict shown within": f"{np.percentile(verdict_seconds, 95):.1f} s" if len(verdict_seconds) else MISSING,
        "Send again": _milliseconds(statistics.median(send_seconds)),
        "The server's MB, each minute": " ".join(f"{size:.0f}" for size in megabytes),
    }


async def _watch_runs(port: int, store: Store, seeds: Iterable[int], deadline: float) -> Waits:
    """For each seed, open a new tab, press Run and watch the run until the page shows its verdict."""
    waits = Waits()
    await asyncio.sleep(random.random() * REFRESH_SECONDS)  # Real visitors do not refresh in step.
    for seed in seeds:
        run_id = make_request(find_scenario(SCENARIO), settings={"epochs": EPOCHS}, seed=seed).id
        async with open_socket(port) as socket:
            tab = Tab(socket, f"epochs={EPOCHS}&seed={seed}")
            await tab.rerun()
            await tab.rerun(press="Run")
            last_active = time.perf_counter()
            while tab.is_live and not tab.shows_verdict:
                started = time.perf_counter()
                if started > deadline:
                    return waits
                if (job := store.queue.find(run_id)) and job.active:
                    last_active = started
                await tab.refresh()
                waits.refreshes.append(time.perf_counter() - started)
                if tab.shows_verdict:
                    waits.verdicts.append(time.perf_counter() - last_active)
                await asyncio.sleep(REFRESH_SECONDS - waits.refreshes[-1])
    return waits


async def _keep_sending(port: int, deadline: float) -> list[float]:
    """Press Send again on Try it until the deadline. Returns each answer's seconds."""
    send_seconds = []
    async with open_socket(port) as socket:
        tab = Tab(socket, f"run={make_request(find_scenario(SCENARIO)).id}", "try_it")
        await tab.rerun()
        while (started := time.perf_counter()) < deadline:
            await tab.rerun(press="Send again")
            send_seconds.append(time.perf_counter() - started)
            await asyncio.sleep(SEND_AGAIN_PAUSE_SECONDS)
    return send_seconds


async def _memory_each_minute(pid: int, minutes: int) -> list[float]:
    """Return the process's megabytes at the end of each minute."""
    megabytes = []
    for _ in range(minutes):
        await asyncio.sleep(60)
        megabytes.append(anonymous_bytes(pid) / 1e6)
    return megabytes


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.0f} ms"
