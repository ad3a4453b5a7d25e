"""A process that is suspended with Ctrl-Z holds up no other."""

import signal
import subprocess
import sys

import psutil
import pytest
from helpers import started, until
from made_up_store import ARRAYS

from shredder_core.runs.dispatcher import Dispatcher, record_result
from shredder_core.runs.inline import InlineExecutor
from shredder_core.runs.queue import Task
from shredder_core.runs.worker import JobResult

# It starts one job, queues two more, and presses Ctrl-Z in the middle of a write to the database.
SUSPENDED_WHILE_WRITING = """
import signal, sys, time
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.queue import Task
from shredder_core.runs.store import Store

signal.signal(signal.SIGTSTP, signal.SIG_DFL)
store = Store()
dispatcher = Dispatcher(store, None)
dispatcher.submit([Task(name, "test", {}) for name in ("running", "queued", "last")])
store.queue.claim(store.queue.find("running").owner, 1)
with store.queue.database.transaction():
    signal.raise_signal(signal.SIGTSTP)
    time.sleep(0.2)
sys.stdin.read()
"""


@pytest.fixture
def suspended(store, monkeypatch):
    """A suspended process whose running job has the store's only slot."""
    monkeypatch.setenv("SHREDDER_SLOTS", "1")
    with started(SUSPENDED_WHILE_WRITING, command=[sys.executable, "-c"], stdin=subprocess.PIPE) as process:
        until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED, 60)
        yield process


def complete(store, job_id):
    executor = InlineExecutor(store, lambda task, on_progress, threads: JobResult("finished", '"new"'))
    with Dispatcher(store, executor) as dispatcher:
        (job,) = dispatcher.complete([Task(job_id, "test", {})])
    return job


@pytest.mark.timeout(90)
def test_its_slots_are_free_until_it_resumes(store, suspended):
    assert "Suspended" in store.queue.find("running").stage
    assert complete(store, "other").status == "finished"
    suspended.send_signal(signal.SIGCONT)
    until(lambda: not store.queue.find("running").suspended, 60)
    assert store.queue.find("running").status == "running"
    assert store.queue.find("queued").position == 1


@pytest.mark.timeout(90)
def test_its_jobs_can_be_taken_over_or_cancelled_and_its_late_result_changes_nothing(store, suspended):
    old_owner = store.queue.find("running").owner
    assert complete(store, "running").result == '"new"'
    assert store.queue.jobs_to_continue(old_owner) == set()
    record_result(store, "running", old_owner, JobResult("finished", '"old"', artefacts=ARRAYS))
    assert store.queue.find("running").result == '"new"'
    assert not store.artefacts_file("running").exists()
    store.queue.database.write("UPDATE jobs SET status = 'running' WHERE id = 'last'")
    store.queue.cancel("last")
    assert store.queue.find("last").status == "cancelled"
