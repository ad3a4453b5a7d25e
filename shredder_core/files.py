"""Where Shredder's files live, and how they are written."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs
import psutil
from safetensors.numpy import save

from shredder_core.errors import ShredderError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the dashboard inside the package; a checkout, editable installs too, has it above.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app" / "app.py").is_file() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"


def home() -> Path:
    """The folder of the store and the cache."""
    chosen = os.environ.get("SHREDDER_HOME")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_data_path("shredder", False)


def scratch_in(folder: Path) -> Path:
    """A new hidden name for unfinished work. It holds the process's id, for `sweep_scratch`."""
    return folder / f".{os.getpid()}.{uuid.uuid4().hex}.partial"


def sweep_scratch(root: Path) -> None:
    """Remove the unfinished work of processes that were killed."""
    for path in (*root.glob("*/.*.*.partial"), *root.glob("uploads/*/.*.*.partial")):
        writer = path.name.split(".")[1]
        with suppress(OSError):
            if writer.isdecimal() and not psutil.pid_exists(int(writer)):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is wholly on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_in(path.parent)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """`atomic`, for a file that the user named: a failure says which, and leaves the old one whole."""
    try:
        if path.is_dir():
            raise ShredderError(f"Cannot write {path}: it is a folder. Give a file's name.")
        with atomic(path) as scratch:
            yield scratch
    except OSError as error:
        raise ShredderError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    # Written from here, because the library's own writer hides which error the system gave.
    with atomic(path) as scratch:
        scratch.write_bytes(save({name: np.asarray(array, order="C") for name, array in arrays.items()}))


def digest(*parts: object) -> str:
    """A key made from content: bytes, buffers such as arrays, or anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes | memoryview) else json.dumps(part, sort_keys=True).encode()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()
