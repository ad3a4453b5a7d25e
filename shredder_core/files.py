"""Where Shredder's files live, and how they are written."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the dashboard inside the package; a checkout, editable installs too, has it above.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app" / "app.py").is_file() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"


def home() -> Path:
    """The folder of the store and the cache."""
    chosen = os.environ.get("SHREDDER_HOME")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_data_path("shredder", False)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is wholly on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def digest(*parts: object) -> str:
    """A key made from content: bytes, buffers such as arrays, or anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes | memoryview) else json.dumps(part, sort_keys=True).encode()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()
