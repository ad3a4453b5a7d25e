"""A check never passes because the result of an audit or an attack has gone missing."""

import pytest
from made_up_reports import plugin_attack
from made_up_store import change_row, finish, stored_audit, stored_run

from shredder_core.api.checks import check_stored
from shredder_core.runs.dispatcher import record_result
from shredder_core.runs.job import Task
from shredder_core.runs.repair import all_damage
from shredder_core.runs.tasks import audit_task, likelihood_task, repeats_task, run_task
from shredder_core.runs.worker import JobResult


@pytest.fixture
def run(store):
    return stored_run(store)


def check(store, run):
    return check_stored(store, store.finished(run.id), {"max_attacker": 0.7})


def assert_doubted(store, run, words):
    result = check(store, run)
    assert result.limits[0].outcome == "inconclusive"
    assert words in result.warnings[0]
    assert store.reports() == list(store.find_all([run.id]).values()) == [store.find(run.id)]


def stored_attack(store, run, score=0.9, revision=1):
    pending = plugin_attack(None).model_dump()
    task = Task(f"{run.id}-attack-{revision}", "attack", {"run": run.id, "attack": pending})
    finish(store, task, plugin_attack(score))
    return task


def reopen(store, task):
    store.queue.submit([task], "test", repairs={task.id})


def repair_with_another_defence(store, run):
    """The queue is used directly, since `submit` would end the active jobs of "test", which is no process."""
    store.queue._reopen(run_task(run.request), "test", 0)
    other = run.model_copy(update={"settings": {"scale": 9}})
    record_result(store, run.id, "test", JobResult("finished", other.model_dump_json()))


def test_a_harder_audit_is_a_doubt_while_it_is_under_way(store, run):
    task = audit_task(run, "standard")
    store.queue.submit([task], "test")
    assert_doubted(store, run, "standard audit is queued")
    store.queue.claim("test", 99)
    assert_doubted(store, run, "standard audit is running")
    store.queue.end(task.id, "test", "cancelled")
    assert check(store, run)


def test_a_harder_audit_is_a_doubt_while_it_is_repaired_even_by_a_dead_process(store, run):
    stored_audit(store, run)
    reopen(store, audit_task(run, "standard"))
    assert_doubted(store, run, "standard audit is being repaired")
    store.queue._dead_owners.add("test")
    assert check(store, run).limits[0].outcome == "inconclusive"
    store.queue.recover()
    assert check(store, run).limits[0].outcome == "fail"


@pytest.mark.parametrize("state", ["finished", "queued for repair", "running"])
def test_an_audit_of_a_replaced_defence_is_a_doubt_until_it_has_been_made_again(store, run, state):
    task = audit_task(run, "standard")
    audited = run.model_copy(update={"effort": "standard"})
    if state == "running":
        store.queue.submit([task], "test")
        store.queue.claim("test", 99)
    else:
        finish(store, task, audited)
    if state == "queued for repair":
        reopen(store, task)
    repair_with_another_defence(store, run)
    if state == "running":
        record_result(store, task.id, "test", JobResult("finished", audited.model_dump_json()))
    store.queue.cancel(task.id)
    assert_doubted(store, run, "before its repair")
    assert all_damage(store) == {}
    reopen(store, task)
    store.queue.cancel(task.id)
    assert_doubted(store, run, "before its repair")
    reopen(store, task)
    record_result(store, task.id, "test", JobResult("finished", audited.model_dump_json()))
    assert check(store, run)


def test_no_attack_on_a_replaced_defence_keeps_its_result(store, run):
    extras = [repeats_task(run), likelihood_task(run, [0])]
    for task in extras:
        finish(store, task, run)
    stored_attack(store, run)
    repair_with_another_defence(store, run)
    assert [job.result for job in store.queue.follow_ups(run.id)] == [None] * 3
    assert_doubted(store, run, "before its repair")
    stored_attack(store, run, 0.3, revision=2)
    assert check(store, run)


@pytest.mark.parametrize(
    "change", [("{", "", "payload"), ("private label", "input", "payload"), ("0.9", "0.1"), ("att", "itt", "kind")]
)
def test_a_damaged_plugin_attack_is_a_doubt(store, run, change):
    change_row(store, stored_attack(store, run).id, *change)
    assert_doubted(store, run, "is damaged")


@pytest.mark.parametrize("make_task", [repeats_task, lambda run: audit_task(run, "standard")])
def test_any_other_damaged_follow_up_is_a_doubt(store, run, make_task):
    task = make_task(run)
    finish(store, task, run)
    change_row(store, task.id, task.kind, "other", "kind")
    assert_doubted(store, run, "is damaged")
