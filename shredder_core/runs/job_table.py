"""Reading jobs from the database. Every finished one is checked against its checksum."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from shredder_core.runs.database import Database
from shredder_core.runs.job import Job, Stamp
from shredder_core.runs.schema import OUTDATED, ROW_CHECKSUM
from shredder_core.spec.report import Status
from shredder_core.system.locks import is_suspended

EXCLUSIVE_KIND = "timing"
"""The kind of job that goes first in the queue, and runs only while nothing else does."""
IS_ACTIVE = "status IN ('queued', 'running')"
# An id starts with ?1 and a hyphen. "." is the character after "-", and unlike LIKE a range can use the index.
FOLLOW_UP_IDS = "BETWEEN ?1 || '-' AND ?1 || '.'"
OWNER_DIED = "The process that had this job stopped before it was done."
_OWNER_SUSPENDED = "Suspended with its process. Resume that, or ask for this again"
_STATUSES = get_args(Status)


class JobTable:
    """Finds and lists the jobs of the store in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.database = Database(folder / "runs.sqlite")
        self._query = self.database.query
        # The jobs of these owners read as interrupted, even if the database cannot be written to say so.
        self._dead_owners: set[str] = set()

    def find(self, job_id: str) -> Job | None:
        return next(iter(self._select("id = ?", [job_id])), None)

    def jobs(self, kind: str) -> list[Job]:
        """Return the jobs of one kind, the newest first."""
        return self._select("kind = ?", [kind])

    def follow_ups(self, job_id: str, kind: str = "") -> list[Job]:
        """Return a job's follow-up jobs, of one kind or of all, the newest first.

        The kind is read from the id, since the rest of the row may be damaged.
        """
        return self._select(f"id {FOLLOW_UP_IDS} AND instr(id, ?1 || '-' || ?2) = 1", [job_id, kind])

    def kept_result(self, job_id: str) -> str | None:
        """Return the result that a job under repair had before."""
        return next((row[0] for row in self._query("SELECT result FROM kept_results WHERE job = ?", [job_id])), None)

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
        return [job for job in self._select(IS_ACTIVE, []) if job.active]

    def slots_wanted(self) -> int:
        """Return the slots that this machine would need in order to run all of its active jobs at once."""
        return int(self._query(f"SELECT total(width) FROM jobs WHERE {IS_ACTIVE} AND NOT remote")[0][0])

    def ids(self) -> set[str]:
        """Return the id of every job."""
        return {row["id"] for row in self._query("SELECT id FROM jobs")}

    def follow_up_ids(self, job_id: str) -> list[str]:
        """Return the ids of a job's follow-up jobs of every kind."""
        return [row["id"] for row in self._query(f"SELECT id FROM jobs WHERE id {FOLLOW_UP_IDS}", [job_id])]

    def _queued_in_order(self) -> list[sqlite3.Row]:
        """Return the jobs that are waiting to start. Those of a suspended process hold up nobody."""
        rows = self._query(
            "SELECT id, kind, width, remote, owner FROM jobs WHERE status = 'queued' ORDER BY kind != ?, turn, ticket",
            [EXCLUSIVE_KIND],
        )
        return without_suspended(rows)

    def _select(self, condition: str, values: Sequence[Any]) -> list[Job]:
        """Return the jobs that meet an SQL condition, the newest first."""
        rows = self._query(
            "SELECT id, kind, payload, status, result, error, stage, progress, created, owner, "
            f"status = 'finished' AND crc IS NOT NULL AND crc IS NOT {ROW_CHECKSUM} AS damaged, "
            f"status = 'finished' AND crc IS {OUTDATED} AS outdated, "
            "id IN (SELECT job FROM kept_results) AS under_repair "
            f"FROM jobs LEFT JOIN checksums ON job = id WHERE {condition} ORDER BY ticket DESC",
            values,
        )
        queued = self._queued_in_order() if any(row["status"] == "queued" for row in rows) else []
        positions = {row["id"]: position for position, row in enumerate(queued, 1)}
        jobs = [Job(**row, position=positions.get(row["id"])) for row in rows]
        suspended = set(filter(is_suspended, {job.owner for job in jobs if job.active}))
        return [self._as_it_stands(job, suspended) for job in jobs]

    def _as_it_stands(self, job: Job, suspended_owners: set[str]) -> Job:
        """Correct a job's row for what it cannot say: that it is damaged, or that its owner is dead or suspended."""
        if job.damaged or job.status not in _STATUSES:
            return replace(job, status="failed", result=None, error=damage_message(job), damaged=True)
        if job.active and job.owner in self._dead_owners:
            return replace(job, status="interrupted", error=OWNER_DIED, stage=None, position=None)
        if job.active and job.owner in suspended_owners:
            return replace(job, stage=_OWNER_SUSPENDED, suspended=True)
        return job


def damage_message(job: Job) -> str:
    """Say that a finished job's row cannot be trusted."""
    message = f"The record of {job.id} in runs.sqlite is damaged, so its figures are not shown."
    if job.outdated:
        message = f"{job.id} attacked the defence that its run had before a repair, so its figures are not shown."
    if job.error:
        return f"{message} An attempt to repair it did not finish. {job.error}"
    return f"{message} Running it again repairs it."


def without_suspended(rows: list[sqlite3.Row]) -> list[sqlite3.Row]:
    """Leave out the rows of jobs whose owner is suspended."""
    suspended = set(filter(is_suspended, {row["owner"] for row in rows}))
    return [row for row in rows if row["owner"] not in suspended]
