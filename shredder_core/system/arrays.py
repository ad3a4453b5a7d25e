"""Named arrays, and their files with checksums."""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from shredder_core.system.files import atomic_path


def save_arrays_file(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """With a checksum for each array, which `load_arrays_file` verifies."""
    whole = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    sums = json.dumps({name: checksum(array) for name, array in whole.items()})
    # Written from here, because the library's own writer hides which error the system gave.
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(whole, {"crc32": sums}))


def load_arrays_file(path: Path, prefix: str = "") -> dict[str, np.ndarray]:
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


Arrays = dict[str, np.ndarray]


def add_prefix(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def select_prefix(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays that `add_prefix` put under `prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
