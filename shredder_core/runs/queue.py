"""Jobs and their states. A job's id comes from its content, so identical requests share one."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shredder_core.runs.database import Database
from shredder_core.runs.owners import is_alive
from shredder_core.spec.report import ACTIVE, Status

ALONE = "timing"
"""The kind of job that goes first in the queue, and runs only while nothing else does."""
_ACTIVE = "status IN ('queued', 'running')"


@dataclass(frozen=True)
class Task:
    """What a worker is asked to do."""

    id: str
    kind: str
    payload: dict[str, Any]


@dataclass(frozen=True)
class Update:
    stage: str | None
    progress: float
    result: str | None = None
    """The result so far, as JSON."""


@dataclass(frozen=True)
class Job:
    id: str
    kind: str
    payload: str
    status: Status
    result: str | None
    error: str | None
    stage: str | None
    progress: float
    created: str
    owner: str
    position: int | None
    """1 for the job that starts next. None unless it is queued."""

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def asked(self) -> dict[str, Any]:
        return dict(json.loads(self.payload))


class Queue:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.database = Database(folder / "runs.sqlite")
        self._query = self.database.query

    def submit(self, tasks: Sequence[Task], owner: str) -> None:
        """Queue each task, unless it is finished or under way. One that stopped short starts afresh."""
        self.recover()
        with self.database.transaction():
            for task in tasks:
                self._query(
                    "DELETE FROM jobs WHERE id = ? AND status IN ('failed', 'cancelled', 'interrupted')", [task.id]
                )
                self._query(
                    "INSERT OR IGNORE INTO jobs (id, kind, payload, status, created, ticket, owner) "
                    "VALUES (?, ?, ?, 'queued', ?, (SELECT coalesce(max(ticket), 0) + 1 FROM jobs), ?)",
                    [task.id, task.kind, json.dumps(task.payload), datetime.now(UTC).isoformat("T", "seconds"), owner],
                )

    def claim(self, owner: str, slots: int) -> Task | None:
        """Start the owner's next job, if a slot is left once all who are ahead of it have theirs."""
        if not self._query("SELECT 1 FROM jobs WHERE status = 'queued' AND owner = ? LIMIT 1", [owner]):
            return None
        with self.database.transaction():
            running = [row["kind"] for row in self._query("SELECT kind FROM jobs WHERE status = 'running'")]
            waiting = self._waiting()
            alone = ALONE in running or any(row["kind"] == ALONE for row in waiting)
            for row in waiting[: max(0, (1 if alone else slots) - len(running))]:
                if row["owner"] == owner:
                    self._query("UPDATE jobs SET status = 'running', stage = 'Starting' WHERE id = ?", [row["id"]])
                    return Task(row["id"], row["kind"], json.loads(row["payload"]))
        return None

    def update(self, job: str, owner: str, update: Update) -> None:
        self._query(
            "UPDATE jobs SET stage = ?, progress = ?, result = coalesce(?, result) "
            "WHERE id = ? AND owner = ? AND status = 'running'",
            [update.stage, update.progress, update.result, job, owner],
        )

    def end(self, job: str, owner: str, status: Status, *, result: str | None = None, error: str | None = None) -> None:
        self._query(
            "UPDATE jobs SET status = ?1, result = coalesce(?2, result), error = ?3, stage = NULL, "
            f"progress = max(progress, ?1 = 'finished') WHERE id = ?4 AND owner = ?5 AND {_ACTIVE}",
            [status, result, error, job, owner],
        )

    def cancel(self, job: str) -> None:
        """A queued job ends now. A running one is flagged, and its owner stops it."""
        with self.database.transaction():
            self._query("UPDATE jobs SET status = 'cancelled' WHERE id = ? AND status = 'queued'", [job])
            self._query("UPDATE jobs SET cancel = 1 WHERE id = ? AND status = 'running'", [job])

    def flagged(self, owner: str) -> set[str]:
        rows = self._query("SELECT id FROM jobs WHERE status = 'running' AND cancel AND owner = ?", [owner])
        return {row["id"] for row in rows}

    def abandon(self, owner: str, status: Status, error: str | None) -> None:
        """End all of an owner's unfinished jobs."""
        self._query(
            f"UPDATE jobs SET status = ?, error = ?, stage = NULL WHERE owner = ? AND {_ACTIVE}", [status, error, owner]
        )

    def recover(self) -> None:
        """Mark as interrupted the jobs whose owner has died."""
        for (owner,) in self._query(f"SELECT DISTINCT owner FROM jobs WHERE {_ACTIVE}"):
            if not is_alive(self._folder, owner):
                self.abandon(owner, "interrupted", "The process that had this job stopped before it was done.")

    def remove(self, job: str) -> bool:
        """Forget a job and those that were made of its result, unless it is under way."""
        self._query(f"DELETE FROM jobs WHERE substr(id, 1, length(?1)) = ?1 AND NOT {_ACTIVE}", [f"{job}-"])
        return bool(self._query(f"DELETE FROM jobs WHERE id = ? AND NOT {_ACTIVE} RETURNING id", [job]))

    def find(self, job: str) -> Job | None:
        return next(iter(self._jobs("id = ?", [job])), None)

    def jobs(self, kind: str) -> list[Job]:
        """The newest first."""
        return self._jobs("kind = ?", [kind])

    def active(self) -> list[Job]:
        return self._jobs(_ACTIVE, [])

    def _waiting(self) -> list[sqlite3.Row]:
        return self._query(
            "SELECT id, kind, payload, owner FROM jobs WHERE status = 'queued' ORDER BY kind != ?, ticket", [ALONE]
        )

    def _jobs(self, condition: str, values: Sequence[Any]) -> list[Job]:
        rows = self._query(
            "SELECT id, kind, payload, status, result, error, stage, progress, created, owner FROM jobs "
            f"WHERE {condition} ORDER BY ticket DESC",
            values,
        )
        waiting = self._waiting() if any(row["status"] == "queued" for row in rows) else []
        positions = {row["id"]: place for place, row in enumerate(waiting, 1)}
        return [Job(**row, position=positions.get(row["id"])) for row in rows]
