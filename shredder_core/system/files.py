"""Where Shredder's files live, and how they are written."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from shredder_core.errors import ShredderError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def scratch_path(folder: Path) -> Path:
    """A new hidden name for unfinished work. It holds the process's id, for `remove_orphaned_scratch`."""
    return folder / f".{os.getpid()}.{uuid.uuid4().hex}.partial"


def remove_orphaned_scratch(root: Path) -> None:
    """Remove the unfinished work of processes that were killed."""
    for path in (*root.glob("*/.*.*.partial"), *root.glob("*/*/.*.*.partial")):
        writer = path.name.split(".")[1]
        with suppress(OSError):
            if writer.isdecimal() and not psutil.pid_exists(int(writer)):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is wholly on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_path(path.parent)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """`atomic_path`, for a file that the user named: a failure says which, and leaves the old one whole."""
    try:
        if path.is_dir():
            raise ShredderError(f"Cannot write {path}: it is a folder. Give a file's name.")
        with atomic_path(path) as scratch:
            yield scratch
    except OSError as error:
        raise ShredderError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
