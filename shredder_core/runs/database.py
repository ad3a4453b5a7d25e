"""The SQLite file that is both the queue and the record of runs."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shredder_core.errors import ShredderError

FORMAT = 1
_PATIENCE = 30.0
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


class StoreError(ShredderError):
    """The store cannot be read or written."""


class Database:
    """One connection, shared by a process's threads. Other processes may use the file at the same time."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(path, _PATIENCE, isolation_level=None, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        try:
            self._open()
        except ShredderError:
            self.close()
            raise

    def _open(self) -> None:
        if (found := self._format()) > FORMAT:
            raise StoreError(
                f"The store in {self._path.parent} was written by a newer Shredder (format {found}; this one "
                f"reads up to {FORMAT}). It is untouched. Upgrade Shredder, or set SHREDDER_HOME to another folder."
            )
        deadline = time.monotonic() + _PATIENCE
        # Changing the journal is the one statement for which SQLite does not wait its turn.
        while True:
            try:
                self.query("PRAGMA journal_mode = WAL")
                break
            except StoreError as error:
                if getattr(error.__cause__, "sqlite_errorname", "") != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
        self.query("PRAGMA foreign_keys = ON")
        if found == 0:
            with self.transaction():
                for statement in _SCHEMA if self._format() == 0 else ():
                    self.query(statement)

    def _format(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def query(self, statement: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    def version(self) -> tuple[int, int]:
        """Changes whenever this process or another has written."""
        with self._lock:
            return self.query("PRAGMA data_version")[0][0], self._connection.total_changes

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """No other process writes between what is read and what is written in here."""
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

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            code = getattr(error, "sqlite_errorname", "")
            remedy = "Check that the folder can be written and that the disk has room"
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                remedy = "The file is damaged: restore it from a backup, move it away"
            raise StoreError(
                f"Cannot use the store {self._path}: {error}. {remedy}, or set SHREDDER_HOME to another folder."
            ) from error
