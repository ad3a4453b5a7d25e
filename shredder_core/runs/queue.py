"""The queue of jobs, which all processes that use a store share. schema.py explains its tables.

A job's id comes from its content, so identical requests share one job. A follow-up job, such as an attack on a
finished run, has an id that starts with the run's id and a hyphen.
"""

import json
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from shredder_core.errors import ShredderError, counted
from shredder_core.runs.connection import StoreError
from shredder_core.runs.job import Job, ProgressUpdate, Task, Visitor
from shredder_core.runs.job_table import (
    EXCLUSIVE_KIND,
    FOLLOW_UP_IDS,
    IS_ACTIVE,
    OWNER_DIED,
    JobTable,
    without_suspended,
)
from shredder_core.runs.schema import OUTDATED, ROW_CHECKSUM
from shredder_core.spec.report import Status
from shredder_core.system.locks import is_alive, is_suspended

__all__ = ["EXCLUSIVE_KIND", "Job", "ProgressUpdate", "Queue", "Task", "Visitor"]

MAX_WAITING = 1000
MAX_PER_GUEST = 40
_NEXT_TICKET = "(SELECT coalesce(max(ticket), 0) + 1 FROM jobs)"
_UNSTARTED = "status = 'queued', result = NULL, error = NULL, stage = NULL, progress = 0, cancel = 0"


class Queue(JobTable):
    """Submits, starts, ends and lists the jobs of the store in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._folder = folder
        self._write = self.database.write

    def submit(
        self, tasks: Sequence[Task], owner: str, visitor: Visitor | None = None, repairs: Collection[str] = ()
    ) -> None:
        """Queue each task, unless its job is finished or under way. A job that ended unfinished starts afresh.

        So does one whose owner is suspended, and a finished one whose id is among `repairs`.
        A visitor's tasks are all refused if they would overfill the queue. A command has no visitor, and no limit.
        """
        self.recover()
        asker = visitor.name if visitor else owner
        with self.database.transaction():
            first_turn = self._next_turn(asker)
            queued = 0
            for task in tasks:
                waiting_by_asker = self._delete_failed_attempt(task.id) | {asker: True}
                if task.id in repairs:
                    self._reopen(task, owner, first_turn + queued)
                self._take_over_if_suspended(task, owner)
                if self._enqueue(task, owner, first_turn + queued):
                    queued += 1
                for name, waiting in waiting_by_asker.items():
                    self._write("INSERT OR REPLACE INTO askers VALUES (?, ?, ?)", [task.id, name, waiting])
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
        self._write(f"DELETE FROM jobs WHERE {unfinished}", [job_id])
        return {name: bool(waiting) for name, waiting in askers}

    def _reopen(self, task: Task, owner: str, turn: int) -> None:
        """Queue a finished job again. Its result is kept, and comes back unless the new attempt finishes."""
        has_ended = f"id = ? AND NOT {IS_ACTIVE}"
        if self._write(f"REPLACE INTO kept_results SELECT id, result, created FROM jobs WHERE {has_ended}", [task.id]):
            self._replace_task(task)
            self._write(
                f"UPDATE jobs SET {_UNSTARTED}, created = ?, ticket = {_NEXT_TICKET}, turn = ?, "
                "width = ?, remote = ?, owner = ? WHERE id = ?",
                [_now(), turn, task.width, task.remote, owner, task.id],
            )

    def _replace_task(self, task: Task) -> None:
        """Write a task over a finished job's own, which may be damaged or in an earlier version's form.

        The checksum covers the task, so a row that was intact gets a new one.
        """
        was_intact = self._query(
            f"SELECT 1 FROM jobs JOIN checksums ON job = id WHERE id = ? AND crc = {ROW_CHECKSUM}", [task.id]
        )
        self._write(
            "UPDATE jobs SET kind = ?, payload = ? WHERE id = ?", [task.kind, json.dumps(task.payload), task.id]
        )
        if was_intact:
            self._record_checksum(task.id)

    def _record_checksum(self, job_id: str) -> None:
        self._write(f"REPLACE INTO checksums SELECT id, {ROW_CHECKSUM} FROM jobs WHERE id = ?", [job_id])

    def _take_over_if_suspended(self, task: Task, owner: str) -> None:
        """Take a job from a suspended owner, who may never resume. If it does, it waits for the new owner's result."""
        if self._is_suspended(task.id):
            self._write(
                f"UPDATE jobs SET {_UNSTARTED}, width = ?, remote = ?, owner = ? WHERE id = ?",
                [task.width, task.remote, owner, task.id],
            )

    def _is_suspended(self, job_id: str) -> bool:
        rows = self._query(f"SELECT owner FROM jobs WHERE id = ? AND {IS_ACTIVE}", [job_id])
        return any(is_suspended(row["owner"]) for row in rows)

    def _enqueue(self, task: Task, owner: str, turn: int) -> bool:
        """Add a task's job, or give a queued one the earlier of two turns. False if it is running or finished."""
        changed_rows = self._write(
            "INSERT INTO jobs (id, kind, payload, status, created, ticket, turn, width, remote, owner) "
            f"VALUES (?, ?, ?, 'queued', ?, {_NEXT_TICKET}, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET turn = min(turn, excluded.turn) WHERE status = 'queued'",
            [task.id, task.kind, json.dumps(task.payload), _now(), turn, task.width, task.remote, owner],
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
        The jobs of a suspended process take no slots.
        """
        if not self._query("SELECT 1 FROM jobs WHERE status = 'queued' AND owner = ? LIMIT 1", [owner]):
            return None  # This is the usual case, and it needs no write lock.
        with self.database.transaction():
            running = self._query("SELECT kind, width, remote, owner FROM jobs WHERE status = 'running'")
            free_slots = slots - sum(_slots_taken(row, slots) for row in without_suspended(running))
            on_cluster = [row for row in running if row["remote"] and row["owner"] == owner]
            for row in self._queued_in_order():
                free_slots -= _slots_taken(row, slots)
                has_room = len(on_cluster) < cluster_slots if row["remote"] else free_slots >= 0
                if has_room and row["owner"] == owner:
                    self._write("UPDATE jobs SET status = 'running', stage = 'Starting' WHERE id = ?", [row["id"]])
                    ((payload,),) = self._query("SELECT payload FROM jobs WHERE id = ?", [row["id"]])
                    return Task(row["id"], row["kind"], json.loads(payload), row["width"], bool(row["remote"]))
        return None

    def update(self, job_id: str, owner: str, update: ProgressUpdate) -> None:
        """Record a running job's progress."""
        self._write(
            "UPDATE jobs SET stage = ?, progress = ?, result = coalesce(?, result) "
            "WHERE id = ? AND owner = ? AND status = 'running'",
            [update.stage, update.progress, update.result, job_id, owner],
        )

    def end(
        self, job_id: str, owner: str, status: Status, *, result: str | None = None, error: str | None = None
    ) -> None:
        """Give an active job its final status. Without a `result`, it keeps the result that it had so far."""
        with self.database.transaction():
            has_ended = self._write(
                "UPDATE jobs SET status = ?1, result = coalesce(?2, result), error = ?3, stage = NULL, "
                f"progress = max(progress, ?1 = 'finished') WHERE id = ?4 AND owner = ?5 AND {IS_ACTIVE}",
                [status, result, error, job_id, owner],
            )
            if has_ended and status == "finished":
                self._record_checksum(job_id)

    def outdate_follow_ups(self, job_id: str) -> None:
        """Discard the results of a job's follow-up jobs, and end those that are running. Each then needs a repair.

        A queued one stays queued, since it has read nothing yet.
        """
        with self.database.transaction():
            self._write(f"UPDATE kept_results SET result = NULL WHERE job {FOLLOW_UP_IDS}", [job_id])
            self._write(
                "UPDATE jobs SET status = 'finished', result = NULL, error = NULL, stage = NULL "
                f"WHERE id {FOLLOW_UP_IDS} AND status IN ('running', 'finished')",
                [job_id],
            )
            self._write(
                f"REPLACE INTO checksums SELECT id, {OUTDATED} FROM jobs "
                f"WHERE id {FOLLOW_UP_IDS} AND (status = 'finished' OR id IN (SELECT job FROM checksums))",
                [job_id],
            )

    def add_missing_checksums(self) -> None:
        """Give a checksum to each job that an earlier version finished, if the database can be written."""
        unchecked = "FROM jobs WHERE status = 'finished' AND id NOT IN (SELECT job FROM checksums)"
        if self._query(f"SELECT 1 {unchecked} LIMIT 1"):
            with suppress(StoreError):
                self._write(f"INSERT INTO checksums SELECT id, {ROW_CHECKSUM} {unchecked}")

    def end_all(self, owner: str, status: Status, error: str | None) -> None:
        """End all of an owner's active jobs."""
        self._write(
            f"UPDATE jobs SET status = ?, error = ?, stage = NULL WHERE owner = ? AND {IS_ACTIVE}",
            [status, error, owner],
        )

    def recover(self) -> None:
        """Mark as interrupted the jobs whose owner has died."""
        for (owner,) in self._query(f"SELECT DISTINCT owner FROM jobs WHERE {IS_ACTIVE}"):
            if not is_alive(self._folder, owner):
                try:
                    self.end_all(owner, "interrupted", OWNER_DIED)
                except StoreError:
                    self._dead_owners.add(owner)

    def cancel(self, job_id: str, visitor: Visitor | None = None) -> bool:
        """Cancel a queued or suspended job at once, or ask a running job's owner to stop it.

        Returns False if the job goes on: a guest only withdraws from a job that others are waiting for too.
        """
        with self.database.transaction():
            if visitor and not self.may_cancel(job_id, visitor):
                raise ShredderError("That job is someone else's, so you cannot cancel it.")
            if visitor and visitor.guest and self.waiting_askers(job_id) != {visitor.name}:
                self._write("DELETE FROM askers WHERE job = ? AND visitor = ?", [job_id, visitor.name])
                return False
            self._write(
                "UPDATE jobs SET status = 'cancelled', stage = NULL WHERE id = ? AND (status = 'queued' OR ?)",
                [job_id, self._is_suspended(job_id)],
            )
            self._write("UPDATE jobs SET cancel = 1 WHERE id = ? AND status = 'running'", [job_id])
        return True

    def jobs_to_continue(self, owner: str) -> set[str]:
        """Return the ids of an owner's running jobs, apart from those that were cancelled or taken over."""
        rows = self._query("SELECT id FROM jobs WHERE status = 'running' AND NOT cancel AND owner = ?", [owner])
        return {row["id"] for row in rows}

    def remove(self, job_id: str) -> bool:
        """Delete a job and its follow-up jobs, apart from any that is active. Returns whether the job was deleted."""
        self._write(f"DELETE FROM jobs WHERE id {FOLLOW_UP_IDS} AND NOT {IS_ACTIVE}", [job_id])
        return bool(self._write(f"DELETE FROM jobs WHERE id = ? AND NOT {IS_ACTIVE}", [job_id]))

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
        rows = self._query(f"SELECT visitor FROM askers WHERE job = ?1 OR job {FOLLOW_UP_IDS}", [job_id])
        return {row["visitor"] for row in rows} == {visitor.name}


def _slots_taken(row: sqlite3.Row, slots: int) -> int:
    """Return how many of the machine's `slots` a job takes."""
    if row["remote"]:
        return 0
    if row["kind"] == EXCLUSIVE_KIND:
        return slots
    return min(slots, int(row["width"]))


def _now() -> str:
    return datetime.now(UTC).isoformat("T", "seconds")
