"""The queue of jobs, which all processes that use a store share. database.py explains its tables.

A job's id comes from its content, so identical requests share one job. A follow-up job, such as an attack on a
finished run, has an id that starts with the run's id and a hyphen.
"""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from shredder_core.errors import ShredderError, counted
from shredder_core.runs.database import Database
from shredder_core.spec.report import ACTIVE, Status
from shredder_core.system.locks import is_alive

EXCLUSIVE_KIND = "timing"
"""The kind of job that goes first in the queue, and runs only while nothing else does."""
MAX_WAITING = 1000
MAX_PER_GUEST = 40
_IS_ACTIVE = "status IN ('queued', 'running')"
# An id starts with ?1 and a hyphen. "." is the character after "-", and unlike LIKE a range can use the index.
_FOLLOW_UP_IDS = "BETWEEN ?1 || '-' AND ?1 || '.'"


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

    @property
    def active(self) -> bool:
        """True while it is queued or running."""
        return self.status in ACTIVE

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


class Queue:
    """Submits, starts, ends and lists the jobs of the store in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.database = Database(folder / "runs.sqlite")
        self._query = self.database.query

    def submit(self, tasks: Sequence[Task], owner: str, visitor: Visitor | None = None) -> None:
        """Queue each task, unless its job is finished or under way. A job that ended unfinished starts afresh.

        A visitor's tasks are all refused if they would overfill the queue. A command has no visitor, and no limit.
        """
        self.recover()
        asker = visitor.name if visitor else owner
        with self.database.transaction():
            first_turn = self._next_turn(asker)
            queued = 0
            for task in tasks:
                waiting_by_asker = self._delete_failed_attempt(task.id) | {asker: True}
                if self._enqueue(task, owner, first_turn + queued):
                    queued += 1
                for name, waiting in waiting_by_asker.items():
                    self._query("INSERT OR REPLACE INTO askers VALUES (?, ?, ?)", [task.id, name, waiting])
            if visitor and queued:
                self._check_limits(visitor)

    def _next_turn(self, asker: str) -> int:
        """Return the turn of an asker's next job: the round being served, or the one after their last if later."""
        ((current_turn, askers_last_turn),) = self._query(
            "SELECT coalesce((SELECT min(turn) FROM jobs WHERE status = 'queued'), (SELECT max(turn) FROM jobs), 0), "
            "(SELECT coalesce(max(turn), -1) FROM jobs JOIN askers ON job = id "
            "WHERE visitor = ? AND waiting AND status NOT IN ('cancelled', 'interrupted'))",
            [asker],
        )
        return int(max(current_turn, askers_last_turn + 1))

    def _delete_failed_attempt(self, job_id: str) -> dict[str, bool]:
        """Delete a job that failed, was cancelled or was interrupted, so that it can be tried again.

        Returns its askers, each with whether they are still waiting for it, as they are after an interruption.
        """
        unfinished = "id = ? AND status IN ('failed', 'cancelled', 'interrupted')"
        askers = self._query(
            f"SELECT visitor, waiting AND status = 'interrupted' FROM askers JOIN jobs ON job = id WHERE {unfinished}",
            [job_id],
        )
        self._query(f"DELETE FROM jobs WHERE {unfinished}", [job_id])
        return {name: bool(waiting) for name, waiting in askers}

    def _enqueue(self, task: Task, owner: str, turn: int) -> bool:
        """Add a task's job, or give a queued one the earlier of two turns. False if it is running or finished."""
        created = datetime.now(UTC).isoformat("T", "seconds")
        changed_rows = self._query(
            "INSERT INTO jobs (id, kind, payload, status, created, ticket, turn, width, remote, owner) "
            "VALUES (?, ?, ?, 'queued', ?, (SELECT coalesce(max(ticket), 0) + 1 FROM jobs), ?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET turn = min(turn, excluded.turn) WHERE status = 'queued' RETURNING 1",
            [task.id, task.kind, json.dumps(task.payload), created, turn, task.width, task.remote, owner],
        )
        return bool(changed_rows)

    def _check_limits(self, visitor: Visitor) -> None:
        """Raise if too many jobs are queued, in all or for this guest."""
        ((all_queued, visitors_queued),) = self._query(
            "SELECT count(*), count(visitor) FROM jobs LEFT JOIN askers ON job = id AND visitor = ? AND waiting "
            "WHERE status = 'queued'",
            [visitor.name],
        )
        if visitor.guest and visitors_queued > MAX_PER_GUEST:
            raise ShredderError(
                f"That would give you {counted(visitors_queued, 'waiting job')}, and each visitor may have "
                f"{MAX_PER_GUEST}. Nothing was added. Ask for fewer, or wait for some to finish."
            )
        if all_queued > MAX_WAITING:
            raise ShredderError(
                f"The queue holds at most {MAX_WAITING:,} jobs, and that would make {all_queued:,}. "
                "Nothing was added. Ask for fewer, or wait for some to finish."
            )

    def claim(self, owner: str, slots: int, cluster_slots: int = 0) -> Task | None:
        """Mark the owner's next job as running and return its task, or return None if none may start yet.

        A local job may start if the machine's `slots` suffice for it, the running jobs and every job ahead of it,
        whoever owns those. A remote job may start if the owner has fewer than `cluster_slots` on its cluster.
        """
        if not self._query("SELECT 1 FROM jobs WHERE status = 'queued' AND owner = ? LIMIT 1", [owner]):
            return None  # This is the usual case, and it needs no write lock.
        with self.database.transaction():
            running = self._query("SELECT kind, width, remote, owner FROM jobs WHERE status = 'running'")
            free_slots = slots - sum(_slots_taken(row, slots) for row in running)
            on_cluster = [row for row in running if row["remote"] and row["owner"] == owner]
            for row in self._queued_in_order():
                free_slots -= _slots_taken(row, slots)
                has_room = len(on_cluster) < cluster_slots if row["remote"] else free_slots >= 0
                if has_room and row["owner"] == owner:
                    ((payload,),) = self._query(
                        "UPDATE jobs SET status = 'running', stage = 'Starting' WHERE id = ? RETURNING payload",
                        [row["id"]],
                    )
                    return Task(row["id"], row["kind"], json.loads(payload), row["width"], bool(row["remote"]))
        return None

    def update(self, job_id: str, owner: str, update: ProgressUpdate) -> None:
        """Record a running job's progress."""
        self._query(
            "UPDATE jobs SET stage = ?, progress = ?, result = coalesce(?, result) "
            "WHERE id = ? AND owner = ? AND status = 'running'",
            [update.stage, update.progress, update.result, job_id, owner],
        )

    def end(
        self, job_id: str, owner: str, status: Status, *, result: str | None = None, error: str | None = None
    ) -> None:
        """Give an active job its final status. Without a `result`, it keeps the result that it had so far."""
        self._query(
            "UPDATE jobs SET status = ?1, result = coalesce(?2, result), error = ?3, stage = NULL, "
            f"progress = max(progress, ?1 = 'finished') WHERE id = ?4 AND owner = ?5 AND {_IS_ACTIVE}",
            [status, result, error, job_id, owner],
        )

    def end_all(self, owner: str, status: Status, error: str | None) -> None:
        """End all of an owner's active jobs."""
        self._query(
            f"UPDATE jobs SET status = ?, error = ?, stage = NULL WHERE owner = ? AND {_IS_ACTIVE}",
            [status, error, owner],
        )

    def recover(self) -> None:
        """Mark as interrupted the jobs whose owner has died."""
        for (owner,) in self._query(f"SELECT DISTINCT owner FROM jobs WHERE {_IS_ACTIVE}"):
            if not is_alive(self._folder, owner):
                self.end_all(owner, "interrupted", "The process that had this job stopped before it was done.")

    def cancel(self, job_id: str, visitor: Visitor | None = None) -> bool:
        """Cancel a queued job at once, or ask a running job's owner to stop it.

        Returns False if the job goes on: a guest only withdraws from a job that others are waiting for too.
        """
        with self.database.transaction():
            if visitor and not self.may_cancel(job_id, visitor):
                raise ShredderError("That job is someone else's, so you cannot cancel it.")
            if visitor and visitor.guest and self.waiting_askers(job_id) != {visitor.name}:
                self._query("DELETE FROM askers WHERE job = ? AND visitor = ?", [job_id, visitor.name])
                return False
            self._query("UPDATE jobs SET status = 'cancelled' WHERE id = ? AND status = 'queued'", [job_id])
            self._query("UPDATE jobs SET cancel = 1 WHERE id = ? AND status = 'running'", [job_id])
        return True

    def jobs_to_stop(self, owner: str) -> set[str]:
        """Return the ids of an owner's running jobs that someone has cancelled."""
        rows = self._query("SELECT id FROM jobs WHERE status = 'running' AND cancel AND owner = ?", [owner])
        return {row["id"] for row in rows}

    def remove(self, job_id: str) -> bool:
        """Delete a job and its follow-up jobs, apart from any that is active. Returns whether the job was deleted."""
        self._query(f"DELETE FROM jobs WHERE id {_FOLLOW_UP_IDS} AND NOT {_IS_ACTIVE}", [job_id])
        return bool(self._query(f"DELETE FROM jobs WHERE id = ? AND NOT {_IS_ACTIVE} RETURNING id", [job_id]))

    def waiting_askers(self, job_id: str) -> set[str]:
        """Return the names of those who are waiting for a job."""
        rows = self._query("SELECT visitor FROM askers WHERE job = ? AND waiting", [job_id])
        return {row["visitor"] for row in rows}

    def may_cancel(self, job_id: str, visitor: Visitor) -> bool:
        """The host may cancel any job, and a guest one that they are waiting for."""
        return not visitor.guest or visitor.name in self.waiting_askers(job_id)

    def may_remove(self, job_id: str, visitor: Visitor) -> bool:
        """The host may delete any job. A guest may if nobody else has asked for it or for a follow-up of it."""
        if not visitor.guest:
            return True
        rows = self._query(f"SELECT visitor FROM askers WHERE job = ?1 OR job {_FOLLOW_UP_IDS}", [job_id])
        return {row["visitor"] for row in rows} == {visitor.name}

    def find(self, job_id: str) -> Job | None:
        return next(iter(self._select("id = ?", [job_id])), None)

    def jobs(self, kind: str) -> list[Job]:
        """Return the jobs of one kind, the newest first."""
        return self._select("kind = ?", [kind])

    def follow_ups(self, job_id: str, kind: str) -> list[Job]:
        """Return a job's follow-up jobs of one kind, the newest first."""
        return self._select(f"id {_FOLLOW_UP_IDS} AND +kind = ?2", [job_id, kind])  # The plus picks the ids' index.

    def find_all(self, job_ids: Iterable[str]) -> list[Job]:
        """Return those of the jobs that exist, the newest first."""
        return self._select("id IN (SELECT value FROM json_each(?))", [json.dumps(list(job_ids))])

    def stamps(self, job_ids: Iterable[str]) -> list[Stamp]:
        """Return the stamps of those of the jobs that exist and of their follow-up jobs, the newest first."""
        rows = self._query(
            "SELECT jobs.id, status, ticket, created, owner FROM json_each(?) AS wanted "
            "CROSS JOIN jobs ON jobs.id BETWEEN wanted.value AND wanted.value || '.' ORDER BY ticket DESC",
            [json.dumps(list(job_ids))],
        )
        return [Stamp(*row) for row in rows]

    def state(self) -> int:
        """Return a number that changes when any job is added, starts, ends or is deleted, and not with progress."""
        return hash(self._query("SELECT group_concat(id || status || created) FROM jobs")[0][0])

    def active(self) -> list[Job]:
        """Return the jobs that are queued or running, the newest first."""
        return self._select(_IS_ACTIVE, [])

    def slots_wanted(self) -> int:
        """Return the slots that this machine would need in order to run all of its active jobs at once."""
        return int(self._query(f"SELECT total(width) FROM jobs WHERE {_IS_ACTIVE} AND NOT remote")[0][0])

    def _queued_in_order(self) -> list[sqlite3.Row]:
        return self._query(
            "SELECT id, kind, width, remote, owner FROM jobs WHERE status = 'queued' ORDER BY kind != ?, turn, ticket",
            [EXCLUSIVE_KIND],
        )

    def _select(self, condition: str, values: Sequence[Any]) -> list[Job]:
        """Return the jobs that meet an SQL condition, the newest first."""
        rows = self._query(
            "SELECT id, kind, payload, status, result, error, stage, progress, created, owner FROM jobs "
            f"WHERE {condition} ORDER BY ticket DESC",
            values,
        )
        queued = self._queued_in_order() if any(row["status"] == "queued" for row in rows) else []
        positions = {row["id"]: position for position, row in enumerate(queued, 1)}
        return [Job(**row, position=positions.get(row["id"])) for row in rows]


def _slots_taken(row: sqlite3.Row, slots: int) -> int:
    """Return how many of the machine's `slots` a job takes."""
    if row["remote"]:
        return 0
    if row["kind"] == EXCLUSIVE_KIND:
        return slots
    return min(slots, int(row["width"]))
