"""Dictionaries of named arrays, and their safetensors files with checksums."""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from shredder_core.system.disks import writing_to
from shredder_core.system.files import atomic_path

Arrays = dict[str, np.ndarray]
"""Arrays by name. Dots in a name group them, as in a state dict."""


class DamagedFileError(OSError):
    """A file was read, but cannot be parsed or does not match its checksums."""


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays with `prefix` and a dot before each name."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def select_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays that `add_prefix` put under `prefix`, with their original names."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def save_arrays_file(path: Path, arrays: Arrays) -> None:
    """Write the arrays atomically, each with a checksum that `load_arrays_file` verifies."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    checksums = json.dumps({name: checksum(array) for name, array in contiguous.items()})
    # safetensors' own `save_file` hides the system's error number, by which we recognise a full disk.
    with writing_to(path), atomic_path(path) as scratch:
        scratch.write_bytes(save(contiguous, {"crc32": checksums}))


def load_arrays_file(path: Path, prefix: str = "") -> Arrays:
    """Read the arrays whose names start with `prefix`, and remove it from their names.

    Raises:
        FileNotFoundError: If the file is missing.
        DamagedFileError: If it is damaged.
        OSError: If the system will not read it.
    """
    try:
        with safe_open(path, "numpy") as file:
            names = list(file.keys())
            arrays = {name: file.get_tensor(name) for name in names if name.startswith(prefix)}
            checksums = json.loads((file.metadata() or {})["crc32"])
        if set(checksums) != set(names) or any(checksums[name] != checksum(array) for name, array in arrays.items()):
            raise ValueError("a checksum does not match")
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(f"{path.name} is damaged: {error}") from error
    except FileNotFoundError as error:
        # safetensors calls every file that it cannot open missing. Opening it here raises the true cause.
        path.open("rb").close()
        raise OSError(f"{path.name} is there, but could not be opened") from error
    return {name.removeprefix(prefix): array for name, array in arrays.items()}


def is_intact(path: Path) -> bool:
    """Say whether a file exists and its arrays match their checksums. Raises OSError if the system will not read it."""
    try:
        load_arrays_file(path)
    except (FileNotFoundError, DamagedFileError):
        return False
    return True


def checksum(array: np.ndarray) -> int:
    """Return a CRC-32 of an array's type, shape and bytes."""
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, header_checksum(array.dtype, array.shape))


def header_checksum(dtype: np.dtype, shape: tuple[int, ...]) -> int:
    """Return the CRC-32 of an array's type and shape, from which the checksum of its bytes continues."""
    return zlib.crc32(f"{dtype.str}{shape}".encode())
