"""Whatever goes wrong, finished runs stay whole and no process is left behind."""

import json
import resource
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from helpers import dashboard, family, flip_bit, gone, press_run, shredder, started, until, workers

import shredder_core
from shredder_core import ShredderError

# A server that kills itself as it stores a run: while it writes the run's "file", or its row in the "database".
KILLED_WHILE_WRITING = """
import os, sys
from shredder_core.runs import queue
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request

def die(*arguments, **options):
    os.kill(os.getpid(), 9)

def die_uncommitted(self, job, *arguments, **options):
    with self.database.transaction():
        self.database.query("UPDATE jobs SET status = 'finished', result = '{'")
        die()

if sys.argv[1] == "file":
    os.fsync = die
else:
    queue.Queue.end = die_uncommitted
dispatcher = Dispatcher(Store(), LocalPool())
dispatcher.start_in_background()
dispatcher.submit([run_task(make_request(find_scenario("tiny"), method="laplace"))])
sys.stdin.read()
"""


@pytest.fixture
def earlier_run(tiny, store):
    """A finished run. After the test, it and the store must be unharmed."""
    report = shredder_core.run(tiny, method="gaussian")
    yield report
    assert shredder_core.get_run(report.id) == report
    assert store.artefacts(report.id, "attacker")
    assert store.queue.database.query("PRAGMA integrity_check")[0][0] == "ok"
    assert not list(store.folder.glob("runs/.*"))


@pytest.mark.parametrize("moment", ["file", "database"])
def test_a_server_killed_mid_write_leaves_an_interrupted_run(earlier_run, moment):
    with started(KILLED_WHILE_WRITING, moment, command=[sys.executable, "-c"], stdin=subprocess.PIPE) as server:
        until(lambda: workers(server))
        processes = family(server)
        assert server.wait(120) == -signal.SIGKILL
    until(lambda: gone(processes), 20)
    assert [report.status for report in shredder_core.list_runs()] == ["interrupted", "finished"]
    assert shredder_core.run("tiny", method="laplace").status == "finished"


def with_limit(kind, amount):
    """Return the options that start a process under a resource limit."""
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def test_a_full_disk_fails_the_run_and_says_so(earlier_run, store):
    # A limit on a file's size fails a write part-way, as a full disk does, and needs no privileges.
    store.queue.database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    command = shredder("run", "tiny", "--method", "laplace", expect=2, **with_limit(resource.RLIMIT_FSIZE, 200_000))
    assert "is full" in command.stderr
    assert shredder_core.run("tiny", method="laplace").status == "finished"


def test_a_database_with_no_room_refuses_and_recovers(earlier_run, store):
    pages = store.queue.database.query("PRAGMA page_count")[0][0]
    store.queue.database.query(f"PRAGMA max_page_count = {pages}")
    with pytest.raises(ShredderError, match=r"is full.*To make room"), store.queue.database.transaction():
        store.queue.database.query("UPDATE jobs SET result = ?", ["x" * 10**6])


def test_a_job_out_of_memory_fails_alone(earlier_run):
    huge = ["--cut", "conv1", "--set", "members=200", "--set", "batch_size=1024"]
    command = shredder("run", "lenet-mnist-digits", *huge, expect=2, **with_limit(resource.RLIMIT_DATA, 2 * 10**9))
    assert "ran out of memory" in command.stderr


def test_the_app_and_several_commands_write_at_once(earlier_run, store):
    with dashboard() as server, ExitStack() as stack:
        sweeps = [
            stack.enter_context(
                started("sweep", "tiny", "--method", "laplace", "--values", values, "--json", stdout=subprocess.PIPE)
            )
            for values in ("1,2", "2,3", "3,1")
        ]
        press_run(server.url, "scenario=tiny&method=laplace&scale=4")
        printed = [report for sweep in sweeps for report in json.loads(sweep.communicate()[0])]
        until(lambda: not store.queue.active())
        processes = family(server)
        server.terminate()
        until(lambda: gone(processes), 30)
    assert [report.status for report in store.reports()] == ["finished"] * 5
    for report in printed:
        assert store.report(report["id"]).model_dump(mode="json") == report


def test_a_run_with_a_flipped_bit_is_reported_as_damaged(tiny, store):
    report = shredder_core.run(tiny, method="laplace")
    path = store.folder / "runs" / f"{report.id}.safetensors"
    flip_bit(path, path.read_bytes().rindex(store.artefacts(report.id, "defence")["scale"].tobytes()))
    with pytest.raises(ShredderError, match=f"{report.id} is missing or damaged"):
        shredder_core.export_bundle(report, store.folder / "bundle")
    assert shredder_core.get_run(report.id) == report
