"""Stores on disks that are full, read-only or on the network, and under an old SQLite."""

import errno
import os
import re
import resource
import shutil
import sqlite3
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import COMMAND, ROOT, shredder, shredder_in_process
from made_up_store import stored_run

import shredder_core
from shredder_core import ShredderError
from shredder_core.runs import connection, database
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.runs.worker import error_message
from shredder_core.system import disks


@pytest.fixture
def run(home):
    """A finished run, in a store that no connection has open."""
    with Store() as store:
        return stored_run(store)


def make_read_only(patch):
    """Permissions do not bind root, as whom tests may run."""
    patch.setattr(os, "access", lambda path, mode: False)


def journal_mode(store):
    return store.queue.database.query("PRAGMA journal_mode")[0][0]


def test_a_full_disk_can_be_read_and_its_scenarios_removed(home):
    shutil.copytree(ROOT / "tests/fixtures/v1/store", home, dirs_exist_ok=True)
    no_room = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))}
    assert "555c656b00" in shredder("runs", **no_room).stdout
    assert "Removed digits" in shredder("remove", "digits", **no_room).stdout


def test_a_run_is_deleted_from_a_full_disk_with_the_room_that_its_file_leaves(home, run, monkeypatch):
    with Store() as store:
        orphan = run_task(run.request.model_copy(update={"seed": 1}))
        store.queue.submit([orphan], "dead")

    def open_if_there_is_room(path):
        if any((home / "runs").iterdir()):
            raise connection.NoRoomError("The disk is full.")
        return connection.open_for_writing(path)

    monkeypatch.setattr(database, "open_for_writing", open_if_there_is_room)
    assert shredder_core.get_run(orphan.id).status == "interrupted"
    shredder_core.delete_runs([orphan.id, run.id])
    assert shredder_core.list_runs() == []


def test_a_delete_that_removes_the_file_but_not_the_row_says_so(run, monkeypatch):
    def no_room(path):
        raise connection.NoRoomError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(database, "open_for_writing", no_room)
        with pytest.raises(ShredderError, match=r"lost 1 file, but is still listed.*The disk is full"):
            shredder_core.delete_runs(run)
    assert shredder_core.delete_runs(run) == [run.id]


def test_a_read_only_store_answers_what_it_has_and_refuses_the_rest(home, run, monkeypatch):
    before = (home / "runs.sqlite").read_bytes()
    make_read_only(monkeypatch)
    assert shredder_core.run("lenet-mnist", method="laplace") == run
    assert shredder_core.check(run, max_loss=2)
    with pytest.raises(ShredderError, match="is read-only"):
        shredder_core.run("lenet-mnist", method="gaussian")
    assert "is read-only" in shredder_in_process("delete", run.id, expect=2).stderr
    assert (home / "runs" / f"{run.id}.safetensors").exists()
    assert (home / "runs.sqlite").read_bytes() == before


def test_an_open_store_sees_new_runs_while_read_only_and_writes_once_it_may(run, monkeypatch):
    make_read_only(monkeypatch)
    with Store() as reader:
        assert reader.reports() == [run]
        monkeypatch.setattr(os, "access", lambda path, mode: True)
        with Store() as writer:
            newer = stored_run(writer, seed=1)
        make_read_only(monkeypatch)
        assert reader.reports() == [newer, run]
        monkeypatch.setattr(os, "access", lambda path, mode: True)
        reader.delete(run.id)
        assert reader.reports() == [newer]


def test_a_read_only_copy_is_never_read_without_the_runs_in_its_log(store, tmp_path, monkeypatch):
    store.queue.database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    stored_run(store)
    copy = shutil.copytree(store.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("cache", "runs", "*-shm"))
    make_read_only(monkeypatch)
    with pytest.raises(ShredderError, match="copy it to a folder of your own"):
        Store(copy)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="This system has no device that is always full.")
def test_full_standard_output_is_not_blamed_on_the_store(run):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "show", run.id, "--json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert re.fullmatch(r"Error: The disk that standard output goes to is full\..*\n", done.stderr)


def test_a_full_disk_is_named_by_the_file_that_failed(home, tmp_path):
    def message(path):
        with pytest.raises(OSError, match="No space") as caught, disks.writing_to(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        return error_message(caught.value)

    assert "shredder prune" in message(home / "runs" / "a")
    assert f"holds {(home / 'cache').resolve()} is full" in message(home / "cache" / "a")
    assert str(tmp_path / "out") in message(tmp_path / "out")
    assert "SHREDDER_HOME" not in message(tmp_path / "out")


@pytest.mark.parametrize(("kind", "mode"), [("nfs4", "delete"), ("fuse.sshfs", "delete"), ("ext4", "wal")])
def test_a_store_on_the_network_leaves_the_write_ahead_log(home, run, monkeypatch, kind, mode):
    places = [("/", "ext4"), (home, "autofs"), (home, kind), (f"{home}-other", "nfs")]
    mounts = [SimpleNamespace(mountpoint=str(place), fstype=name, opts="rw") for place, name in places]
    monkeypatch.setattr(disks.psutil, "disk_partitions", lambda all: mounts)
    with Store() as store, Store() as other:
        assert journal_mode(store) == mode
        assert [stored_run(store, seed=1), run] == other.reports()


def test_the_journal_can_be_chosen_and_changes_only_when_the_store_is_not_in_use(store, monkeypatch):
    run = stored_run(store)
    monkeypatch.setenv("SHREDDER_JOURNAL", "rollback")
    with Store() as other:
        assert journal_mode(other) == "wal"
    store.queue.database.close()
    with Store() as other:
        assert journal_mode(other) == "delete"
        assert other.reports() == [run]
    monkeypatch.setenv("SHREDDER_JOURNAL", "fast")
    assert "must be wal or rollback" in shredder_in_process("runs", expect=2).stderr


def test_a_folders_name_is_not_read_as_part_of_an_address(tmp_path):
    folder = tmp_path / "a b?mode=memory#%41"
    with Store(folder):
        assert (folder / "runs.sqlite").stat().st_size > 0


def test_an_sqlite_that_is_too_old_is_named(home, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    assert "needs SQLite 3.24 or later" in shredder_in_process("runs", expect=2).stderr


def test_no_statement_needs_a_later_sqlite():
    later = re.compile(r'"[^"\n]*(RETURNING|ON CONFLICT DO|NULLS (FIRST|LAST)|->>| FILTER \(| OVER \()')
    assert [path.name for path in ROOT.glob("shredder_core/runs/*.py") if later.search(path.read_text("utf-8"))] == []
