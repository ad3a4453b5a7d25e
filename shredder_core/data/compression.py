"""Unpacking gzip, bzip2, xz and Zstandard, which are known by their first bytes and not by a file's name."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from typing import IO, Any

from shredder_core.data.file_tree import READ_ERRORS
from shredder_core.errors import ShredderError
from shredder_core.system import limits

SUFFIXES = (".gz", ".bz2", ".xz", ".lzma", ".zst")
SIGNATURE_BYTES = 10
CHUNK_BYTES = 2**20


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


def decompress(content: bytes, name: str) -> bytes:
    """Return a file's content, unpacked if it is compressed."""
    opener = find_opener(content[:SIGNATURE_BYTES])
    if opener is None:
        return content
    unpacked = io.BytesIO()
    try:
        copy_within_limit(opener(io.BytesIO(content)), unpacked, limits.MAX_FILE_BYTES, name)
    except READ_ERRORS as error:
        raise ShredderError(f"{name} is damaged or cut short ({error}). Compress or download it again.") from error
    return unpacked.getvalue()


def plain_name(name: str) -> str:
    """Return a file's name in lower case, without the suffix of its compression."""
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(SUFFIXES) else name
