"""An edge and its mechanism as a pure function of the input and of uniform random numbers."""

import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from shredder_core.deploy.messages import query_tensors
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Defence
from shredder_core.ml.randomness import UniformSource
from shredder_core.networks.cutting import Normalise
from shredder_core.spec.precision import Precision

# A caller that rounds float64 numbers to float32 now and then gets exactly 1, which no mechanism expects.
_LARGEST_BELOW_ONE = 1 - 2**-24


class PureEdge(nn.Module):
    """Maps normalised inputs, [rows, ...], and uniform numbers, [rows, k], to the tensors of a query.

    Args:
        defence: The defence as it was learned, which sends float32.
        normalise: The network's first layer, through which the inputs have already passed.
        precision: The precision in which the query is sent.
    """

    def __init__(self, defence: Defence, normalise: nn.Module, precision: Precision) -> None:
        super().__init__()
        # The edge is not made a submodule, so the exporter takes its weights for constants and does not track its
        # calls. That tracking fails on a transformer's edge, which leaves the model's `forward` by an exception.
        self.defence = defence
        self.normalise = normalise
        self.precision = precision
        self.eval()

    def forward(self, inputs: Tensor, random: Tensor) -> dict[str, Tensor]:
        numbers = _SuppliedNumbers(random.clamp(0.0, _LARGEST_BELOW_ONE))
        sent = self.defence.mechanism(self.activation(inputs), numbers)
        return query_tensors(sent, self.precision, masked=self.defence.masked)

    def activation(self, inputs: Tensor) -> Tensor:
        """Run the edge on normalised inputs."""
        # A defence takes inputs as they are stored. Some, such as Cloak, add their noise before the normalisation.
        if isinstance(self.normalise, Normalise):
            inputs = inputs * self.normalise.std + self.normalise.mean
        return self.defence.edge(inputs)


@torch.no_grad()
def count_numbers(edge: PureEdge, inputs: Tensor) -> int:
    """Return k, the count of uniform numbers that one query needs. It is at least 1, as some runtimes need.

    Raises:
        ShredderError: If the mechanism has any other source of randomness, which a graph would freeze.
    """
    counts = set()
    for row in inputs.split(1):
        activation = edge.activation(row)
        sources = [_CountedNumbers(), _CountedNumbers()]
        first, second = (edge.defence.mechanism(activation, source) for source in sources)
        is_repeatable = first.allclose(second, rtol=0, atol=0, equal_nan=True)
        if not is_repeatable or any(source.was_used_directly for source in sources):
            raise ShredderError(
                "its mechanism draws random numbers in a way that the file would freeze. Take every one from "
                "`uniform`, `normal` or `exponential` of shredder_core.plugin"
            )
        counts.add(sources[0].count)
    if len(counts) > 1:
        raise ShredderError("its mechanism draws more numbers for some inputs than for others. Make it draw as many")
    return max(1, *counts)


class _SuppliedNumbers(UniformSource):
    """Hands out the columns of [rows, k] numbers from left to right, so that each is used once and by its own row."""

    def __new__(cls, numbers: Tensor) -> "_SuppliedNumbers":
        return super().__new__(cls)  # torch's generator would take the argument for a device.

    def __init__(self, numbers: Tensor) -> None:
        self._numbers = numbers
        self._used = 0

    def uniform(self, shape: Sequence[int]) -> Tensor:
        rows = self._numbers.shape[0]
        if rows == 1:
            # All of a draw belongs to the only row, so it may have any shape, with or without an axis of rows.
            count = math.prod(shape)
        elif shape and shape[0] == rows:
            count = math.prod(shape[1:])
        else:
            raise ValueError("a draw for several rows must have the rows as its first axis")
        columns = self._numbers[:, self._used : self._used + count]
        self._used += count
        return columns.reshape(tuple(shape)).clone()


class _CountedNumbers(UniformSource):
    """Counts the numbers that are drawn through `uniform`, and notices any that are drawn past it.

    Two generators are at work. `uniform` draws from `_same_numbers`, which is seeded alike in every instance, so a
    mechanism with no other randomness sends the same twice. The instance is itself a torch generator too, which only
    a call such as `torch.randn(generator=source)` draws from. That one is seeded at random, and must stay unused.
    """

    def __init__(self) -> None:
        self.count = 0
        self._same_numbers = torch.Generator().manual_seed(0)
        self._unused_state = self.manual_seed(int.from_bytes(os.urandom(8))).get_state()

    @property
    def was_used_directly(self) -> bool:
        """Whether one of torch's own functions has drawn from this generator."""
        return not torch.equal(self.get_state(), self._unused_state)

    def uniform(self, shape: Sequence[int]) -> Tensor:
        self.count += math.prod(shape)
        return torch.rand(tuple(shape), generator=self._same_numbers)
