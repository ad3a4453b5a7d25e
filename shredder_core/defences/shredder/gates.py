"""The two tests that a learned noise tensor must pass to join the collection of a run with a budget."""

from dataclasses import dataclass

from shredder_core.defences.shared.laplace_distribution import laplace_sse
from shredder_core.defences.shredder.collection import NoiseCollection, NoiseTensors
from shredder_core.ml.defence import Problem


@dataclass(frozen=True)
class Admission:
    """The members that passed both gates."""

    members: list[int]
    shortfall: str | None = None
    """If too few passed, what the report says of it."""


def admit_members(
    problem: Problem, collection: NoiseCollection, tensors: NoiseTensors, sse_threshold: float
) -> Admission:
    """Find the members that are close to Laplace (the SSE gate) and keep the budget alone (the hold-out gate).

    `collection` is the one that was fitted to `tensors`. With no budget, every member is admitted.
    """
    members = list(range(len(collection)))
    if problem.within_budget is None:
        return Admission(members)
    sse = [max(laplace_sse(values[member]) for values in tensors.values()) for member in members]
    close_to_laplace = [member for member in members if sse[member] <= sse_threshold]
    admitted = [
        member for member in close_to_laplace if problem.within_budget(problem.defended_by(collection.take([member])))
    ]
    # Half must pass. A few out of many would just be the ones that were lucky on the hold-out split.
    if 2 * len(admitted) >= len(members):
        return Admission(admitted)
    shortfall = (
        f"{len(close_to_laplace)} of {len(members)} tensors passed the SSE gate (the best SSE was {min(sse):.3g}, "
        f"the threshold {sse_threshold:g}), and {len(admitted)} of those the hold-out gate"
    )
    return Admission(admitted, shortfall)
