"""The store of runs: their states, finding and deleting them, and damaged or foreign files."""

import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from shredder_core import ShredderError
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task, timing_task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.files import scratch_path
from shredder_core.system.locks import Owner

REQUESTS = [make_request(find_scenario("lenet-mnist"), seed=seed) for seed in range(3)]
TASKS = [run_task(request) for request in REQUESTS]
FIRST, SECOND, THIRD = (task.id for task in TASKS)


@pytest.fixture
def owners(store):
    """Two living owners of jobs, as if two processes used the store."""
    pair = Owner(store.folder), Owner(store.folder)
    yield pair
    for owner in pair:
        owner.release()


def finish(store, owner, index=0):
    """Store one of the requests as a finished run, without running it."""
    store.queue.submit([TASKS[index]], owner.name)
    store.save_artefacts(TASKS[index].id, {"sample.input": np.arange(3)})
    store.queue.end(TASKS[index].id, owner.name, "finished", result=Report.pending(REQUESTS[index]).model_dump_json())


def test_jobs_start_in_order_under_one_limit(store, owners):
    one, other = (owner.name for owner in owners)
    store.queue.submit(TASKS[:2], one)
    store.queue.submit(TASKS[1:], other)
    assert [store.report(task.id).queue_position for task in TASKS] == [1, 2, 3]
    assert store.queue.claim(other, 2) is None
    assert store.queue.claim(one, 1).id == FIRST
    assert store.queue.claim(one, 1) is None
    assert store.queue.claim(other, 3).id == THIRD
    assert [store.report(task.id).queue_position for task in TASKS] == [None, 1, None]


def test_a_finished_request_is_not_queued_again(store, owners):
    finish(store, owners[0])
    store.queue.submit(TASKS[:1], owners[1].name)
    assert [report.status for report in store.reports()] == ["finished"]


def test_a_dead_owners_jobs_are_interrupted_and_can_be_retried(store, owners):
    store.queue.submit(TASKS[:2], owners[0].name)
    store.queue.submit(TASKS[2:], owners[1].name)
    store.queue.claim(owners[0].name, 1)
    owners[0].release()
    store.queue.recover()
    assert [store.report(task.id).status for task in TASKS] == ["interrupted", "interrupted", "queued"]
    store.queue.submit(TASKS[:1], owners[1].name)
    assert store.report(FIRST).queue_position == 2
    assert store.report(FIRST).error is None
    assert len(store.reports()) == 3


def test_cancelling_ends_a_queued_job_and_flags_a_running_one(store, owners):
    store.queue.submit(TASKS[:2], owners[0].name)
    store.queue.claim(owners[0].name, 1)
    assert store.queue.jobs_to_continue(owners[0].name) == {FIRST}
    store.queue.cancel(FIRST)
    store.queue.cancel(SECOND)
    assert store.queue.jobs_to_continue(owners[0].name) == set()
    assert store.report(SECOND).status == "cancelled"
    with pytest.raises(ShredderError, match="Cancel it first"):
        store.delete(FIRST)


def test_deleting_removes_the_file_too(store, owners):
    finish(store, owners[0])
    store.delete(FIRST)
    assert store.reports() == []
    assert list((store.folder / "runs").iterdir()) == []


def test_a_run_is_found_by_the_start_of_its_id(store, owners):
    finish(store, owners[0])
    assert store.report(FIRST[:4]).id == FIRST


@pytest.mark.parametrize("run_id", ["%", "' OR 1=1 --", "../x", ""])
def test_an_id_is_never_read_as_a_pattern_sql_or_a_path(store, owners, run_id):
    finish(store, owners[0])
    with pytest.raises(ShredderError, match=f"The latest are: {FIRST}"):
        store.report(run_id)


def test_a_damaged_run_is_named_and_the_others_still_open(store, owners):
    for index in range(3):
        finish(store, owners[0], index)
    (store.folder / "runs" / f"{FIRST}.safetensors").write_bytes(b"torn")
    store.queue.database.query("UPDATE jobs SET result = '{' WHERE id = ?", [SECOND])
    with pytest.raises(ShredderError, match=f"{FIRST} is missing or damaged"):
        store.artefacts(FIRST, "sample")
    assert "damaged" in store.report(SECOND).error
    assert store.artefacts(THIRD, "sample")["input"].tolist() == [0, 1, 2]


def test_a_newer_store_is_refused_untouched(home):
    path = home / "runs.sqlite"
    connection = sqlite3.connect(path)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    before = path.read_bytes()
    with pytest.raises(ShredderError, match="newer Shredder"):
        Store()
    assert path.read_bytes() == before


def test_a_file_that_is_no_store_is_refused_untouched(home):
    (home / "runs.sqlite").write_text("notes " * 100)
    with pytest.raises(ShredderError, match="damaged"):
        Store()
    assert (home / "runs.sqlite").read_text() == "notes " * 100


def test_timing_goes_first_and_runs_alone(store, owners):
    owner = owners[0].name
    timing = timing_task(find_scenario("lenet-mnist"))
    store.queue.submit(TASKS[:2], owner)
    store.queue.claim(owner, 4)
    store.queue.submit([timing], owner)
    assert store.queue.claim(owner, 4) is None
    store.queue.end(FIRST, owner, "finished")
    assert store.queue.claim(owner, 4) == timing
    assert store.queue.claim(owner, 4) is None
    store.queue.end(timing.id, owner, "finished")
    assert store.queue.claim(owner, 4).id == SECOND


def test_opening_the_store_removes_the_scratch_files_of_dead_processes(home):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        ended.wait()
    (home / "scenarios" / f".{ended.pid}.a.partial" / "source").mkdir(parents=True)
    ours = scratch_path(home / "scenarios")
    ours.touch()
    with Store():
        assert list((home / "scenarios").iterdir()) == [ours]
