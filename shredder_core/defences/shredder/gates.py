"""The test that a learned noise tensor must pass to join the collection of a run with a budget."""

from dataclasses import dataclass

from shredder_core.defences.shared.laplace_distribution import laplace_sse
from shredder_core.defences.shredder.collection import NoiseTensors
from shredder_core.errors import counted


@dataclass(frozen=True)
class Admission:
    """The members that passed the gate."""

    members: list[int]
    shortfall: str | None = None
    """If too few passed, what the report says of it."""


def admit_members(tensors: NoiseTensors, sse_threshold: float) -> Admission:
    """Find the members whose tensors are all close to Laplace. At least half must be."""
    members = range(len(tensors["additive"]))
    sse = [max(laplace_sse(values[member]) for values in tensors.values()) for member in members]
    admitted = [member for member in members if sse[member] <= sse_threshold]
    if 2 * len(admitted) >= len(members):
        return Admission(admitted)
    shortfall = (
        f"{len(admitted)} of {counted(len(members), 'tensor')} passed the SSE gate (the best SSE was {min(sse):.3g}, "
        f"and the setting sse_threshold is {sse_threshold:g})"
    )
    return Admission(admitted, shortfall)
