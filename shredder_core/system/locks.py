"""Finding out whether the process that owns a job is alive, and whether it is suspended.

Each owner holds a file lock. The system releases the lock however the process dies, so a free lock means a dead owner.
An owner's name ends in its machine and its process id, by which others on that machine can look at its state.
"""

import os
import platform
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from shredder_core.system.digest import digest


class Owner:
    """The identity under which this process owns jobs. Others see it as alive until it is released."""

    def __init__(self, folder: Path) -> None:
        self.name = f"{uuid.uuid4().hex}.{_machine()}.{os.getpid()}"
        self._path = _lock_file(folder, self.name)
        self._lock = FileLock(self._path, thread_local=False)
        with suppress(OSError):  # A store that cannot be written can still be read.
            self.hold()

    def hold(self) -> None:
        """Take the lock, unless this owner has it. Raises OSError if its file cannot be made."""
        if not self._lock.is_locked:
            self._path.parent.mkdir(exist_ok=True)
            self._lock.acquire()

    def release(self) -> None:
        self._lock.release(force=True)
        with suppress(OSError):
            self._path.unlink()


def is_alive(folder: Path, name: str) -> bool:
    """Return whether the owner called `name` may still hold its lock. If not, its lock file is removed."""
    path = _lock_file(folder, name)
    try:
        if not path.exists():
            return False
        with FileLock(path, blocking=False):
            pass
    except (Timeout, OSError):  # In a read-only store, the lock cannot be tried.
        return True
    with suppress(OSError):
        path.unlink()
    return False


def is_suspended(name: str) -> bool:
    """Return whether an owner's process is suspended, as by Ctrl-Z. This is known only on its own machine."""
    machine, _, pid = name.partition(".")[2].partition(".")
    if machine != _machine() or not pid.isdecimal() or int(pid) == os.getpid():
        return False
    try:
        return bool(psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED)
    except psutil.Error:
        return False


@cache
def _machine() -> str:
    return digest(platform.node())[:8]


def _lock_file(folder: Path, name: str) -> Path:
    return folder / "owners" / f"{name}.lock"
