"""Runs on a real Dask scheduler and two workers on loopback, each with a SHREDDER_HOME of its own.

The tests share one cluster, which is slow to start. One kills a worker, and the last to use it kills the scheduler.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from distributed import Client
from helpers import dashboard, family, free_port, gone, press_run, shredder, started, until

import shredder_core
from shredder_core.runs.cluster_worker import append_chunk

DASK = {"command": [sys.executable, "-m", "dask"], "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SWEEP = ["--values", "0,1,5", "--set", "epochs=200", "--set", "members=2"]
ENDLESS = ["--set", "epochs=1000", "--set", "members=1", "--set", "batch_size=2"]


@dataclass(frozen=True)
class LocalCluster:
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]
    homes: list[Path]

    def job_processes(self):
        """Return the processes that are doing a job, which are known by their low priority."""
        living = [process for worker in self.workers for process in family(worker) if not gone([process])]
        return [process for process in living if process.nice() > psutil.Process().nice()]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    homes = [tmp_path_factory.mktemp("worker") for _ in range(2)]
    with ExitStack() as stack:
        scheduler = stack.enter_context(started("scheduler", "--port", port, *ON_LOOPBACK, **DASK))
        workers = []
        for home in homes:
            arguments = ["worker", address, "--nthreads", 1, "--local-directory", home, *ON_LOOPBACK]
            environment = os.environ | {"SHREDDER_HOME": str(home)}
            workers.append(stack.enter_context(started(*arguments, env=environment, **DASK)))
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield LocalCluster(address, scheduler, workers, homes)


def training_runs(store):
    return [report for report in store.reports() if report.status == "running" and report.history]


def without_times(reports):
    return [{key: value for key, value in report.items() if key not in ("seconds", "created")} for report in reports]


def stop_endless_run(scenario, store, cluster, stop):
    """Start a run, call `stop` with its id once it trains, and return its status when its process has gone."""
    with started("run", scenario, *ENDLESS, "--scheduler", cluster.address, stderr=subprocess.PIPE) as command:
        (run,) = until(lambda: training_runs(store))
        job_processes = cluster.job_processes()
        assert job_processes
        stop(run.id)
        assert "Traceback" not in command.communicate(timeout=60)[1]
    until(lambda: gone(job_processes), 60)
    return store.report(run.id).status


def test_runs_outlive_a_worker_and_match_local_ones(tiny, store, cluster):
    with started("sweep", tiny, *SWEEP, "--scheduler", cluster.address, "--json", stdout=subprocess.PIPE) as sweep:
        until(lambda: len(training_runs(store)) == 2)
        killed_family = family(cluster.workers[0])
        # Kill the nanny and its own two children. The pool that the worker started must exit by itself.
        for process in killed_family[:3]:
            process.kill()
        remote = json.loads(sweep.communicate()[0])
    until(lambda: gone(killed_family), 20)
    assert [report.status for report in store.reports()] == ["finished"] * 3
    for report in remote:
        assert store.artefacts(report["id"], "defence")
        store.delete(report["id"])
    for home in cluster.homes:
        assert not list(home.glob("runs*"))
    local = shredder_core.sweep(tiny, values=[0, 1, 5], settings={"epochs": 200, "members": 2})
    assert without_times(remote) == without_times(report.model_dump(mode="json") for report in local)


def test_the_dashboard_sends_its_runs_to_the_cluster(tiny, store, cluster):
    with dashboard("app", "--scheduler", cluster.address) as server:
        press_run(server.url, f"scenario={tiny}&method=laplace")
        until(lambda: [report.status for report in store.reports()] == ["finished"])
    assert [row["remote"] for row in store.queue.database.query("SELECT remote FROM jobs")] == [1]


def test_a_scenario_is_sent_only_while_the_worker_lacks_an_intact_copy(tiny, home, cluster):
    def run(scale):
        (report,) = shredder_core.sweep(tiny, methods=["laplace"], values=[scale], scheduler=cluster.address)
        return report

    for worker in cluster.workers[:-1]:  # Leave one worker, if the first test has not done so.
        for process in family(worker):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert run(scale=1).status == "finished"
    (home / "scenarios" / tiny / "train.npy").write_bytes(b"not to be sent")
    assert run(scale=2).status == "finished"
    (copy,) = (cluster.homes[-1] / "cache").glob("scenario-*")
    (copy / "test.npy").write_bytes(b"damaged")
    assert "did not arrive whole" in run(scale=3).error  # It was sent again, with the bad file.
    assert not list(copy.parent.glob(".*.partial"))


def test_cancelling_a_run_stops_it_on_the_worker(tiny, store, cluster):
    assert stop_endless_run(tiny, store, cluster, store.queue.cancel) == "cancelled"


def test_losing_the_scheduler_interrupts_a_run(tiny, store, cluster):
    assert stop_endless_run(tiny, store, cluster, lambda run_id: cluster.scheduler.kill()) == "interrupted"


def test_a_bad_scheduler_address_is_explained_and_queues_nothing(store):
    assert "Cannot reach a Dask scheduler" in shredder("sweep", "lenet-mnist", "--scheduler", "x://y", expect=2).stderr
    assert store.reports() == []


def test_chunks_are_appended_until_the_worker_gives_up_on_the_upload(tmp_path):
    assert append_chunk(str(tmp_path), "rows.npy", b"ab")
    assert append_chunk(str(tmp_path), "rows.npy", b"cd")
    assert (tmp_path / "rows.npy").read_bytes() == b"abcd"
    assert not append_chunk(str(tmp_path / "removed"), "rows.npy", b"ef")
