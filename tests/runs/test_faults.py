"""Whatever goes wrong, finished runs stay whole and no process is left behind."""

import json
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import dashboard, family, gone, press_run, shredder, shredder_json, started, until

import shredder_core
from shredder_core import ShredderError
from shredder_core.system import cache

KILLED_WHILE_WRITING = """
import os, sys
from shredder_core.runs import queue
from shredder_core.spec.request import make_request
from shredder_core.spec.shelf import find_scenario
from shredder_core.views import backend

def die(*arguments, **options):
    os.kill(os.getpid(), 9)

def die_uncommitted(self, job, *arguments, **options):
    self.database.query("BEGIN IMMEDIATE")
    self.database.query("UPDATE jobs SET status = 'finished', result = '{'")
    die()

if sys.argv[1] == "file":
    os.fsync = die
else:
    queue.Queue.end = die_uncommitted
backend.start().submit([backend.run_task(make_request(find_scenario("tiny"), method="laplace"))])
sys.stdin.read()
"""


@pytest.fixture
def earlier(tiny, store):
    """A finished run, which must come through unharmed."""
    report = shredder_core.run(tiny, method="gaussian")
    yield report
    assert shredder_core.get_run(report.id) == report
    assert store.artefacts(report.id, "attacker")
    assert store.queue.database.query("PRAGMA integrity_check")[0][0] == "ok"
    assert not list(store.folder.glob("runs/.*"))


@pytest.mark.parametrize("moment", ["file", "database"])
def test_a_server_killed_mid_write_leaves_an_interrupted_run(earlier, moment):
    with started(KILLED_WHILE_WRITING, moment, command=[sys.executable, "-c"], stdin=subprocess.PIPE) as server:
        everyone = until(lambda: (members := family(server))[3:] and members)
        assert server.wait(120) == -signal.SIGKILL
    until(lambda: gone(everyone), 20)
    assert [report.status for report in shredder_core.list_runs()] == ["interrupted", "finished"]
    assert shredder_core.run("tiny", method="laplace").status == "finished"


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def test_a_full_disk_fails_the_run_and_says_so(earlier, store):
    # A limit on a file's size fails a write part-way, as a full disk does, and needs no privileges.
    store.queue.database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    done = shredder("run", "tiny", "--method", "laplace", expect=2, **limited(resource.RLIMIT_FSIZE, 200_000))
    assert "is full" in done.stderr
    assert shredder_core.run("tiny", method="laplace").status == "finished"


def test_a_database_with_no_room_refuses_and_recovers(earlier, store):
    pages = store.queue.database.query("PRAGMA page_count")[0][0]
    store.queue.database.query(f"PRAGMA max_page_count = {pages}")
    with pytest.raises(ShredderError, match=r"full.*the disk has room"), store.queue.database.transaction():
        store.queue.database.query("UPDATE jobs SET result = ?", ["x" * 10**6])


def test_a_job_out_of_memory_fails_alone(earlier):
    huge = ["--cut", "conv1", "--set", "members=200", "--set", "batch_size=1024"]
    done = shredder("run", "lenet-mnist-digits", *huge, expect=2, **limited(resource.RLIMIT_DATA, 2 * 10**9))
    assert "ran out of memory" in done.stderr


def test_the_app_and_several_commands_write_at_once(earlier, store):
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
        everyone = family(server)
        server.terminate()
        until(lambda: gone(everyone), 30)
    assert [report.status for report in store.reports()] == ["finished"] * 5
    assert all(store.report(report["id"]).model_dump(mode="json") == report for report in printed)


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)


def test_a_flipped_bit_in_a_run_is_named(tiny, store):
    report = shredder_core.run(tiny, method="laplace")
    path = store.folder / "runs" / f"{report.id}.safetensors"
    flip(path, path.read_bytes().rindex(store.artefacts(report.id, "defence")["scale"].tobytes()))
    with pytest.raises(ShredderError, match=f"{report.id} is missing or damaged"):
        shredder_core.export_bundle(report, store.folder / "bundle")
    assert shredder_core.get_run(report.id) == report


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHREDDER_HOME", str(tmp_path))


def test_a_cache_file_with_any_bit_flipped_is_rebuilt(own_cache):
    rows = np.arange(12.0).reshape(3, 4)

    def read():
        return cache.cached_rows("rows", 3, lambda: [rows]), cache.cached_arrays("arrays", lambda: {"a": rows})["a"]

    for position in range(220):
        read()
        for path in cache.folder().iterdir():
            flip(path, position % path.stat().st_size)
        assert all(np.array_equal(found, rows) for found in read())


def test_the_cache_drops_what_was_used_longest_ago_and_can_be_cleared(own_cache, monkeypatch):
    monkeypatch.setenv("SHREDDER_CACHE_GB", "0.000025")

    def use(key, count=1000):
        time.sleep(0.02)  # the file system's clock is coarse
        return cache.cached_rows(key, count, lambda: [np.ones((count, 1))])

    for key in "abcad":
        use(key)
    assert sorted(path.stem for path in cache.folder().iterdir()) == ["a", "c", "d"]
    assert shredder_json("cache", "--clear")["freed_bytes"] > 24_000
    assert (use("larger than the limit", 5000).sum(), cache.size()) == (5000, 0)
    monkeypatch.setenv("SHREDDER_CACHE_GB", "lots")
    assert "number of gigabytes" in shredder("cache", expect=2).stderr
