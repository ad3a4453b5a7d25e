"""What the search for the best network on the device alone may spend. Time estimates use this, so it has no torch."""

import math
from dataclasses import dataclass, replace

from shredder_core.spec.audit_plan import is_small
from shredder_core.spec.effort import Effort
from shredder_core.spec.scenario import Scenario

COST_STEP = 1.07
"""Costs within this factor of each other may share one search."""
# A scenario of the size of LeNet on MNIST gets this share of the operations.
_SMALL_SHARE = 1 / 8


@dataclass(frozen=True)
class DevicePlan:
    """The limits of one search's training, for all of its candidates together."""

    operations: float
    epochs: int
    trials: tuple[float, ...] = (0.05, 0.13)
    """The share of the work that each candidate gets in each round of trials.

    With none, only the first candidate is trained. One round leaves two to train in full, and two rounds leave one.
    """


_PLANS: dict[Effort, DevicePlan] = {
    "quick": DevicePlan(operations=1.2e11, epochs=5, trials=()),
    "standard": DevicePlan(operations=1.5e12, epochs=40),
    "thorough": DevicePlan(operations=1.4e13, epochs=300, trials=(0.035,)),
}


def plan_device(scenario: Scenario, effort: Effort) -> DevicePlan:
    """Return what a search may spend at this effort."""
    plan = _PLANS[effort]
    return replace(plan, operations=_SMALL_SHARE * plan.operations) if is_small(scenario) else plan


def whole_operations(scenario: Scenario) -> int:
    """Return what the whole network costs for one input."""
    return scenario.cuts[0].edge_operations + scenario.cuts[0].cloud_operations


def allowed_operations(scenario: Scenario, cost: int) -> int:
    """Round a run's cost on the device down, so that runs of nearly the same cost share one search.

    The steps start again at each cut, so an edge with a little noise added rounds to exactly that edge.
    """
    whole = whole_operations(scenario)
    if cost >= whole:
        return whole
    if cost <= 0:
        return 0
    start = max([1, *(cut.edge_operations for cut in scenario.cuts if cut.edge_operations <= cost)])
    return min(cost, int(start * COST_STEP ** math.floor(math.log(cost / start, COST_STEP))))
