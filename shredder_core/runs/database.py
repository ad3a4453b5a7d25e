"""The SQLite file that is both the queue and the record of runs."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from shredder_core.errors import ShredderError

FORMAT = 1
_LOCK_TIMEOUT_SECONDS = 30.0
_RETRY_SECONDS = 0.02

# `jobs` has a row for each job, from its submission until it is deleted.
#
#   payload  The task's arguments, as JSON.
#   result   JSON: the final result, or the result so far while the job runs.
#   ticket   The order of arrival: each job gets a higher number than every job in the table.
#   turn     The round in which the job may start. Each asker gets one job a round, so a visitor who submits forty
#            jobs does not hold up one who submits a single job. Jobs start in order of turn, then of ticket.
#   width    How many of the machine's slots the job takes while it runs (see system/cores.py).
#   remote   1 if it runs on a Dask cluster, where it takes none of the machine's slots.
#   owner    The process that submitted the job, and alone may start it (see system/locks.py).
#   cancel   1 once someone has asked to cancel a running job. Its owner then stops it.
#
# `askers` has a row for each job and each asker of it, since identical requests share one job. It decides whose
# turns a job uses, and who may cancel or delete it.
#
#   visitor  A visitor of the dashboard, or the job's owner if a command or the API submitted it.
#   waiting  0 if the visitor asked only for an earlier attempt that failed or was cancelled. They cannot cancel
#            the retry, but a guest still cannot delete its result without them.
_SCHEMA = (
    """CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        payload TEXT NOT NULL,
        status TEXT NOT NULL,
        result TEXT,
        error TEXT,
        stage TEXT,
        progress REAL NOT NULL DEFAULT 0,
        created TEXT NOT NULL,
        ticket INTEGER NOT NULL,
        turn INTEGER NOT NULL,
        width INTEGER NOT NULL,
        remote INTEGER NOT NULL,
        owner TEXT NOT NULL,
        cancel INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX jobs_by_status ON jobs (status, turn, ticket)",
    """CREATE TABLE askers (
        job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
        visitor TEXT NOT NULL,
        waiting INTEGER NOT NULL,
        PRIMARY KEY (job, visitor)
    )""",
    "CREATE INDEX askers_by_visitor ON askers (visitor)",
    f"PRAGMA user_version = {FORMAT}",
)


def json_field(column: str, path: str) -> str:
    """Return the SQL for a value inside a column of JSON. It is NULL if the column is damaged."""
    return f"CASE WHEN json_valid({column}) THEN json_extract({column}, '$.{path}') END"


# These only make queries fast, so they are no part of the format: SQLite keeps them up to date for any version of
# Shredder. A row's later columns lie behind its long `result`, so each index holds all that its queries read.
_INDEXES = {
    "jobs_by_kind": "jobs (kind, ticket, id, status)",
    "jobs_by_id": "jobs (id, status, ticket, created, owner)",
    "runs_by_scenario": "jobs (kind, {}, ticket, id, status) WHERE kind = 'run'".format(
        ", ".join(json_field("payload", name) for name in ("scenario", "fingerprint", "cut"))
    ),
}


class StoreError(ShredderError):
    """The store cannot be read or written."""


class Revision(NamedTuple):
    """Two counters, of which at least one changes with each write to the database."""

    other_connections: int
    this_connection: int


class Database:
    """One connection, shared by a process's threads. Other processes may use the file at the same time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._as_store_error():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
        self._connection.row_factory = sqlite3.Row
        try:
            self._prepare()
        except ShredderError:
            self.close()
            raise

    def query(self, statement: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """Execute one statement, and return all of its rows."""
        with self._lock, self._as_store_error():
            return self._connection.execute(statement, values).fetchall()

    def revision(self) -> Revision:
        """Return a value that changes whenever this process or another writes to the database."""
        with self._lock:
            return Revision(self.query("PRAGMA data_version")[0][0], self._connection.total_changes)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other threads and processes from writing during the block, and undo its writes if it raises."""
        with self._lock:
            self.query("BEGIN IMMEDIATE")
            try:
                yield
                self.query("COMMIT")
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _prepare(self) -> None:
        """Check the file's format, set the connection up, and create the tables if the file is empty."""
        stored_format = self._stored_format()
        if stored_format > FORMAT:
            raise StoreError(
                f"The store in {self._path.parent} was written by a newer Shredder (format {stored_format}; this one "
                f"reads up to {FORMAT}). It is untouched. Upgrade Shredder, or set SHREDDER_HOME to another folder."
            )
        self._use_write_ahead_log()
        self.query("PRAGMA foreign_keys = ON")
        if stored_format == 0:
            with self.transaction():
                if self._stored_format() == 0:  # Another process may have created the tables in the meantime.
                    for statement in _SCHEMA:
                        self.query(statement)
        existing = {row["name"] for row in self.query("SELECT name FROM sqlite_master WHERE type = 'index'")}
        with suppress(StoreError):  # A store on a full disk must still open, so that runs can be deleted.
            for name in _INDEXES.keys() - existing:
                self.query(f"CREATE INDEX IF NOT EXISTS {name} ON {_INDEXES[name]}")

    def _stored_format(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def _use_write_ahead_log(self) -> None:
        """Let readers and a writer work at once. SQLite does not wait for its lock in this statement, so retry."""
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while True:
            try:
                self.query("PRAGMA journal_mode = WAL")
                return
            except StoreError as error:
                busy = getattr(error.__cause__, "sqlite_errorname", "") == "SQLITE_BUSY"
                if not busy or time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        """Turn an error of the system or of SQLite into a StoreError that gives a remedy."""
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                remedy = "The file is damaged: restore it from a backup, move it away"
            else:
                remedy = "Check that the folder can be written and that the disk has room"
            raise StoreError(
                f"Cannot use the store {self._path}: {error}. {remedy}, or set SHREDDER_HOME to another folder."
            ) from error
