"""The values that go into the queue and come out of it."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from shredder_core.spec.report import ACTIVE, Status


@dataclass(frozen=True)
class Task:
    """What a worker is asked to do."""

    id: str
    kind: str
    payload: dict[str, Any]
    """The arguments for the kind's handler."""
    width: int = 1
    """How many of the machine's slots it takes, which also sets how many threads it gets."""
    remote: bool = False
    """True if it goes to a cluster. It then takes none of this machine's slots."""


@dataclass(frozen=True)
class Visitor:
    """A user of the dashboard who asks for jobs. Visitors take turns in the queue."""

    name: str
    guest: bool = False
    """A guest may cancel and delete only what nobody else has asked for."""


@dataclass(frozen=True)
class ProgressUpdate:
    """What a running job says about its progress."""

    stage: str | None
    progress: float
    """From 0 to 1."""
    result: str | None = None
    """The result so far, as JSON."""


@dataclass(frozen=True)
class Job:
    """A task that has been submitted, with its state at the time that it was read."""

    id: str
    kind: str
    payload: str
    """The task's payload, as JSON. It stays text so that a job is hashable."""
    status: Status
    result: str | None
    error: str | None
    stage: str | None
    progress: float
    created: str
    owner: str
    position: int | None
    """1 for the job that starts next. None unless it is queued."""
    damaged: bool = False
    """True if its row has changed since it finished. It then reads as failed, with no result."""
    outdated: bool = False
    """True if it attacked a defence that a repair of its run has replaced. It is then `damaged` too."""
    under_repair: bool = False
    """True if it had finished, and an attempt to do it again has not been recorded as ended."""
    suspended: bool = False
    """True if it is active, but its owner is suspended."""

    @property
    def active(self) -> bool:
        """True while it is queued or running."""
        return self.status in ACTIVE

    @property
    def repair_failed(self) -> bool:
        """True if a repair did not finish. The job is then finished as before, but has the repair's `error`."""
        return self.status == "finished" and self.error is not None

    @property
    def arguments(self) -> dict[str, Any]:
        """The task's payload, parsed."""
        return dict(json.loads(self.payload))


class Stamp(NamedTuple):
    """Tells one attempt at a job from another. A job that has ended does not change while its stamp stays the same."""

    id: str
    status: Status
    ticket: int
    created: str
    owner: str
