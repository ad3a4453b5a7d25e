"""The store's size, and deleting runs by their ids or by conditions."""

import json

import pytest
from helpers import shredder_in_process
from made_up_store import stored_audit, stored_run

import shredder_core
from shredder_core import ShredderError
from shredder_core.runs import pruning
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.tasks import audit_task, run_task
from shredder_core.system.locks import Owner


@pytest.fixture
def runs(store):
    """Four runs, the newest first. The second is Gaussian noise, and the last is years old."""
    methods = ["laplace", "laplace", "gaussian", "laplace"]
    made = [stored_run(store, method=method, seed=seed) for seed, method in enumerate(methods)]
    store.queue.database.write("UPDATE jobs SET created = '2020-01-01T00:00:00+00:00' WHERE id = ?", [made[0].id])
    return [run.id for run in reversed(made)]


def test_the_size_is_shown(store, runs):
    facts = json.loads(shredder_in_process("store", "--json").stdout)
    files = [*store.folder.glob("runs/*"), store.folder / "runs.sqlite", store.folder / "runs.sqlite-wal"]
    assert facts["runs"] == 4
    assert facts["parts"]["runs"] == sum(path.stat().st_size for path in files)
    assert "The store takes" in shredder_in_process("runs").stderr


def test_delete_removes_runs_with_their_audits_and_files(store, runs):
    stored_audit(store, store.report(runs[0]))
    assert "Deleted 2 runs" in shredder_in_process("delete", runs[0][:6], runs[0], runs[1]).stdout
    assert store.queue.ids() == set(runs[2:])
    assert {path.stem for path in (store.folder / "runs").iterdir()} == set(runs[2:])


@pytest.mark.parametrize("unknown", ["zz", "", "*", "../runs"])
def test_one_unknown_id_deletes_nothing(store, runs, unknown):
    assert "There is no run" in shredder_in_process("delete", runs[0], unknown, expect=2).stderr
    assert store.queue.ids() == set(runs)


def test_a_run_that_is_being_attacked_is_spared(store, runs):
    owner = Owner(store.folder)
    store.queue.submit([audit_task(store.report(runs[1]), "standard")], owner.name)
    with pytest.raises(ShredderError, match="being attacked harder"):
        shredder_core.delete_runs(runs)
    assert len(shredder_core.prune_runs(keep=0)) == 3
    assert store.ids(RunQuery()) == (runs[1],)
    owner.release()


@pytest.mark.parametrize(
    ("conditions", "places"),
    [
        ({"keep": 2}, [2, 3]),
        ({"keep": 1, "method": "laplace"}, [2, 3]),
        ({"older_than": 30}, [3]),
        ({"older_than": 30, "keep": 2}, [3]),
        ({"older_than": 30, "keep": 4}, []),
        ({"method": "gaussian"}, [1]),
        ({"status": "failed"}, []),
        ({"scenario": ""}, []),
    ],
)
def test_pruning_deletes_only_what_meets_every_condition(store, runs, conditions, places):
    chosen = [runs[place] for place in places]
    assert shredder_core.prune_runs(**conditions) == chosen
    assert store.queue.ids() == set(runs) - set(chosen)


@pytest.mark.parametrize(
    "conditions", [{}, {"keep": -1}, {"keep": 1.5}, {"older_than": float("nan")}, {"status": "done"}]
)
def test_bad_conditions_delete_nothing(store, runs, conditions):
    with pytest.raises(ShredderError):
        shredder_core.prune_runs(**conditions)
    assert store.queue.ids() == set(runs)


def test_the_command_prunes_only_once_it_is_told_to(store, runs):
    assert "would delete 3 runs" in shredder_in_process("prune", "--keep", 1, "--dry-run").stdout
    assert "add --yes" in shredder_in_process("prune", "--keep", 1, expect=2).stderr
    assert store.queue.ids() == set(runs)
    assert json.loads(shredder_in_process("prune", "--keep", 1, "--yes", "--json").stdout)["runs"] == runs[1:]
    assert store.queue.ids() == {runs[0]}


def cancelled_run(store, seed):
    task = run_task(stored_run(store).request.model_copy(update={"seed": seed}))
    store.queue.submit([task], "test")
    store.queue.cancel(task.id)
    return task.id


def test_only_finished_runs_count_as_kept_unless_a_status_is_given(store):
    cancelled = [cancelled_run(store, seed) for seed in (1, 2)]
    assert shredder_core.prune_runs(keep=1) == []
    assert shredder_core.prune_runs(keep=1, status="cancelled") == cancelled[:1]
    newest = stored_run(store, seed=3)
    assert len(shredder_core.prune_runs(keep=1)) == 2
    assert store.queue.ids() == {newest.id}


def test_a_run_that_changed_after_it_was_chosen_is_spared(store):
    unchanged, retried = (cancelled_run(store, seed) for seed in (1, 2))
    attacked = stored_run(store)
    selection = pruning.select_matching(store, RunQuery(), keep=0)
    assert stored_run(store, seed=2).id == retried
    stored_audit(store, attacked)
    deleted = pruning.delete_selected(store, selection)
    assert (deleted.run_ids, deleted.spared, deleted.file_bytes) == ((unchanged,), (retried, attacked.id), 0)
    assert store.artefacts_file(retried).exists()
