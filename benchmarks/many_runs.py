"""What a store of thousands of runs costs the command that lists them, and the pages that read it."""

import asyncio
import itertools
import random
import resource
import statistics
import time
from collections.abc import Iterator

import psutil

from benchmarks.classroom import Tab, open_socket
from benchmarks.processes import Server, empty_store, run_command, running_server
from benchmarks.tables import markdown_table
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.scenarios.registry import built_in_scenarios
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, sweep_requests
from shredder_core.spec.scenario import DEFAULT_SCENARIO

RUNS = 5000
METHODS = ("shredder-self-supervised", "laplace")
REPEATS = 3
IDLE_SECONDS = 0.5
_OWNER = "benchmark"


def reading_costs() -> str:
    """Measure the CPU time of listing runs and of loading pages, with one real run and with many copies of it."""
    with empty_store():
        real_run = Report.model_validate_json(run_command("run", DEFAULT_SCENARIO, "--json"))
        return measure_with_copies_of(real_run)


def measure_with_copies_of(template: Report) -> str:
    """Measure the present store, fill it up with made-up runs, and measure it again."""
    before = _measure()
    with Store() as store:
        fill(store, template, RUNS - len(store.reports()))
    after = _measure()
    return markdown_table(
        [
            {"CPU seconds": name, "1 run": f"{before[name]:.2f}", f"{RUNS:,} runs": f"{after[name]:.2f}"}
            for name in before
        ]
    )


def fill(store: Store, template: Report, count: int) -> None:
    """Store finished runs of every built-in scenario and cut, whose reports are the template with other figures."""
    generator = random.Random(0)
    requests = list(itertools.islice(_varied_requests(), count))
    store.queue.submit([run_task(request) for request in requests], _OWNER)
    with store.queue.database.transaction():
        for request in requests:
            pending = Report.pending(request)
            report = template.model_copy(update={name: getattr(pending, name) for name in pending.model_fields_set})
            report.accuracy = template.accuracy.model_copy(update={"loss": generator.uniform(0, 0.1)})
            report.private = template.private.model_copy(update={"best": generator.uniform(0.2, 1)})
            store.queue.end(request.id, _OWNER, "finished", result=report.model_dump_json())


def _varied_requests() -> Iterator[Request]:
    """Yield sweeps of every natural cut of every built-in scenario, for one seed after another."""
    requests = [
        request
        for scenario in built_in_scenarios().values()
        for request in sweep_requests(scenario, cuts=[cut.name for cut in scenario.natural_cuts], methods=METHODS)
    ]
    random.Random(0).shuffle(requests)
    for seed in itertools.count(1):
        yield from (request.model_copy(update={"seed": seed}) for request in requests)


def _measure() -> dict[str, float]:
    seconds = {
        "`shredder runs`": statistics.median(_command_seconds("runs") for _ in range(REPEATS)),
        "`shredder runs --all`": _command_seconds("runs", "--all"),
        "`shredder runs --json`": _command_seconds("runs", "--json"),
    }
    for title, page in {"Runs": "runs", "Explore": ""}.items():
        with running_server("app") as server:
            first, *later = (asyncio.run(_load_seconds(server, page)) for _ in range(1 + REPEATS))
        seconds[f"{title}, a new server's first load"] = first
        seconds[f"{title}, each later load"] = statistics.median(later)
    return seconds


def _command_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_command(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


async def _load_seconds(server: Server, page: str) -> float:
    """Return the CPU time that the server's own process spends on drawing a page for a new visitor."""
    process = psutil.Process(server.pid)
    time.sleep(IDLE_SECONDS)  # The server finishes starting, or tidying up after the last visitor.
    before = process.cpu_times()
    async with open_socket(server.port) as socket:
        await Tab(socket, "", page).rerun()
        after = process.cpu_times()
    return float(after.user + after.system - before.user - before.system)
