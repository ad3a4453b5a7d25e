"""Writing files so that a crash or a full disk never leaves half of one in place."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from shredder_core.errors import ShredderError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The error numbers which mean that there is no room to write."""
_SCRATCH_NAME = re.compile(r"\.\d{1,9}\.[0-9a-f]{32}\.partial")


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
    _remove_if_orphaned([*root.glob("*/.*.*.partial"), *root.glob("*/*/.*.*.partial")])


def _remove_if_orphaned(scratch_paths: Iterable[Path]) -> None:
    for path in scratch_paths:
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
    """Like `atomic_path`, for a file that the user named: a failure is a ShredderError that names the file.

    It first removes what killed processes left unfinished in the same folder.
    """
    try:
        if path.is_dir():
            raise ShredderError(f"Cannot write {path}: it is a folder. Give a file's name.")
        # The folder is the user's, so only names that `scratch_path` could have made are touched.
        _remove_if_orphaned([other for other in path.parent.glob(".*.partial") if _SCRATCH_NAME.fullmatch(other.name)])
        with atomic_path(path) as scratch:
            yield scratch
    except OSError as error:
        raise ShredderError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
