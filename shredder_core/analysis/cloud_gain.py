"""What the cloud adds to the best network that was found for the device alone, and whether to send anything."""

from typing import NamedTuple, Self

from shredder_core.spec.effort import Effort
from shredder_core.spec.report import Report
from shredder_core.spec.task import CLASSES, Task

# A device that scored lower is called as accurate only if it is known to be within this many points.
_MAX_POSSIBLE_GAP = 2.0


class CloudGain(NamedTuple):
    """A run's accuracy beside that of the device alone. `margin` is that of their difference, in points."""

    defended: float
    device_only: float
    margin: float
    effort: Effort | None
    classes: int | None
    task: Task = CLASSES

    @classmethod
    def of(cls, report: Report) -> Self | None:
        """Return None for a run that has no such figure, as those of release 1 have not."""
        accuracy = report.accuracy
        if accuracy.defended is None or accuracy.device_only is None:
            return None
        margin = 100 * (accuracy.device_only_ci95 or 0)
        classes = accuracy.device_only_classes
        return cls(accuracy.defended, accuracy.device_only, margin, report.effort, classes, report.task_info)

    @property
    def points(self) -> float:
        return 100 * (self.defended - self.device_only)

    @property
    def send_nothing(self) -> bool:
        """Whether the device alone is as accurate."""
        return self.points <= max(0, min(self.margin, _MAX_POSSIBLE_GAP - self.margin))

    def sentence(self) -> str:
        """Say what follows. A better network may exist, so the cloud's gain is only ever an upper limit."""
        figures = f"{self.device_only:.1%} against {self.defended:.1%}, ± {self.margin:.1f} points"
        adjective = self.task.adjective
        if self.send_nothing:
            advice = (
                f"If only the data's {self.classes} classes matter, send nothing" if self.classes else "Send nothing"
            )
            comparison = "more" if -self.points > self.margin else "as"
            return f"{advice}: at no greater cost, the device alone is {comparison} {adjective} ({figures})."
        if self.points <= self.margin:
            return f"The test split is too small to tell whether the device alone is as {adjective} ({figures})."
        doubt = (
            "" if self.effort == "thorough" else f", and a longer search than this {self.effort} one may close the gap"
        )
        return (
            f"At no greater cost, the device alone gets {self.device_only:.1%}, so the cloud adds at most "
            f"{self.points:.1f} ± {self.margin:.1f} points{doubt}."
        )
