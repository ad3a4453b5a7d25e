"""Finding, sorting and caching runs without reading the whole store."""

import json
import sqlite3
from contextlib import closing

import pytest
from helpers import shredder_in_process
from made_up_reports import LENET, concluded, label

from benchmarks import many_runs
from shredder_core.errors import ShredderError
from shredder_core.runs import job_reports
from shredder_core.runs.queue import ProgressUpdate
from shredder_core.runs.run_list import SORTABLE, RunQuery
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import audit_task, run_task
from shredder_core.spec.request import make_request
from shredder_core.views import run_table


def finish(store, task, report):
    store.queue.submit([task], "test")
    store.queue.end(task.id, "test", "finished", result=report.model_dump_json())


def stored(store, attacker=0.5, **options):
    report = concluded(label(attacker), request=make_request(LENET, **{"method": "laplace"} | options))
    finish(store, run_task(report.request), report)
    return report.id


def ids(reports):
    return [report.id for report in reports]


@pytest.fixture
def parsed(monkeypatch):
    """The ids of the jobs that have been made into reports."""
    seen = []
    make_report = job_reports._report
    monkeypatch.setattr(job_reports, "_report", lambda job: seen.append(job.id) or make_report(job))
    return seen


def test_runs_are_found_by_id_scenario_and_cut_with_the_newest_first(store):
    first, second, third = stored(store), stored(store, cut="conv1"), stored(store, seed=1)
    assert list(store.find_all([first, "missing", third, f"{third}-audit-standard"])) == [third, first]
    assert ids(store.reports_of(LENET.name, LENET.fingerprint)) == [third, second, first]
    assert ids(store.reports_of(LENET.name, LENET.fingerprint, "conv3")) == [third, first]
    assert store.reports_of(LENET.name, "other weights") == []
    assert (second, "conv1", "quick") in store.finished_runs(LENET.name, LENET.fingerprint)
    assert store.values_in_use("cut") == ("conv1", "conv3")


def test_only_the_runs_that_are_asked_for_are_read_and_only_once(store, parsed):
    many_runs.fill(store, concluded(), 60)
    page = ids(store.search(RunQuery(), 20, 5))
    assert page == list(store.ids(RunQuery())[20:25])
    stored(store, seed=99)
    store.find_all(page)
    assert parsed == page


def test_the_cache_follows_what_another_process_does(store):
    request = make_request(LENET, method="laplace")

    def seen():
        return store.reports_of(LENET.name, LENET.fingerprint, "conv3")

    assert seen() == []
    with Store() as other:
        other.queue.submit([run_task(request)], "test")
        assert seen()[0].status == "queued"
        other.queue.claim("test", 99)
        for progress in (0.25, 0.5):
            other.queue.update(request.id, "test", ProgressUpdate("Learning", progress))
            assert seen()[0].progress == progress
        other.queue.end(request.id, "test", "finished", result=concluded(label(0.3)).model_dump_json())
        assert seen()[0].private.best == 0.3
        finish(other, audit_task(seen()[0], "standard"), concluded(label(0.9), effort="standard"))
        assert seen()[0].private.best == 0.9
        other.delete(request.id)
    assert seen() == []


def test_runs_are_sorted_by_the_figure_that_they_show(store):
    low, high, attacked = (stored(store, score, seed=seed) for seed, score in enumerate([0.3, 0.6, 0.2]))
    finish(store, audit_task(store.find(attacked), "standard"), concluded(label(0.9), effort="standard"))
    waiting = run_task(make_request(LENET, seed=9))
    store.queue.submit([waiting], "test")
    assert store.ids(RunQuery(order="private.best")) == (attacked, high, low, waiting.id)
    assert store.ids(RunQuery(order="private.best", descending=False)) == (low, high, attacked, waiting.id)


def test_every_heading_sorts_even_a_store_with_damaged_rows(store):
    whole, damaged = stored(store), stored(store, seed=1)
    store.queue.database.query("UPDATE jobs SET result = '{', payload = '{' WHERE id = ?", [damaged])
    assert {column.order for column in run_table.COLUMNS} - {None} == set(SORTABLE)
    for order in SORTABLE:
        assert ids(store.search(RunQuery(order=order))) == [whole]


def test_the_start_of_several_ids_is_refused(store):
    many_runs.fill(store, concluded(), 17)
    starts = [run_id[0] for run_id in store.ids(RunQuery())]
    with pytest.raises(ShredderError, match="Several runs start with"):
        store.report(max(starts, key=starts.count))


def test_a_store_without_the_indexes_gets_them_and_keeps_its_format(home):
    with Store() as store:
        run_id = stored(store)
        store.queue.database.query("DROP INDEX runs_by_scenario")
    with Store() as store:
        assert ids(store.reports_of(LENET.name, LENET.fingerprint)) == [run_id]
    with closing(sqlite3.connect(home / "runs.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        assert database.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs_by_scenario'").fetchone()


def test_the_command_lists_the_newest_and_its_json_has_all(store, parsed):
    many_runs.fill(store, concluded(), 52)
    every_id = store.ids(RunQuery())
    listed = shredder_in_process("runs")
    assert len(parsed) == 50
    assert [run_id in listed.stdout for run_id in every_id] == [True] * 50 + [False] * 2
    assert "50 of 52 runs" in listed.stderr
    assert every_id[-1] in shredder_in_process("runs", "--all").stdout
    assert tuple(run["id"] for run in json.loads(shredder_in_process("runs", "--json").stdout)) == every_id
    chosen = json.loads(shredder_in_process("runs", "--json", "--method", "laplace", "--limit", 2).stdout)
    assert [run["method"] for run in chosen] == ["laplace", "laplace"]
