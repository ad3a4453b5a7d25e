"""Writing files so that a crash or a full disk never leaves half of one in place."""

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
"""The error numbers which mean that there is no room to write."""


def remove_path(path: Path) -> None:
    """Remove a file, or a folder with all that it holds."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def scratch_path(folder: Path) -> Path:
    """Return an unused hidden path for unfinished work. It holds this process's id, for `remove_orphaned_scratch`."""
    return folder / f".{os.getpid()}.{uuid.uuid4().hex}.partial"


def remove_orphaned_scratch(root: Path) -> None:
    """Remove the scratch paths, one or two folders below `root`, of processes that have died."""
    for path in (*root.glob("*/.*.*.partial"), *root.glob("*/*/.*.*.partial")):
        writer_pid = path.name.split(".")[1]
        with suppress(OSError):
            if writer_pid.isdecimal() and not psutil.pid_exists(int(writer_pid)):
                remove_path(path)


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
    """Like `atomic_path`, for a file that the user named: a failure is a ShredderError that names the file."""
    try:
        if path.is_dir():
            raise ShredderError(f"Cannot write {path}: it is a folder. Give a file's name.")
        with atomic_path(path) as scratch:
            yield scratch
    except OSError as error:
        raise ShredderError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
