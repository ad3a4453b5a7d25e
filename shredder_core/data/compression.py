"""Unpacking gzip, bzip2, xz and Zstandard, which are known by their first bytes and not by a file's name."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from shredder_core.data.file_tree import READ_ERRORS
from shredder_core.data.stored_file import StoredFile
from shredder_core.errors import ShredderError
from shredder_core.system import limits

SUFFIXES = (".gz", ".bz2", ".xz", ".lzma", ".zst")
SIGNATURE_BYTES = 10
CHUNK_BYTES = 2**20
# Unpacking a file as far as the limit can take minutes. So once this much is unpacked, the size of the whole is
# projected from the share of the file that gave it, and a file is refused if that is over the limit by this factor.
PROJECTION_BYTES = 250 * 10**6
PROJECTION_MARGIN = 1.1


def _open_zstandard(file: IO[bytes]) -> Any:
    import pyarrow  # It is slow to import, and seldom needed.

    return pyarrow.CompressedInputStream(file, "zstd")


_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00|\x5d\x00\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": _open_zstandard,
}


def find_opener(start: bytes) -> Callable[[IO[bytes]], IO[bytes]] | None:
    """Return the function that unpacks a file that starts with these bytes, or None if it is not compressed."""
    return next((opener for signature, opener in _OPENERS.items() if re.match(signature, start)), None)


def copy_within_limit(source: IO[bytes], target: IO[bytes], limit: int, name: str) -> None:
    """Copy the unpacked content of the file called `name`, and stop as soon as it is over `limit` bytes."""
    while chunk := source.read(CHUNK_BYTES):
        limits.check(target.tell() + len(chunk), limit, f"Unpacked, {name}", "bytes")
        target.write(chunk)


def unpacked(file: StoredFile, name: str) -> StoredFile:
    """Return the content of the file called `name`, unpacked if it is compressed. It is measured, and not kept."""
    with file.open() as stream:
        opener = find_opener(stream.read(SIGNATURE_BYTES))
    if opener is None:
        return file

    size = 0
    try:
        with file.open() as packed:
            stream = opener(packed)
            while chunk := stream.read(CHUNK_BYTES):
                size += len(chunk)
                limits.check(size, limits.MAX_FILE_BYTES, f"Unpacked, {name}", "bytes")
                if size >= PROJECTION_BYTES:
                    _check_projection(size * file.size / packed.tell(), name)
    except READ_ERRORS as error:
        raise ShredderError(f"{name} is damaged or cut short ({error}). Compress or download it again.") from error

    @contextmanager
    def open_unpacked() -> Iterator[IO[bytes]]:
        with file.open() as packed, opener(packed) as stream:
            yield stream

    return StoredFile(open_unpacked, size)


def _check_projection(projected_bytes: float, name: str) -> None:
    if projected_bytes > PROJECTION_MARGIN * limits.MAX_FILE_BYTES:
        raise ShredderError(
            f"Judging by its start, {name} unpacks to about {projected_bytes / 10**9:,.1f} GB, which is more than the "
            f"limit of {limits.MAX_FILE_BYTES:,} bytes. Use a smaller part of it, or unpack it if it is not so large."
        )


def plain_name(name: str) -> str:
    """Return a file's name in lower case, without the suffix of its compression."""
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(SUFFIXES) else name
