"""Moving rows through networks: devices, batches and seeds."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

_VALUES_PER_BATCH = 1 << 20


class LazyRows:
    """Rows that are computed from other rows each time they are read, and so take no memory."""

    def __init__(self, function: Callable[[Tensor], Tensor], rows: "Rows", device: torch.device | str) -> None:
        self._function, self._rows, self._device = function, rows, device
        self.shape = (len(rows), *self[:1].shape[1:])
        self.width: int = max(_width(rows), math.prod(self.shape[1:]))

    def __len__(self) -> int:
        return self.shape[0]

    @torch.no_grad()
    def __getitem__(self, index: slice | np.ndarray) -> Tensor:
        return self._function(as_tensor(self._rows[index], self._device))


Rows = np.ndarray | Tensor | LazyRows


def _width(rows: Rows) -> int:
    """The most values that reading one row holds in memory."""
    return rows.width if isinstance(rows, LazyRows) else math.prod(rows.shape[1:])


def as_tensor(rows: np.ndarray | Tensor, device: torch.device | str = "cpu") -> Tensor:
    """Rows as a network takes them: bytes become floats in [0, 1]."""
    tensor = torch.as_tensor(rows).to(device)
    return tensor / 255 if tensor.dtype == torch.uint8 else tensor


def batch_slices(start: int, stop: int, width: int) -> Iterator[slice]:
    """The range from `start` to `stop` in batches that suit rows of `width` values."""
    size = max(1, min(2048, _VALUES_PER_BATCH // width))
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def batches(rows: Rows, device: torch.device | str = "cpu") -> Iterator[Tensor]:
    """All of `rows` in order, in batches whose memory does not grow with the data."""
    for part in batch_slices(0, len(rows), _width(rows)):
        yield as_tensor(rows[part], device)


@torch.no_grad()
def map_all(function: Callable[[Tensor], Tensor], rows: Rows, device: torch.device | str = "cpu") -> Tensor:
    """`function` of every row, gathered on the CPU."""
    return torch.cat([function(batch).cpu() for batch in batches(rows, device)])


@torch.no_grad()
def map_batches(
    function: Callable[[Tensor], Tensor], rows: Rows, device: torch.device | str = "cpu"
) -> Iterator[np.ndarray]:
    for batch in batches(rows, device):
        yield function(batch).cpu().numpy()


def shuffled_batches(count: int, size: int, random: torch.Generator) -> Iterator[np.ndarray]:
    """Endless batches of positions, each of exactly `size`, that visit every row once per pass."""
    waiting = np.empty(0, dtype=np.int64)
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, torch.randperm(count, generator=random).numpy()])
        yield waiting[:size]
        waiting = waiting[size:]
