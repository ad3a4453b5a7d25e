"""What a run's attackers went after, each with its status, and the worst of those statuses."""

from collections.abc import Iterable
from typing import NamedTuple

from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import LeakStatus, Private, Reconstruction
from shredder_core.spec.report import Report

WORST_FIRST: tuple[LeakStatus, ...] = ("exposed", "inconclusive", "reduced", "hidden")
"""`inconclusive` is worse than `reduced`, since it may stand for a complete leak."""
RECONSTRUCTION = "reconstruction"


class Target(NamedTuple):
    """One thing that attackers try to get: a private label, or the input itself."""

    name: str
    """The label's name, or "reconstruction"."""
    section: Private | Reconstruction

    @property
    def status(self) -> LeakStatus | None:
        """None if the audit has not finished, or if release 1 stored the report."""
        return self.section.status

    @property
    def subject(self) -> str:
        """What a sentence calls it: `the digit`, or `reconstruction`."""
        return f"the {self.name}" if isinstance(self.section, Private) else self.name

    @property
    def title(self) -> str:
        """The heading of its status in a table. No two of a run's targets have the same."""
        return f"Status of {self.subject}"


def targets(report: Report) -> list[Target]:
    """List the private label, the other private labels and reconstruction, as far as they apply to the run."""
    found = []
    if report.labels.private is not None or report.private.best is not None or report.private.status is not None:
        found.append(Target(report.labels.private or "private label", report.private))
    found += [Target(name, section) for name, section in (report.other_private or {}).items()]
    scores = report.reconstruction
    if scores.status is not None or scores.main:
        found.append(Target(RECONSTRUCTION, scores))
    return found


def worst(statuses: Iterable[LeakStatus | None]) -> LeakStatus | None:
    """Return the worst status. None stands for one that is not known, so only `exposed` is worse."""
    present = set(statuses)
    if None in present and "exposed" not in present:
        return None
    return next((status for status in WORST_FIRST if status in present), None)


def worst_status(report: Report) -> LeakStatus | None:
    """Return the worst status of a run's targets, or None if they have none."""
    return worst(target.status for target in targets(report))


def describe_efforts(audits: Iterable[tuple[str, Effort | None]]) -> str:
    """Group named audits by their effort: `quick for conv1, conv2; thorough for conv3`."""
    names_by_effort: dict[str, dict[str, None]] = {}
    for name, effort in audits:
        names_by_effort.setdefault(effort or "unknown", {})[name] = None
    return "; ".join(f"{effort} for {', '.join(names)}" for effort, names in names_by_effort.items())
