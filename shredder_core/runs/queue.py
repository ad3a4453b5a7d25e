"""Jobs and their states. A job's id comes from its content, so identical requests share one."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shredder_core.errors import ShredderError
from shredder_core.runs.database import Database
from shredder_core.spec.report import ACTIVE, Status
from shredder_core.system.locks import is_alive

EXCLUSIVE_KIND = "timing"
"""The kind of job that goes first in the queue, and runs only while nothing else does."""
MAX_WAITING, MAX_PER_GUEST = 1000, 40
_ACTIVE = "status IN ('queued', 'running')"


@dataclass(frozen=True)
class Task:
    """What a worker is asked to do."""

    id: str
    kind: str
    payload: dict[str, Any]
    width: int = 1
    """The slots that it takes, and so the threads that it gets."""
    remote: bool = False
    """Is it for a cluster? It then takes none of this machine's slots."""


@dataclass(frozen=True)
class Visitor:
    """Who asks for jobs. Visitors take turns."""

    name: str
    guest: bool = False
    """A guest may cancel and delete only what nobody else has asked for."""


@dataclass(frozen=True)
class ProgressUpdate:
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

    def submit(self, tasks: Sequence[Task], owner: str, visitor: Visitor | None = None) -> None:
        """Queue each task, unless it is finished or under way. One that stopped short starts afresh.

        A visitor's tasks are all refused if they would overfill the queue. A command has no visitor, and no bound.
        """
        self.recover()
        asker = visitor.name if visitor else owner
        with self.database.transaction():
            turn, added = self._next_turn(asker), 0
            for task in tasks:
                askers = [*self._forget_if_stopped(task.id), (asker, True)]
                now = datetime.now(UTC).isoformat("T", "seconds")
                # A job that several ask for starts at the earliest of their turns.
                added += len(
                    self._query(
                        "INSERT INTO jobs (id, kind, payload, status, created, ticket, turn, width, remote, owner) "
                        "VALUES (?, ?, ?, 'queued', ?, (SELECT coalesce(max(ticket), 0) + 1 FROM jobs), ?, ?, ?, ?) "
                        "ON CONFLICT DO UPDATE SET turn = min(turn, excluded.turn) WHERE status = 'queued' RETURNING 1",
                        [
                            task.id,
                            task.kind,
                            json.dumps(task.payload),
                            now,
                            turn + added,
                            task.width,
                            task.remote,
                            owner,
                        ],
                    )
                )
                for name, waiting in askers:
                    self._query("INSERT OR REPLACE INTO askers VALUES (?, ?, ?)", [task.id, name, waiting])
            if visitor and added:
                self._check_room(visitor)

    def _forget_if_stopped(self, job: str) -> list[tuple[str, bool]]:
        """Gives its askers, who keep their share in a retry, and whether each is still waiting for it."""
        stopped = "id = ? AND status IN ('failed', 'cancelled', 'interrupted')"
        askers = self._query(
            f"SELECT visitor, waiting AND status = 'interrupted' FROM askers JOIN jobs ON job = id WHERE {stopped}",
            [job],
        )
        self._query(f"DELETE FROM jobs WHERE {stopped}", [job])
        return [(name, bool(waiting)) for name, waiting in askers]

    def _next_turn(self, asker: str) -> int:
        """The round that is being served, or the one after the asker's last: each gets one job a round."""
        ((current, last),) = self._query(
            "SELECT coalesce((SELECT min(turn) FROM jobs WHERE status = 'queued'), (SELECT max(turn) FROM jobs), 0), "
            "(SELECT coalesce(max(turn), -1) FROM jobs JOIN askers ON job = id "
            "WHERE visitor = ? AND waiting AND status NOT IN ('cancelled', 'interrupted'))",
            [asker],
        )
        return int(max(current, last + 1))

    def _check_room(self, visitor: Visitor) -> None:
        ((waiting, own),) = self._query(
            "SELECT count(*), count(visitor) FROM jobs LEFT JOIN askers ON job = id AND visitor = ? AND waiting "
            "WHERE status = 'queued'",
            [visitor.name],
        )
        if visitor.guest and own > MAX_PER_GUEST:
            raise ShredderError(
                f"That would give you {own} waiting jobs, and each visitor may have {MAX_PER_GUEST}. Nothing was "
                "added. Ask for fewer, or wait for some to finish."
            )
        if waiting > MAX_WAITING:
            raise ShredderError(
                f"The queue holds at most {MAX_WAITING:,} jobs, and that would make {waiting:,}. Nothing was added. "
                "Ask for fewer, or wait for some to finish."
            )

    def claim(self, owner: str, slots: int, cluster_slots: int = 0) -> Task | None:
        """Start the owner's next job, if there is room for it once all who are ahead of it have theirs."""
        if not self._query("SELECT 1 FROM jobs WHERE status = 'queued' AND owner = ? LIMIT 1", [owner]):
            return None
        with self.database.transaction():
            running = self._query("SELECT kind, width, remote, owner FROM jobs WHERE status = 'running'")
            free = slots - sum(_taken(row, slots) for row in running if not row["remote"])
            cluster_free = cluster_slots > sum(row["remote"] for row in running if row["owner"] == owner)
            for row in self._waiting():
                free -= 0 if row["remote"] else _taken(row, slots)
                if row["owner"] == owner and (cluster_free if row["remote"] else free >= 0):
                    ((payload,),) = self._query(
                        "UPDATE jobs SET status = 'running', stage = 'Starting' WHERE id = ? RETURNING payload",
                        [row["id"]],
                    )
                    return Task(row["id"], row["kind"], json.loads(payload), row["width"], bool(row["remote"]))
        return None

    def update(self, job: str, owner: str, update: ProgressUpdate) -> None:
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

    def cancel(self, job: str, visitor: Visitor | None = None) -> bool:
        """A queued job ends now. A running one is flagged, and its owner stops it.

        A guest only withdraws from a job that others are waiting for too, and then gets False.
        """
        with self.database.transaction():
            if visitor and not self.may_cancel(job, visitor):
                raise ShredderError("That job is someone else's, so you cannot cancel it.")
            if visitor and visitor.guest and self.askers(job) != {visitor.name}:
                self._query("DELETE FROM askers WHERE job = ? AND visitor = ?", [job, visitor.name])
                return False
            self._query("UPDATE jobs SET status = 'cancelled' WHERE id = ? AND status = 'queued'", [job])
            self._query("UPDATE jobs SET cancel = 1 WHERE id = ? AND status = 'running'", [job])
        return True

    def askers(self, job: str) -> set[str]:
        """Those who are waiting for it."""
        return {row["visitor"] for row in self._query("SELECT visitor FROM askers WHERE job = ? AND waiting", [job])}

    def may_cancel(self, job: str, visitor: Visitor) -> bool:
        return not visitor.guest or visitor.name in self.askers(job)

    def may_remove(self, job: str, visitor: Visitor) -> bool:
        """Is the job, with all that were made of its result, the visitor's to delete?"""
        if not visitor.guest:
            return True
        rows = self._query("SELECT visitor FROM askers WHERE job = ?1 OR job BETWEEN ?1 || '-' AND ?1 || '.'", [job])
        return {row["visitor"] for row in rows} == {visitor.name}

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

    def jobs_made_of(self, job: str, kind: str) -> list[Job]:
        """The jobs of one kind that were made of a job's result, the newest first. Their ids start with its id."""
        return self._jobs("id BETWEEN ?1 || '-' AND ?1 || '.' AND kind = ?2", [job, kind])

    def active(self) -> list[Job]:
        return self._jobs(_ACTIVE, [])

    def slots_wanted(self) -> int:
        return int(self._query(f"SELECT total(width) FROM jobs WHERE {_ACTIVE} AND NOT remote")[0][0])

    def _waiting(self) -> list[sqlite3.Row]:
        return self._query(
            "SELECT id, kind, width, remote, owner FROM jobs WHERE status = 'queued' ORDER BY kind != ?, turn, ticket",
            [EXCLUSIVE_KIND],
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


def _taken(row: sqlite3.Row, slots: int) -> int:
    return slots if row["kind"] == EXCLUSIVE_KIND else min(slots, int(row["width"]))
