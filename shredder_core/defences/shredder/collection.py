"""Shredder's second phase: a stored collection of distributions, sampled anew for each query."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.laplace_distribution import fit_laplace, from_both_ends, place_of
from shredder_core.defences.shredder.undo import UndoCollection
from shredder_core.ml.batches import Rows
from shredder_core.ml.mechanism import Mechanism, Undo
from shredder_core.ml.randomness import integers
from shredder_core.system.arrays import Arrays


def descending_order(tensors: Tensor) -> Tensor:
    """For each row, the positions of its elements from largest to smallest."""
    if tensors.is_cpu:  # NumPy's vectorised sort is several times faster
        return torch.from_numpy(np.argsort(-tensors.detach().numpy(), axis=-1))
    return tensors.argsort(dim=-1, descending=True, stable=True)


def inverse(orders: Tensor) -> Tensor:
    places = torch.arange(orders.shape[-1], device=orders.device)
    return torch.empty_like(orders).scatter_(-1, orders, places.expand_as(orders))


def pack_orders(orders: np.ndarray) -> np.ndarray:
    """[members, d] positions as ⌈log₂ d⌉ bits each."""
    width = max(1, (orders.shape[1] - 1).bit_length())
    planes = [np.packbits((orders >> bit & 1).astype(np.uint8), axis=1) for bit in range(width)]
    return np.stack(planes)


def unpack_orders(packed: np.ndarray, size: int) -> np.ndarray:
    planes = (np.unpackbits(plane, axis=1, count=size).astype(np.int64) for plane in packed)
    return np.sum([plane << bit for bit, plane in enumerate(planes)], axis=0)


@dataclass(frozen=True)
class Distributions:
    """All that is kept of the learned tensors: for each, a location, a scale and an order."""

    location: Tensor  # [members, 1]
    scale: Tensor  # [members, 1]
    order: Tensor  # [members, d]

    @classmethod
    def fitted_to(cls, tensors: Tensor) -> "Distributions":
        values = tensors.detach().cpu()
        return cls(*fit_laplace(values), descending_order(values))

    def sample(self, members: Tensor, random: torch.Generator) -> Tensor:
        """[len(members), d]: fresh samples, placed in each chosen member's order."""
        fresh = from_both_ends(len(members), self.order.shape[1], random)
        if len(members) == 1:  # a lone query is worth sparing every copy
            member = int(members)
            placed = fresh[0].index_select(0, self._places[member])
            return torch.add(self.location[member], placed, alpha=float(self.scale[member]), out=placed)[None]
        placed = fresh.gather(1, self._places.index_select(0, members).long())
        return placed.mul_(self.scale[members]).add_(self.location[members])

    @cached_property
    def _places(self) -> Tensor:
        return place_of(self.ranks, self.order.shape[1]).int()

    @cached_property
    def ranks(self) -> Tensor:
        """[members, d]: each element's place in the order."""
        return inverse(self.order)

    def take(self, members: list[int]) -> "Distributions":
        return Distributions(self.location[members], self.scale[members], self.order[members])


@dataclass(frozen=True)
class Collection(Mechanism):
    """Sends n₁·a + n₂, both from one member that is drawn for each query. Without `multiplier`, n₁ = 1."""

    additive: Distributions
    multiplier: Distributions | None = None

    def __len__(self) -> int:
        return len(self.additive.order)

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return self.send(activation, self.pick(len(activation), random), random)

    def pick(self, count: int, random: torch.Generator) -> Tensor:
        return integers(len(self), count, random)

    def send(self, activation: Tensor, members: Tensor, random: torch.Generator) -> Tensor:
        def drawn(noise: Distributions) -> Tensor:
            return noise.sample(members, random).to(activation.device).view(activation.shape)

        if self.multiplier is None:
            return drawn(self.additive).add_(activation)
        return drawn(self.additive).addcmul_(activation, drawn(self.multiplier))

    def send_twice(self, activation: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        members = self.pick(len(activation), random)
        return self.send(activation, members, random), self.send(activation, members, random)

    def undo(self, activations: Rows, random: torch.Generator) -> Undo:
        return UndoCollection(self, activations, random)

    def take(self, members: list[int]) -> "Collection":
        return Collection(**{name: part.take(members) for name, part in self._parts.items()})

    def arrays(self) -> Arrays:
        stored = {"size": np.array(self.additive.order.shape[1:])}
        for name, part in self._parts.items():
            stored[f"{name}.location"] = part.location.numpy()
            stored[f"{name}.scale"] = part.scale.numpy()
            stored[f"{name}.order"] = pack_orders(part.order.numpy())
        return stored

    def with_arrays(self, arrays: Arrays) -> "Collection":
        size, members = self.additive.order.shape[1], len(arrays["additive.location"])
        if arrays["size"].item() != size:
            raise ValueError(f"its noise is for {arrays['size'].item():,} values, and the cut has {size:,}")
        parts = {
            name: Distributions(
                torch.tensor(arrays[f"{name}.location"]).view(members, 1),
                torch.tensor(arrays[f"{name}.scale"]).view(members, 1),
                torch.tensor(unpack_orders(arrays[f"{name}.order"], size)).view(members, size),
            )
            for name in self._parts
        }
        return Collection(**parts)

    @cached_property
    def _parts(self) -> dict[str, Distributions]:
        return {"additive": self.additive} | ({} if self.multiplier is None else {"multiplier": self.multiplier})


def blank_collection(size: int, *, multiply: bool) -> Collection:
    """A collection of one member that changes nothing, for stored arrays to replace."""
    order = torch.arange(size)[None]
    zeros, ones = (Distributions(torch.full((1, 1), value), torch.zeros(1, 1), order) for value in (0.0, 1.0))
    return Collection(zeros, ones if multiply else None)
