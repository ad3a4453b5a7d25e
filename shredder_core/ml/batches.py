"""Reading rows in batches whose memory does not grow with the data."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

_MAX_BATCH_VALUES = 1 << 20
_MAX_BATCH_ROWS = 2048
# Rows are kept on an accelerator if they take less than this share of its free memory.
_RESIDENT_SHARE = 0.25


class LazyRows:
    """Rows that take no memory, because `function` computes them from `rows` each time they are read."""

    def __init__(self, function: Callable[[Tensor], Tensor], rows: "Rows", device: torch.device | str) -> None:
        self._function = function
        self._rows = rows
        self._device = device
        self.shape = (len(rows), *self[:1].shape[1:])
        self.values_per_row: int = max(_values_per_row(rows), math.prod(self.shape[1:]))

    def __len__(self) -> int:
        return self.shape[0]

    @torch.no_grad()
    def __getitem__(self, index: slice | np.ndarray) -> Tensor:
        return self._function(as_tensor(self._rows[index], self._device))


Rows = np.ndarray | Tensor | LazyRows
"""Data of shape [n, ...] that can be sliced, or indexed by an array of row numbers."""


class DeviceRows:
    """Rows that training reads at random. They are copied to an accelerator once, if it has room for them."""

    def __init__(self, rows: Rows, device: torch.device) -> None:
        self._rows = rows
        self._device = device
        self._resident: Tensor | None = None
        if device.type == "cuda" and 4 * math.prod(rows.shape) < _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            self._resident = torch.cat(list(batches(rows, device)))

    def __getitem__(self, rows: Tensor) -> Tensor:
        """Return the rows with these numbers, on the device."""
        if self._resident is not None:
            return self._resident[rows]
        return as_tensor(self._rows[rows.cpu().numpy()], self._device)


def _values_per_row(rows: Rows) -> int:
    """The largest number of values in one row, at any stage of computing it."""
    return rows.values_per_row if isinstance(rows, LazyRows) else math.prod(rows.shape[1:])


def as_tensor(rows: np.ndarray | Tensor, device: torch.device | str = "cpu") -> Tensor:
    """Convert rows to the tensor that a network takes. Bytes become floats in [0, 1]."""
    tensor = torch.as_tensor(rows).to(device)
    return tensor / 255 if tensor.dtype == torch.uint8 else tensor


def batch_slices(start: int, stop: int, width: int) -> Iterator[slice]:
    """Split the range from `start` to `stop` into batches, sized for rows of `width` values."""
    batch_size = max(1, min(_MAX_BATCH_ROWS, _MAX_BATCH_VALUES // width))
    return (slice(first, min(first + batch_size, stop)) for first in range(start, stop, batch_size))


def batches(rows: Rows, device: torch.device | str = "cpu") -> Iterator[Tensor]:
    """Yield all of `rows` in order, a batch at a time."""
    for batch in batch_slices(0, len(rows), _values_per_row(rows)):
        yield as_tensor(rows[batch], device)


@torch.no_grad()
def map_all(function: Callable[[Tensor], Tensor], rows: Rows, device: torch.device | str = "cpu") -> Tensor:
    """Apply `function` to each batch on `device`, and concatenate the results on the CPU."""
    return torch.cat([function(batch).cpu() for batch in batches(rows, device)])


@torch.no_grad()
def map_batches(
    function: Callable[[Tensor], Tensor], rows: Rows, device: torch.device | str = "cpu"
) -> Iterator[np.ndarray]:
    """Apply `function` to each batch on `device`, and yield each result as an array."""
    for batch in batches(rows, device):
        yield function(batch).cpu().numpy()


def shuffled_batches(row_count: int, batch_size: int, random: torch.Generator) -> Iterator[np.ndarray]:
    """Yield batches of exactly `batch_size` row numbers, without end. Each epoch visits every row once."""
    pending = np.empty(0, dtype=np.int64)
    while True:
        while len(pending) < batch_size:
            pending = np.concatenate([pending, torch.randperm(row_count, generator=random).numpy()])
        yield pending[:batch_size]
        pending = pending[batch_size:]
