"""How long a run takes, against one epoch of plain PyTorch on the same machine."""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import torch
from torch.nn import functional as F

from benchmarks.tables import finished, table
from shredder_core.errors import ShredderError
from shredder_core.networks.architectures import lenet
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.kinds import run_task
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.store import Store
from shredder_core.spec.request import Request, make_request
from shredder_core.spec.shelf import find_scenario

REPEATS = 3
# Seeds that no one's own runs are likely to have, since these runs are deleted.
_SEEDS = range(4_000_000_000, 4_000_000_000 + REPEATS)


def yardstick() -> float:
    """Seconds for one epoch of LeNet on 60,000 pictures held in memory, in batches of 128."""
    pictures, labels, network = torch.rand(60_000, 1, 32, 32), torch.randint(10, (60_000,)), lenet(10)
    optimiser = torch.optim.Adam(network.parameters())
    started = time.perf_counter()
    for rows in torch.randperm(60_000).split(128):
        optimiser.zero_grad()
        F.cross_entropy(network(pictures[rows]), labels[rows]).backward()
        optimiser.step()
    return time.perf_counter() - started


def _timed(store: Store, request: Request, work: Callable[[], object]) -> tuple[float, float]:
    """Seconds until the first point of the history is in the store, and until the work ends."""
    with suppress(ShredderError):
        store.delete(request.id)
    thread, first = threading.Thread(target=work), None
    started = time.perf_counter()
    thread.start()
    while thread.is_alive():
        if first is None and (report := store.find(request.id)) and report.history:
            first = time.perf_counter() - started
        thread.join(0.02)
    total = time.perf_counter() - started
    store.delete(store.finished(request.id).id)
    return first or total, total


def default_run() -> str:
    scenario = find_scenario("lenet-mnist")
    finished([make_request(scenario, seed=_SEEDS[-1] + 1)])  # warms the caches
    requests = [make_request(scenario, seed=seed) for seed in _SEEDS]
    unit = statistics.median(yardstick() for _ in range(REPEATS))
    pool = LocalPool()
    with Store() as store, Dispatcher(store, pool) as dispatcher:
        store.delete(make_request(scenario, seed=_SEEDS[-1] + 1).id)
        pool.warm_up()

        def in_pool(request: Request) -> tuple[float, float]:
            return _timed(store, request, lambda: dispatcher.complete([run_task(request)]))

        def as_command(request: Request) -> tuple[float, float]:
            command = [sys.executable, "-m", "shredder_core", "run", "lenet-mnist", "--seed", str(request.seed)]
            return _timed(store, request, lambda: subprocess.run(command, check=True, capture_output=True))

        timings = {"In the dashboard's pool": list(map(in_pool, requests))}
        timings["`shredder run lenet-mnist`, start-up included"] = list(map(as_command, requests))
    rows = [["The yardstick", "", f"{unit:.1f} s"]]
    for title, pairs in timings.items():
        medians = map(statistics.median, zip(*pairs, strict=True))
        rows.append([title, *(f"{seconds:.1f} s ({seconds / unit:.2f} yardsticks)" for seconds in medians)])
    return table(["", "First live point", "Whole run with its audit"], rows)
