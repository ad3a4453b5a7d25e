"""Damage to the store is named, and asking for a run again repairs it without ever losing its figures."""

import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ROOT, shredder_in_process
from made_up_store import ARRAYS, change_row, stored_audit, stored_run

import shredder_core
from shredder_core import ShredderError
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.inline import InlineExecutor
from shredder_core.runs.planning import harder_audit
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.runs.worker import JobResult


def run_again(store, run, *results):
    """Ask for a run, with a worker that gives these results. Returns the ids of the jobs that it was given."""
    remaining, given = iter(results), []

    def work(task, on_progress, threads):
        given.append(task.id)
        return next(remaining)

    with Dispatcher(store, InlineExecutor(store, work)) as dispatcher:
        dispatcher.complete_runs([run.request])
    return given


def success(report):
    return JobResult("finished", report.model_dump_json(), artefacts=ARRAYS)


def truncate(path, size=100):
    path.write_bytes(path.read_bytes()[:size])


def test_a_real_run_with_a_truncated_file_is_repaired_with_the_same_figures(tiny, store, tmp_path):
    before = shredder_core.run(tiny, method="laplace")
    truncate(store.artefacts_file(before.id))
    with pytest.raises(ShredderError, match="To repair it, run: shredder run tiny"):
        shredder_core.export_traffic(before, tmp_path / "sent.npz")
    after = shredder_core.run(tiny, method="laplace")
    assert after.model_dump(exclude={"created", "seconds"}) == before.model_dump(exclude={"created", "seconds"})
    assert "z_test" in shredder_core.export_traffic(after, tmp_path / "sent.npz")


@pytest.mark.parametrize(
    "damage",
    [
        lambda store, run: store.artefacts_file(run.id).unlink(),
        lambda store, run: change_row(store, run.id),
        lambda store, run: change_row(store, run.id, '"seed": 0', '"seed": 4', "payload"),
        lambda store, run: change_row(store, run.id, "{", "", "payload"),
        lambda store, run: change_row(store, run.id, "finished", "finishec", "status"),
    ],
    ids=["file", "figure", "request", "unreadable request", "status"],
)
def test_damage_is_found_and_running_again_repairs_it(store, damage):
    run = stored_run(store)
    assert run_again(store, run) == []
    damage(store, run)
    assert run.id in shredder_in_process("store", "--verify", expect=1).stdout
    assert run_again(store, run, success(run)) == [run.id]
    assert store.reports() == [run.model_copy(update={"created": store.report(run.id).created})]
    assert shredder_core.describe_store(verify=True)["damaged"] == {}


@pytest.mark.parametrize("result", [JobResult("failed", error="No memory."), JobResult("cancelled")])
def test_a_repair_that_does_not_finish_keeps_the_figures_and_says_so(store, result):
    run = stored_run(store)
    truncate(store.artefacts_file(run.id))
    with pytest.raises(ShredderError, match=f"not repaired, and keeps its figures.*{result.error or 'cancelled'}"):
        run_again(store, run, result)
    assert store.report(run.id) == run


def test_a_repair_whose_process_dies_keeps_the_figures(store):
    run = stored_run(store)
    store.queue.submit([run_task(run.request)], "dead", repairs={run.id})
    assert store.report(run.id).status == "queued"
    assert shredder_core.get_run(run.id) == run


def test_a_repaired_run_is_audited_again_only_if_it_learned_another_defence(store):
    run = stored_run(store)
    audit_id = stored_audit(store, run)
    audited = store.report(run.id)
    truncate(store.artefacts_file(run.id))
    assert run_again(store, run, success(run)) == [run.id]
    truncate(store.artefacts_file(run.id))
    other = run.model_copy(update={"settings": {"scale": 9}})
    assert run_again(store, run, success(other), success(audited)) == [run.id, audit_id]
    assert store.report(run.id).effort == "standard"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_cancelled_repair_with_another_form_of_the_task_neither_damages_nor_clears_a_row(store, is_damaged):
    run = stored_run(store)
    if is_damaged:
        change_row(store, run.id)
    task = run_task(run.request)
    store.queue.submit([replace(task, payload=dict(reversed(task.payload.items())))], "test", repairs={run.id})
    store.queue.cancel(run.id)
    assert store.queue.find(run.id).damaged == is_damaged


@pytest.mark.parametrize("number", [errno.EACCES, errno.EMFILE, errno.ESTALE])
def test_a_file_that_the_system_will_not_read_is_not_repaired(store, monkeypatch, number):
    run = stored_run(store)
    real_open = Path.open

    def call_it_missing(*arguments):
        raise FileNotFoundError("safetensors says this whatever the cause.")

    def refuse(path, *arguments, **options):
        if path.suffix == ".safetensors":
            raise OSError(number, "Not now")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr("shredder_core.system.arrays.safe_open", call_it_missing)
    monkeypatch.setattr(Path, "open", refuse)
    for use in (lambda: run_again(store, run), lambda: store.artefacts(run.id, "defence")):
        with pytest.raises(ShredderError, match=r"Cannot read .*Not now"):
            use()
    assert store.report(run.id) == run


def test_an_audits_file_is_repaired_by_asking_for_the_run_or_the_audit(store):
    run = stored_run(store)
    audit_id = stored_audit(store, run)
    audited = store.report(run.id)
    assert harder_audit(store, audited, "standard") is None
    truncate(store.artefacts_file(audit_id))
    assert harder_audit(store, audited, "standard").id == audit_id
    assert run_again(store, run, success(audited)) == [audit_id]
    assert shredder_core.describe_store(verify=True)["damaged"] == {}


def test_a_changed_digit_in_a_store_of_release_1_is_named_once_it_has_been_opened(home):
    shutil.copytree(ROOT / "tests/fixtures/v1/store", home, dirs_exist_ok=True)
    with Store() as store:
        change_row(store, "555c656b00", '"defended":0.', '"defended":0.1')
    report = shredder_core.get_run("555c")
    assert report.accuracy.defended is None
    assert "555c656b00 in runs.sqlite is damaged" in report.error
    assert "555c656b00 in runs.sqlite is damaged" in shredder_in_process("runs").stderr


def test_a_row_that_is_not_even_text_is_named_and_can_be_deleted(store):
    whole, broken = stored_run(store), stored_run(store, seed=1)
    store.queue.database.write("UPDATE jobs SET payload = CAST(x'ff7b' AS TEXT) WHERE id = ?", [broken.id])
    listed = shredder_in_process("runs")
    assert whole.id in listed.stdout
    assert f"shredder delete {broken.id}" in listed.stderr
    assert "damaged" in shredder_in_process("show", broken.id, expect=2).stderr
    assert shredder_core.delete_runs(broken.id[:6]) == [broken.id]


@pytest.mark.parametrize(("size", "word"), [(None, "missing"), (0, "empty"), (5000, "damaged")])
def test_a_lost_database_is_named_and_nothing_is_touched(home, size, word):
    with Store() as store:
        stored_run(store)
    path = home / "runs.sqlite"
    if size is None:
        path.unlink()
    else:
        truncate(path, size)
    assert f"runs.sqlite is {word}" in shredder_in_process("runs", expect=2).stderr
    assert (path.stat().st_size if path.exists() else None) == size
    path.unlink(missing_ok=True)
    (home / "runs").rename(home / "old")
    assert "No runs yet" in shredder_in_process("runs").stdout


def test_files_that_the_database_does_not_list_are_named_and_can_be_pruned(store):
    store.save_artefacts("0123456789", ARRAYS)
    listed = shredder_in_process("runs")
    assert "No runs yet" not in listed.stdout
    assert "1 file" in listed.stderr
    run = stored_run(store)
    shredder_in_process("prune", "--unlisted", "--yes")
    assert list((store.folder / "runs").iterdir()) == [store.artefacts_file(run.id)]


@pytest.mark.parametrize("damage", [truncate, lambda path: path.unlink()], ids=["truncated", "missing"])
def test_a_scenario_with_a_damaged_manifest_is_listed_as_damaged(home, damage, caplog):
    shutil.copytree(ROOT / "tests/fixtures/v1/store/scenarios", home / "scenarios")
    damage(home / "scenarios" / "digits" / "scenario.json")
    ready = shredder_core.list_scenarios()
    assert all(scenario["cuts"] for scenario in ready)
    assert "digits is damaged" in caplog.text
    assert shredder_core.list_scenarios(include_damaged=True)[-1]["damaged"]
    assert "digits is damaged" in shredder_in_process("scenarios").stdout
    as_json = shredder_in_process("scenarios", "--json")
    assert len(json.loads(as_json.stdout)) == len(ready)
    assert "digits is damaged" in as_json.stderr
    shredder_core.remove_scenario("digits")
    assert list((home / "scenarios").iterdir()) == []
