"""The SQLite file that is both the queue and the record of runs. schema.py has its tables."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from shredder_core.runs.connection import (
    NotWritableError,
    StoreError,
    as_store_error,
    log_files,
    open_for_reading,
    open_for_writing,
)

# The file is made smaller only if more than this share of it is unused.
_MAX_UNUSED_SHARE = 0.25


class Revision(NamedTuple):
    """Counters, of which at least one changes with each write to the database."""

    other_connections: int
    this_connection: int
    openings: int


class Database:
    """One connection, shared by a process's threads. Other processes may use the file at the same time.

    A database on a full or read-only disk is opened for reading. Each write then first tries to open it for writing.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.lock = threading.RLock()
        """A thread holds this whenever it holds a lock on the file."""
        self.refusal: NotWritableError | None = None
        """Why the database is open only for reading, if it is."""
        self._openings = 0
        self._files_when_opened: object = None
        self._open()

    def query(self, statement: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """Execute one statement that reads, and return all of its rows."""
        with self.lock, as_store_error(self._path):
            # A connection that only reads may not notice what others write.
            if self.refusal and self._state_of_files() != self._files_when_opened:
                self._reopen()
            return self._connection.execute(statement, values).fetchall()

    def write(self, statement: str, values: Sequence[Any] = ()) -> int:
        """Execute one statement that writes, and return how many rows it changed."""
        with self.lock, as_store_error(self._path):
            self.check_writable()
            return self._connection.execute(statement, values).rowcount

    def check_writable(self) -> None:
        """Raise NotWritableError if the database is open only for reading, and still cannot be opened for writing."""
        with self.lock:
            if self.refusal:
                self._reopen()
            if self.refusal:
                raise self.refusal

    def revision(self) -> Revision:
        """Return a value that changes whenever this process or another writes to the database."""
        with self.lock:
            return Revision(self.query("PRAGMA data_version")[0][0], self._connection.total_changes, self._openings)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other threads and processes from writing during the block, and undo its writes if it raises.

        Inside another transaction, the block is a part of that one.
        """
        with self.lock:
            self.check_writable()
            if self._connection.in_transaction:
                yield
                return
            self.write("BEGIN IMMEDIATE")
            try:
                yield
                self.write("COMMIT")
            finally:
                self._connection.rollback()

    def shrink(self) -> None:
        """Give the room of deleted rows back to the disk, if there is much of it and that can be done now."""
        with suppress(StoreError):
            unused, pages = (self.query(f"PRAGMA {name}")[0][0] for name in ("freelist_count", "page_count"))
            if unused > _MAX_UNUSED_SHARE * pages:
                self.write("VACUUM")
                self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def _open(self) -> None:
        self._openings += 1
        try:
            self._connection = open_for_writing(self._path)
            self.refusal = None
        except NotWritableError as refusal:
            files = self._state_of_files()
            self._connection = open_for_reading(self._path, refusal)
            self.refusal = refusal
            self._files_when_opened = files

    def _reopen(self) -> None:
        self._connection.close()
        self._files_when_opened = None  # If this opening fails, the next query tries again.
        self._open()

    def _state_of_files(self) -> object:
        state = []
        for path in (self._path, *log_files(self._path)):
            with suppress(OSError):
                status = path.stat()
                state.append((path, status.st_size, status.st_mtime_ns))
        return state
