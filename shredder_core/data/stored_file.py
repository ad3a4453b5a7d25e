"""A file that is on disk, in an archive or in memory, and can be looked into before it is read whole."""

import io
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

from shredder_core.system import limits

# A zip ends with a comment of up to 64 KiB. With over 65,535 entries, this record and its locator come before that.
_ZIP_TAIL_BYTES = 2**17
_ZIP64_END = re.compile(rb"PK\x06\x06.{28}(?P<entries>.{8}).{16}PK\x06\x07", re.DOTALL)


class StoredFile(NamedTuple):
    """A way to open a file any number of times, and its size in bytes."""

    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int

    @classmethod
    def at(cls, path: Path) -> "StoredFile":
        """Return the file at `path`, if it is an ordinary one that is small enough to read whole."""
        return cls(lambda: path.open("rb"), check_readable(path).stat().st_size)

    @classmethod
    def holding(cls, content: bytes) -> "StoredFile":
        return cls(lambda: io.BytesIO(content), len(content))

    def read(self) -> bytes:
        # Without a count, zipfile would unpack a member far beyond the size that its header states.
        with self.open() as stream:
            return stream.read(self.size + 1)


def check_readable(path: Path) -> Path:
    """Return `path` if it is an ordinary file that is small enough to read whole."""
    if not path.is_file():  # Reading a pipe or a device might never end.
        raise OSError("it is not an ordinary file")
    limits.check(path.stat().st_size, limits.MAX_FILE_BYTES, path.name, "bytes")
    return path


def stated_zip_entries(stream: IO[bytes]) -> int:
    """Return how many entries a large zip says that it has, or 0. zipfile tells only once it has parsed them all."""
    stream.seek(max(0, stream.seek(0, io.SEEK_END) - _ZIP_TAIL_BYTES))
    counts = _ZIP64_END.findall(stream.read())
    return int.from_bytes(counts[-1], "little") if counts else 0
