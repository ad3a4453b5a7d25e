"""Shredder's sampling phase: a stored collection of noise distributions, from which each query draws new noise.

A learned tensor is not kept. Only its Laplace fit and the order of its elements are, and those make one member of the
collection. A query picks a member, draws new Laplace samples, and arranges them in that member's order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.grid import SendsOnGrid, round_to_grid, step_for
from shredder_core.defences.shared.laplace_distribution import fit_laplace, folded_positions, folded_sorted_laplace
from shredder_core.defences.shredder.orders import descending_order, pack_orders, ranks_from_orders, unpack_orders
from shredder_core.defences.shredder.undo import UndoCollection
from shredder_core.errors import counted
from shredder_core.ml.batches import Rows
from shredder_core.ml.mechanism import Mechanism, Undo
from shredder_core.ml.randomness import integers
from shredder_core.system.arrays import Arrays

# Sorted samples differ from draw to draw by less than their scale, so the grid is that of noise this much smaller.
_FRESH_SHARE_OF_SCALE = 1 / 4

NoiseTensors = dict[str, Tensor]
"""Learned tensors, [members, d], named as `NoiseCollection`'s fields are: "additive", and perhaps "multiplier"."""


@dataclass(frozen=True)
class NoiseDistributions:
    """One kind of noise, additive or multiplicative, for every member: a Laplace fit and an order."""

    location: Tensor  # [members, 1]
    scale: Tensor  # [members, 1]
    order: Tensor  # [members, d]: the positions of the elements, from largest to smallest

    @classmethod
    def fitted_to(cls, tensors: Tensor) -> "NoiseDistributions":
        """Fit one distribution to each row of `tensors`, [members, d]."""
        values = tensors.detach().cpu()
        location, scale = fit_laplace(values)
        return cls(location, scale, descending_order(values))

    @property
    def size(self) -> int:
        """The number of elements in a noise tensor, d."""
        return self.order.shape[1]

    @cached_property
    def ranks(self) -> Tensor:
        """Each element's rank in its member's order, [members, d]."""
        return ranks_from_orders(self.order)

    def sample(self, members: Tensor, random: torch.Generator) -> Tensor:
        """Draw a new noise tensor from each of the given members: [len(members), d]."""
        samples = folded_sorted_laplace(members.shape[0], self.size, random)
        # A deployed edge sends one query at a time, so this case avoids every copy. A graph cannot read the member.
        if not torch.compiler.is_exporting() and len(members) == 1:
            member = int(members)
            noise = samples[0].index_select(0, self._sample_columns[member])
            return torch.add(self.location[member], noise, alpha=float(self.scale[member]), out=noise)[None]
        noise = samples.gather(1, self._sample_columns.index_select(0, members).long())
        return noise.mul_(self.scale[members]).add_(self.location[members])

    @cached_property
    def _sample_columns(self) -> Tensor:
        """The column of `folded_sorted_laplace` that each element takes its value from, [members, d]."""
        return folded_positions(self.ranks, self.size).int()


@dataclass(frozen=True)
class NoiseCollection(Mechanism, SendsOnGrid):
    """Sends n₁·a + n₂, with both from one member that is picked for each query. Without `multiplier`, n₁ = 1."""

    additive: NoiseDistributions
    multiplier: NoiseDistributions | None = None

    @classmethod
    def fitted_to(cls, tensors: NoiseTensors) -> "NoiseCollection":
        """Make a collection with one member for each row of the learned tensors."""
        return cls(**{name: NoiseDistributions.fitted_to(values) for name, values in tensors.items()})

    def __len__(self) -> int:
        return len(self.additive.order)

    @cached_property
    def grid_step(self) -> float:
        # One grid serves all the members, or it would show which was picked.
        return step_for(_FRESH_SHARE_OF_SCALE * float(self.additive.scale.min()))

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        # `len` would fix the number of rows in an exported graph.
        return self.send(activation, self.pick_members(activation.shape[0], random), random)

    def pick_members(self, count: int, random: torch.Generator) -> Tensor:
        """Pick a member at random for each of `count` queries."""
        return integers(len(self), count, random)

    def send(self, activation: Tensor, members: Tensor, random: torch.Generator) -> Tensor:
        """Apply new noise to each row of `activation`, from the member that is given for that row."""

        def draw(distributions: NoiseDistributions) -> Tensor:
            return distributions.sample(members, random).to(activation.device).view(activation.shape)

        if self.multiplier is None:
            noisy = draw(self.additive).add_(activation)
        else:
            noisy = draw(self.additive).addcmul_(activation, draw(self.multiplier))
        return round_to_grid(noisy, self.grid_step)

    def send_twice(self, activation: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        members = self.pick_members(len(activation), random)
        return self.send(activation, members, random), self.send(activation, members, random)

    def undo(self, activations: Rows, random: torch.Generator) -> Undo:
        return UndoCollection(self, activations, random)

    def arrays(self) -> Arrays:
        arrays = {"size": np.array([self.additive.size])}
        for name, distributions in self._by_name.items():
            arrays[f"{name}.location"] = distributions.location.numpy()
            arrays[f"{name}.scale"] = distributions.scale.numpy()
            arrays[f"{name}.order"] = pack_orders(distributions.order.numpy())
        return arrays

    def with_arrays(self, arrays: Arrays) -> "NoiseCollection":
        size = self.additive.size
        if arrays["size"].item() != size:
            raise ValueError(f"its noise is for {counted(arrays['size'].item(), 'value')}, and the cut has {size:,}")
        members = len(arrays["additive.location"])

        def load(name: str) -> NoiseDistributions:
            return NoiseDistributions(
                location=torch.tensor(arrays[f"{name}.location"]).view(members, 1),
                scale=torch.tensor(arrays[f"{name}.scale"]).view(members, 1),
                order=torch.tensor(unpack_orders(arrays[f"{name}.order"], size)).view(members, size),
            )

        return NoiseCollection(**{name: load(name) for name in self._by_name})

    @property
    def _by_name(self) -> dict[str, NoiseDistributions]:
        if self.multiplier is None:
            return {"additive": self.additive}
        return {"additive": self.additive, "multiplier": self.multiplier}


def blank_collection(size: int, *, multiply: bool) -> NoiseCollection:
    """Make a collection of one member that changes nothing, for stored arrays to replace."""

    def constant(value: float) -> NoiseDistributions:
        return NoiseDistributions(torch.full((1, 1), value), scale=torch.zeros(1, 1), order=torch.arange(size)[None])

    return NoiseCollection(additive=constant(0.0), multiplier=constant(1.0) if multiply else None)
