"""What a defence costs in accuracy, and whether the test split can tell."""

from typing import NamedTuple, Self

from shredder_core.spec.report import Report

NEGLIGIBLE_POINTS = 0.05
"""A change of fewer points than this would be written as 0.0."""
# Within a margin of up to this many points, a cost that cannot be told from zero is at least known to be small.
_NARROW_MARGIN = 1.0


class AccuracyCost(NamedTuple):
    """The percentage points of accuracy that a defence loses, and their margin of error."""

    points: float
    margin: float

    @classmethod
    def of(cls, report: Report) -> Self:
        return cls(100 * (report.accuracy.loss or 0), 100 * (report.accuracy.loss_ci95 or 0))

    @property
    def may_be_zero(self) -> bool:
        return abs(self.points) <= max(self.margin, NEGLIGIBLE_POINTS)

    @property
    def is_unknown(self) -> bool:
        """Whether the cost may be nothing, or may be large."""
        return self.may_be_zero and self.margin > _NARROW_MARGIN

    def __str__(self) -> str:
        return f"{self.points:z.1f} ± {self.margin:.1f} points"
