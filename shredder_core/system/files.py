"""Where Shredder's files live, and how they are written."""

import errno
import hashlib
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs
import psutil
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from shredder_core.errors import ShredderError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the dashboard inside the package; a checkout, editable installs too, has it above.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app" / "app.py").is_file() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def home() -> Path:
    """The folder of the store and the cache."""
    chosen = os.environ.get("SHREDDER_HOME")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_data_path("shredder", False)


def scratch_in(folder: Path) -> Path:
    """A new hidden name for unfinished work. It holds the process's id, for `sweep_scratch`."""
    return folder / f".{os.getpid()}.{uuid.uuid4().hex}.partial"


def sweep_scratch(root: Path) -> None:
    """Remove the unfinished work of processes that were killed."""
    for path in (*root.glob("*/.*.*.partial"), *root.glob("*/*/.*.*.partial")):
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
    """With a checksum for each array, which `stored_arrays` verifies."""
    whole = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    sums = json.dumps({name: checksum(array) for name, array in whole.items()})
    # Written from here, because the library's own writer hides which error the system gave.
    with atomic(path) as scratch:
        scratch.write_bytes(save(whole, {"crc32": sums}))


def stored_arrays(path: Path, prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays whose names start with `prefix`, without it. Raises OSError if the file is missing or damaged."""
    try:
        with safe_open(path, "numpy") as file:
            names = list(file.keys())
            arrays = {name: file.get_tensor(name) for name in names if name.startswith(prefix)}
            sums = json.loads((file.metadata() or {})["crc32"])
        if set(sums) != set(names) or any(sums[name] != checksum(array) for name, array in arrays.items()):
            raise ValueError("a checksum does not match")
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise OSError(f"{path.name} is damaged: {error}") from error
    return {name.removeprefix(prefix): array for name, array in arrays.items()}


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum_start(array.dtype, array.shape))


def checksum_start(dtype: np.dtype, shape: tuple[int, ...]) -> int:
    """The checksum covers an array's form as well as its bytes."""
    return zlib.crc32(f"{dtype.str}{shape}".encode())


def digest(*parts: object) -> str:
    """A key made from content: bytes, buffers such as arrays, or anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes | memoryview) else json.dumps(part, sort_keys=True).encode()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()
