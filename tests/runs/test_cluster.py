"""A real Dask scheduler and two worker processes on loopback, each with a disk of its own."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
from distributed import Client
from helpers import dashboard, family, free_port, gone, press_run, shredder, started, until

import shredder_core
from shredder_core.runs.store import Store

DASK = [sys.executable, "-m", "dask"]
QUIET = {"command": DASK, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SWEEP = ["--values", "0,0.1,1,5", "--set", "epochs=200", "--set", "members=2"]


@pytest.fixture
def cluster(tmp_path):
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    with ExitStack() as stack:
        scheduler = stack.enter_context(started("scheduler", "--port", port, *ON_LOOPBACK, **QUIET))
        workers = [
            stack.enter_context(
                started(
                    *("worker", address, "--nthreads", 1, "--local-directory", tmp_path / name, *ON_LOOPBACK),
                    env=os.environ | {"SHREDDER_HOME": str(tmp_path / name)},
                    **QUIET,
                )
            )
            for name in ("one", "other")
        ]
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, scheduler, workers


def busy(workers):
    """Processes that are doing a job, which they do at a low priority."""
    return [p for worker in workers for p in family(worker) if not gone([p]) and p.nice() > psutil.Process().nice()]


def figures(reports):
    return [{key: value for key, value in report.items() if key not in ("seconds", "created")} for report in reports]


def test_runs_outlive_a_worker_match_local_ones_and_stop_with_a_cancel_or_the_scheduler(tiny, store, cluster, tmp_path):
    address, scheduler, workers = cluster
    with started("sweep", tiny, *SWEEP, "--scheduler", address, "--json", stdout=subprocess.PIPE) as sweep:
        until(lambda: sum(report.status == "running" and bool(report.history) for report in store.reports()) == 2)
        doomed = family(workers[0])
        for process in doomed[:3]:  # its nanny and itself; what they started must follow of its own accord
            process.kill()
        remote = json.loads(sweep.communicate()[0])
    until(lambda: gone(doomed), 20)
    assert [report.status for report in store.reports()] == ["finished"] * 4
    assert all(store.artefacts(report["id"], "defence") for report in remote)
    assert not list(tmp_path.glob("o*/runs*"))
    for report in remote:
        store.delete(report["id"])
    local = shredder_core.sweep(tiny, values=[0, 0.1, 1, 5], settings={"epochs": 200, "members": 2})
    assert figures(remote) == figures(report.model_dump(mode="json") for report in local)

    with dashboard("app", "--scheduler", address) as server:
        press_run(server.url, "scenario=tiny&method=laplace")
        until(lambda: [report.status for report in store.reports()] == ["finished"] * 5)
    assert store.queue.database.query("SELECT remote FROM jobs ORDER BY ticket")[-1][0] == 1

    endless = "run", tiny, "--set", "epochs=1000", "--set", "members=1", "--set", "batch_size=2", "--scheduler", address
    for stop, status in ((store.queue.cancel, "cancelled"), (lambda run: scheduler.kill(), "interrupted")):
        with started(*endless, stderr=subprocess.PIPE) as command:
            run = until(lambda: next((report for report in store.reports() if report.active and report.history), None))
            jobs = busy(workers)
            stop(run.id)
            assert "Traceback" not in command.communicate(timeout=60)[1]
        until(lambda: gone(jobs), 60)  # noqa: B023
        assert store.report(run.id).status == status


def test_no_scheduler_is_said_plainly_and_queues_nothing(home):
    assert "Cannot reach a Dask scheduler" in shredder("sweep", "lenet-mnist", "--scheduler", "x://y", expect=2).stderr
    with Store() as store:
        assert store.reports() == []
