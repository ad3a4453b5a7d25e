"""The queue: the order in which jobs start, its limits, and who may cancel or delete a job."""

import pytest

from shredder_core import ShredderError
from shredder_core.runs.queue import Task, Visitor
from shredder_core.system.locks import Owner

ANN = Visitor("ann", guest=True)
BOB = Visitor("bob", guest=True)
HOST = Visitor("host")


@pytest.fixture
def queue(store):
    return store.queue


@pytest.fixture
def owner(store):
    """The name of a living owner of jobs."""
    living = Owner(store.folder)
    yield living.name
    living.release()


@pytest.fixture
def submit(queue, owner):
    """A function that submits, for a visitor, a job with each of some ids."""

    def submit_jobs(visitor, *ids, **options):
        queue.submit([Task(job_id, "test", {}, **options) for job_id in ids], owner, visitor)

    return submit_jobs


@pytest.fixture
def finish_next(queue, owner):
    """A function that starts the next job, finishes it, and returns its id."""

    def finish():
        task = queue.claim(owner, slots=1)
        queue.end(task.id, owner, "finished")
        return task.id

    return finish


def test_visitors_take_turns_and_share_identical_jobs(queue, submit, finish_next):
    submit(ANN, "a0", "a1", "a2", "a3", "a4", "a5")
    assert [finish_next() for _ in range(2)] == ["a0", "a1"]
    submit(BOB, "b0", "a5", "b1")
    assert [finish_next() for _ in range(6)] == ["a2", "b0", "a3", "a5", "a4", "b1"]
    assert queue.active() == []


def test_visitors_who_keep_submitting_hold_nobody_up(submit, finish_next):
    submit(HOST, "h0", "h1", "h2")
    for name in "xyz":
        submit(Visitor(name), f"{name}0")
    served = []
    for number in range(1, 13):
        name = finish_next()[0]
        served.append(name)
        if name != "h":
            submit(Visitor(name), f"{name}{number}")
    assert served == list("hxyz" * 3)


def test_the_queue_is_bounded_and_a_refusal_adds_nothing(queue, submit, monkeypatch):
    monkeypatch.setattr("shredder_core.runs.queue.MAX_WAITING", 45)
    submit(ANN, *map(str, range(40)))
    with pytest.raises(ShredderError, match="each visitor may have 40"):
        submit(ANN, "more")
    with pytest.raises(ShredderError, match="at most 45 jobs"):
        submit(BOB, *"uvwxyz")
    submit(BOB, *"vwxyz", "0")
    assert len(queue.active()) == 45


def test_a_guest_cannot_cancel_someone_elses_job(queue, submit):
    submit(ANN, "job")
    with pytest.raises(ShredderError, match="someone else's"):
        queue.cancel("job", BOB)
    assert queue.find("job").status == "queued"


def test_a_shared_job_goes_on_until_its_last_asker_cancels(store, queue, submit):
    submit(ANN, "job")
    submit(BOB, "job")
    queue.cancel("job", ANN)
    assert queue.find("job").status == "queued"
    queue.cancel("job", BOB)
    assert queue.find("job").status == "cancelled"
    store.delete("job", BOB)
    assert queue.find("job") is None


def test_only_the_host_can_delete_a_job_that_two_guests_asked_for(store, queue, submit, finish_next):
    submit(ANN, "job")
    finish_next()
    submit(BOB, "job")
    for guest in (ANN, BOB):
        with pytest.raises(ShredderError, match="not yours alone"):
            store.delete("job", guest)
    store.delete("job", HOST)
    assert queue.jobs("test") == []
    assert queue.database.query("SELECT * FROM askers") == []


@pytest.mark.parametrize(
    ("status", "first_asker_still_waits"), [("interrupted", True), ("cancelled", False), ("failed", False)]
)
def test_retrying_a_job_does_not_take_it_from_its_first_asker(
    store, queue, owner, submit, status, first_asker_still_waits
):
    submit(ANN, "job")
    queue.end("job", owner, status)
    submit(BOB, "job")
    cancelled = queue.cancel("job", BOB)
    assert cancelled != first_asker_still_waits
    queue.end("job", owner, "finished")
    with pytest.raises(ShredderError, match="not yours alone"):
        store.delete("job", BOB)


def test_a_wide_job_waits_for_its_slots_and_a_remote_one_takes_none(queue, owner, submit):
    def claim():
        return queue.claim(owner, slots=2, cluster_slots=1)

    submit(HOST, "narrow")
    submit(HOST, "wide", width=2)
    submit(HOST, "later")
    submit(HOST, "remote", "second remote", remote=True)
    assert claim().id == "narrow"
    assert claim().id == "remote"
    assert claim() is None
    queue.end("narrow", owner, "finished")
    assert claim().id == "wide"
    assert claim() is None
