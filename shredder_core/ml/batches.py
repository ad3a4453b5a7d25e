"""Moving rows through networks: devices, batches and seeds."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.errors import ShredderError, quoted
from shredder_core.system.files import digest

_VALUES_PER_BATCH = 1 << 20


class Mapped:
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


Rows = np.ndarray | Tensor | Mapped


def _width(rows: Rows) -> int:
    """The most values that reading one row holds in memory."""
    return rows.width if isinstance(rows, Mapped) else math.prod(rows.shape[1:])


def choose_device(name: str = "auto") -> torch.device:
    available = ["cpu"]
    if torch.backends.mps.is_available():
        available.insert(0, "mps")
    if torch.cuda.is_available():
        available = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count())), *available]
    if name != "auto" and name not in available:
        raise ShredderError(f"Device {quoted(name)} is not available. Choose from: auto, {', '.join(available)}.")
    return torch.device(available[0] if name == "auto" else name)


def as_tensor(rows: np.ndarray | Tensor, device: torch.device | str = "cpu") -> Tensor:
    """Rows as a network takes them: bytes become floats in [0, 1]."""
    tensor = torch.as_tensor(rows).to(device)
    return tensor / 255 if tensor.dtype == torch.uint8 else tensor


def slices(start: int, stop: int, width: int) -> Iterator[slice]:
    """The range from `start` to `stop` in batches that suit rows of `width` values."""
    size = max(1, min(2048, _VALUES_PER_BATCH // width))
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def batches(rows: Rows, device: torch.device | str = "cpu") -> Iterator[Tensor]:
    """All of `rows` in order, in batches whose memory does not grow with the data."""
    for part in slices(0, len(rows), _width(rows)):
        yield as_tensor(rows[part], device)


@torch.no_grad()
def apply(function: Callable[[Tensor], Tensor], rows: Rows, device: torch.device | str = "cpu") -> Tensor:
    """`function` of every row, gathered on the CPU."""
    return torch.cat([function(batch).cpu() for batch in batches(rows, device)])


@torch.no_grad()
def mapped(
    function: Callable[[Tensor], Tensor], rows: Rows, device: torch.device | str = "cpu"
) -> Iterator[np.ndarray]:
    for batch in batches(rows, device):
        yield function(batch).cpu().numpy()


def moments(rows: Rows) -> tuple[Tensor, Tensor]:
    """The mean and variance of each element over the rows."""
    total, squares = torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
    for batch in batches(rows):
        values = batch.double()
        total, squares = total + values.sum(0), squares + values.square().sum(0)
    mean = total / len(rows)
    return mean.float(), (squares / len(rows) - mean.square()).clamp_min(0).float()


def mean_where(chosen: Tensor, values: Tensor) -> Tensor:
    """Zero if none is chosen."""
    return (values * chosen).sum() / chosen.sum().clamp_min(1)


def root_mean_square(rows: Rows) -> float:
    mean, variance = moments(rows)
    return float((mean.square() + variance).mean().sqrt())


def shuffled_batches(count: int, size: int, random: torch.Generator) -> Iterator[np.ndarray]:
    """Endless batches of positions, each of exactly `size`, that visit every row once per pass."""
    waiting = np.empty(0, dtype=np.int64)
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, torch.randperm(count, generator=random).numpy()])
        yield waiting[:size]
        waiting = waiting[size:]


def generator(seed: int, purpose: str) -> torch.Generator:
    """A stream of its own for each purpose, so that adding a draw in one place moves no other."""
    return torch.Generator().manual_seed(int(digest(seed, purpose)[:15], 16))


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[torch.Generator]:
    """Seed what draws from torch's global stream (new layers, dropout), and put that stream back after."""
    random = generator(seed, purpose)
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(random.initial_seed() + 1)
        yield random


def module_key(module: nn.Module) -> str:
    """A digest of what a module computes: its structure, its graph if it has one, and its weights."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    content = [tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data for _, tensor in tensors]
    shapes = [(name, list(tensor.shape)) for name, tensor in tensors]
    return digest(str(module), shapes, *content, *filter(None, map(_unprinted, module.modules())))


def _unprinted(layer: nn.Module) -> str | None:
    """What decides a layer's output without showing in its printed form: its own code, and plain attributes."""
    own = not type(layer).__module__.startswith(("torch.", "shredder_core."))
    if not own and not type(layer).__name__.startswith(("MultiheadAttention", "Transformer")):
        return None
    plain = (bool, int, float, str, tuple, list, Tensor)
    attributes = {name: value for name, value in vars(layer).items() if isinstance(value, plain) and name != "training"}
    code = getattr(type(layer).forward, "__code__", None) if own else None
    steps = code and (code.co_code, code.co_names, [value for value in code.co_consts if isinstance(value, plain)])
    return repr((sorted(attributes.items()), steps))


def state_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


def prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays that `prefixed` put under `prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
