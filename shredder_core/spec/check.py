"""The limits that a run can be held against, and the result of doing so."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from shredder_core.spec.effort import Effort
from shredder_core.spec.measures import INPUT_MEASURES

Outcome = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class LimitKind:
    """One figure that can be given a limit."""

    name: str
    """The keyword of `shredder_core.check`."""
    title: str
    unit: Literal["points", "rate", "score"]
    """Points run from 0 to 100, and the others from 0 to 1. A rate is written as a percentage."""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def maximum(self) -> float:
        return 100 if self.unit == "points" else 1


LOSS = LimitKind("max_loss", "Points lost", "points")
ATTACKER = LimitKind("max_attacker", "Attacker's accuracy", "rate")
BALANCED = LimitKind("max_balanced", "Attacker's balanced accuracy", "rate")
RECONSTRUCTION_LIMITS = {
    name: LimitKind(f"max_{name}", measure.headline, "rate" if measure.is_share else "score")
    for name, measure in INPUT_MEASURES.items()
}
"""The limit on each measure of reconstruction, by the measure's name."""
LIMIT_KINDS = {kind.name: kind for kind in (LOSS, ATTACKER, BALANCED, *RECONSTRUCTION_LIMITS.values())}


class LimitResult(BaseModel):
    """One figure of a run, held against its limit. The numbers are in the unit in which the limit was given."""

    name: str
    """The limit's keyword, such as "max_ssim"."""
    title: str
    """What the figure is."""
    limit: float
    value: float | None
    """None if the run has no such figure."""
    margin: float | None
    """The 95% margin of error of `value`. The limit holds if their sum is within it."""
    outcome: Outcome
    reason: str | None = None
    """Why the outcome is not "pass", in whole sentences."""


class Check(BaseModel):
    """Whether a run keeps within some limits. It is true only if it passed, so `assert check(…)` is safe."""

    id: str
    """The run's id."""
    effort: Effort | None
    """The effort of the audit behind the figures."""
    passed: bool
    """True if every outcome is "pass"."""
    summary: str
    """The result in a sentence."""
    limits: list[LimitResult]
    """A result for each limit, and for each private label that a limit applies to."""
    notes: list[str]
    """What the limits do not cover, such as a target that is exposed and has no limit."""
    warnings: list[str]
    """The run's own warnings."""

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return " ".join([self.summary, *(f"{each.title}: {each.reason}" for each in self.limits if each.reason)])
