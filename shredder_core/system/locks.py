"""Finding out whether the process that owns a job is alive.

Each owner holds a file lock. The system releases the lock however the process dies, so a free lock means a dead owner.
"""

import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


class Owner:
    """The identity under which this process owns jobs. Others see it as alive until it is released."""

    def __init__(self, folder: Path) -> None:
        self.name = uuid.uuid4().hex
        self._path = _lock_file(folder, self.name)
        self._lock = FileLock(self._path, thread_local=False)
        self._lock.acquire()

    def release(self) -> None:
        self._lock.release()
        with suppress(OSError):
            self._path.unlink()


def is_alive(folder: Path, name: str) -> bool:
    """Return whether the owner called `name` still holds its lock. If not, its lock file is removed."""
    path = _lock_file(folder, name)
    try:
        with FileLock(path, blocking=False):
            pass
    except Timeout:
        return True
    with suppress(OSError):
        path.unlink()
    return False


def _lock_file(folder: Path, name: str) -> Path:
    (folder / "owners").mkdir(exist_ok=True)
    return folder / "owners" / f"{name}.lock"
