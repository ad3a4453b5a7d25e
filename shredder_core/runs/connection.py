"""Opening the store's SQLite file: for writing where that works, and otherwise for reading."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.runs.schema import ADDED_TABLES, FORMAT, INDEXES, TABLES, TRIGGERS
from shredder_core.system import disks
from shredder_core.system.files import DISK_FULL

MIN_SQLITE = (3, 24)
_LOCK_TIMEOUT_SECONDS = 30.0
_RETRY_SECONDS = 0.02
# With less room than this, a disk is taken to be the reason why a file could not be made.
_MIN_FREE_BYTES = 2**16
_START_AFRESH = "Restore it from a backup. To start afresh, move it and the folder `runs` beside it to another place."


class StoreError(ShredderError):
    """The store cannot be read or written."""


class NotWritableError(StoreError):
    """The store cannot be written, but it may be possible to read it."""


class NoRoomError(NotWritableError):
    """The store's disk is full."""


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Open the database, and create whatever it lacks. Raises NotWritableError if only reading may work."""
    _check_sqlite()
    with as_store_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite would take an empty file for a new database, and delete the log beside it.
        if _run_files(path) and not _size(path):
            raise _lost_database_error(path)
        if not all(os.access(place, os.W_OK) for place in (path.parent, path) if place.exists()):
            raise NotWritableError(disks.read_only_store_message(path.parent))
        uses_log = _uses_write_ahead_log(path.parent)
        if not uses_log:
            _leave_write_ahead_log(path)
        with _closed_on_error(_connect(path)) as connection:
            is_new = _checked_format(connection, path) == 0
            if uses_log:
                _enter_write_ahead_log(connection)
            connection.execute("PRAGMA foreign_keys = ON")
            _create_what_is_missing(connection, is_new=is_new)
            return connection


def open_for_reading(path: Path, refusal: NotWritableError) -> sqlite3.Connection:
    """Open the database without writing to its disk. `refusal` is why it could not be opened for writing."""
    if not _size(path):
        raise refusal
    for options in _ways_to_read(path):
        try:
            with as_store_error(path), _closed_on_error(_connect(path, options)) as connection:
                has_tables = _checked_format(connection, path) > 0
                connection.execute("PRAGMA temp_store = MEMORY")
                for name in ADDED_TABLES.keys() - _names(connection):
                    connection.execute(f"CREATE TEMP TABLE {name} {ADDED_TABLES[name]}")
        except NotWritableError:
            continue  # Even this way needs to write something.
        if has_tables:
            return connection
        connection.close()
    raise refusal


def _ways_to_read(path: Path) -> list[str]:
    """Return the options with which SQLite may be able to read the database without writing, the best first."""
    logs = [log for log in log_files(path) if log.exists()]
    ways = ["mode=ro&readonly_shm=1"] if logs else []
    # An immutable database needs no file beside it. SQLite then ignores the logs, which must therefore be empty.
    if not any(map(_size, logs)):
        ways.append("immutable=1")
    return ways


def log_files(path: Path) -> list[Path]:
    """Return the places of SQLite's write-ahead log and of its rollback journal."""
    return [path.with_name(f"{path.name}-{suffix}") for suffix in ("wal", "journal")]


@contextmanager
def as_store_error(path: Path) -> Iterator[None]:
    """Turn an error of the system or of SQLite into a StoreError that names the cause and a remedy."""
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        raise _explained(error, path) from error


def _explained(error: Exception, path: Path) -> StoreError:
    name = getattr(error, "sqlite_errorname", "")
    number = getattr(error, "errno", None)
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return StoreError(f"The store's database {path} is damaged: {error}. {_START_AFRESH}")
    if name.startswith("SQLITE_BUSY"):
        return StoreError(
            f"Another process has locked the store {path} for a long time. It may be suspended: resume it or end it."
        )
    is_about_files = name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN"))
    if (
        number in DISK_FULL
        or name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_WRITE")
        or (is_about_files and disks.free_bytes(path) < _MIN_FREE_BYTES)
    ):
        return NoRoomError(disks.full_store_message(path.parent))
    if number in disks.NOT_WRITABLE or name.startswith("SQLITE_READONLY"):
        return NotWritableError(disks.read_only_store_message(path.parent))
    if name.startswith("SQLITE_IOERR_SHM"):
        remedy = "Its file system may not support SQLite's write-ahead log. Set SHREDDER_JOURNAL=rollback"
    elif "LOCK" in name:
        remedy = "Its file system may not support locks. Mount it with them"
    else:
        remedy = "Check that the folder can be read and written"
    kind = NotWritableError if is_about_files else StoreError
    return kind(f"Cannot use the store {path}: {error}. {remedy}, or set SHREDDER_HOME to another folder.")


def _connect(path: Path, options: str = "") -> sqlite3.Connection:
    """Return a new connection, which the caller must close. `options` is the query of an SQLite URI."""
    connection = sqlite3.connect(
        f"{_uri(path)}?{options}", _LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.row_factory = sqlite3.Row
    # One damaged byte must not keep the other rows from being read.
    connection.text_factory = lambda content: content.decode(errors="replace")
    connection.create_function("crc32", 1, lambda content: zlib.crc32(content or b""))
    return connection


def _uri(path: Path) -> str:
    """Return a file's URI in a form that SQLite accepts. Characters such as ? and # in its name are escaped."""
    uri = path.absolute().as_uri()
    if uri.startswith("file:///"):
        return uri
    # A Windows share gives file://server/share, but SQLite refuses a host. It takes file:////server/share.
    return uri.replace("file://", "file:////", 1)


@contextmanager
def _closed_on_error(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Close the connection if the block raises. Otherwise it stays open, so that it can be returned."""
    try:
        yield connection
    except BaseException:
        connection.close()
        raise


def _checked_format(connection: sqlite3.Connection, path: Path) -> int:
    """Return the database's format, which is 0 if it has no tables yet."""
    has_run_files = bool(_run_files(path))  # These are looked at first, since they are written after the tables.
    stored_format = _stored_format(connection)
    if stored_format == 0 and has_run_files:
        raise _lost_database_error(path)
    if stored_format > FORMAT:
        raise StoreError(
            f"The store in {path.parent} was written by a newer Shredder (format {stored_format}; this one "
            f"reads up to {FORMAT}). It is untouched. Upgrade Shredder, or set SHREDDER_HOME to another folder."
        )
    return stored_format


def _stored_format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _names(connection: sqlite3.Connection) -> set[str]:
    return {row["name"] for row in connection.execute("SELECT name FROM sqlite_master")}


def _create_what_is_missing(connection: sqlite3.Connection, *, is_new: bool) -> None:
    existing = _names(connection)
    if {*ADDED_TABLES, *TRIGGERS} - existing:
        connection.execute("BEGIN IMMEDIATE")
        if is_new and _stored_format(connection) == 0:  # Another process may have created the tables in the meantime.
            for statement in TABLES:
                connection.execute(statement)
        for name, columns in ADDED_TABLES.items():
            connection.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
        for name, trigger in TRIGGERS.items():
            connection.execute(f"CREATE TRIGGER IF NOT EXISTS {name} {trigger}")
        connection.execute("COMMIT")
    with suppress(sqlite3.DatabaseError):  # A store on a full disk must still open, so that runs can be deleted.
        for name in INDEXES.keys() - existing:
            connection.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {INDEXES[name]}")


def _uses_write_ahead_log(folder: Path) -> bool:
    """The log lets readers and a writer work at once, through shared memory, which two machines do not have."""
    setting = os.environ.get("SHREDDER_JOURNAL")
    if not setting:
        return not disks.is_on_network(folder)
    if setting not in ("wal", "rollback"):
        raise StoreError(f"SHREDDER_JOURNAL must be wal or rollback, not {quoted(setting)}.")
    return setting == "wal"


def _enter_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock in this statement, so retry."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def _leave_write_ahead_log(path: Path) -> None:
    """Change to a rollback journal. If another process is using the log, that is left to the next opening."""
    with closing(_connect(path)) as connection:
        connection.execute("PRAGMA busy_timeout = 0")
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # In this mode, the log needs no shared memory.
        try:
            _checked_format(connection, path)
            connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise


def _check_sqlite() -> None:
    if sqlite3.sqlite_version_info < MIN_SQLITE or not _has_json():
        raise StoreError(
            f"Shredder needs SQLite {'.'.join(map(str, MIN_SQLITE))} or later, with its JSON functions. This Python "
            f"has {sqlite3.sqlite_version}{'' if _has_json() else ', without them'}. Use a Python from conda-forge, "
            "uv or python.org, each of which brings its own."
        )


@cache
def _has_json() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.OperationalError):
        return bool(connection.execute("SELECT json_valid('1')").fetchone()[0])
    return False


def _lost_database_error(path: Path) -> StoreError:
    return StoreError(
        f"The store's database {path} is {'empty' if path.exists() else 'missing'}, but the folder `runs` beside it "
        f"holds {counted(len(_run_files(path)), 'file')}. The runs' figures were in the database. {_START_AFRESH}"
    )


def _run_files(path: Path) -> list[str]:
    try:
        return [name for name in os.listdir(path.with_name("runs")) if name.endswith(".safetensors")]  # noqa: PTH208
    except FileNotFoundError:
        return []


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
