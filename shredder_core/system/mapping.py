"""Mapping a file into memory, whatever its size."""

import errno
import mmap
import os
import platform
import sys
import warnings
from typing import IO

# Python 3.13 is the first to name this flag. Its value is another on a few rare processors.
_NO_RESERVE = 0x4000 if sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64") else 0
_WINDOWS_OUT_OF_MEMORY = (8, 1455)
# Windows cannot delete or replace a file that any process has mapped, so there only a large one is mapped.
MAX_BYTES_READ_WHOLE = 256 * 2**20 if sys.platform == "win32" else 0


def map_file(file: IO[bytes]) -> mmap.mmap | bytearray:
    """Return the content of an open file, which may be closed afterwards. Changes to it never reach the file."""
    size = file.seek(0, os.SEEK_END)
    if size <= MAX_BYTES_READ_WHOLE:
        file.seek(0)
        return bytearray(file.read())
    try:
        return _copy_on_write(file.fileno())
    except OSError as error:
        if error.errno != errno.ENOMEM and getattr(error, "winerror", None) not in _WINDOWS_OUT_OF_MEMORY:
            raise
    # The system insists on memory for a copy of every page. A read-only map needs none, and Shredder only reads.
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _copy_on_write(descriptor: int) -> mmap.mmap:
    """Map a file so that it can be written to, which torch expects of every array."""
    if _NO_RESERVE:  # Without this flag, Linux refuses a file that is larger than its memory.
        return mmap.mmap(descriptor, 0, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)
