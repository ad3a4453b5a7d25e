"""Runs as users see them: reports from the queue's database, and each run's arrays (its artefacts) in a file.

A run that was attacked harder keeps its own row and file. Its hardest finished audit is laid over them on reading.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.runs import run_list
from shredder_core.runs.connection import NoRoomError
from shredder_core.runs.database import Revision
from shredder_core.runs.job_reports import ReportCache, reports_from, run_id_of_job
from shredder_core.runs.queue import Queue, Visitor
from shredder_core.runs.run_list import RunOutline, RunQuery
from shredder_core.runs.tasks import AUDIT, RUN, audit_job_id
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import LIVE
from shredder_core.system.arrays import Arrays, DamagedFileError, load_arrays_file, save_arrays_file
from shredder_core.system.disks import write_failure_message
from shredder_core.system.files import remove_orphaned_scratch
from shredder_core.system.paths import home

Answer = TypeVar("Answer")
DEFENCE_PREFIXES = ("defence", "map", "masks", "mechanism_probe", "halves_probe")
"""The prefixes of the artefacts that come from learning. All others come from an audit."""
_MAX_IDS_IN_MESSAGE = 8
_MAX_REMEMBERED_ANSWERS = 256


class RunChangedError(ShredderError):
    """A run was not deleted, because it has changed since it was chosen."""


class _Memo:
    """Remembers answers for as long as a version stays the same."""

    def __init__(self) -> None:
        self._version: object = None
        self._answers: dict[Hashable, Any] = {}

    def get(self, version: object, question: Hashable, find_answer: Callable[[], Answer]) -> Answer:
        if version != self._version or len(self._answers) > _MAX_REMEMBERED_ANSWERS:
            self._version = version
            self._answers = {}
        if question not in self._answers:
            self._answers[question] = find_answer()
        return self._answers[question]


class Store:
    """The runs in one folder, by default SHREDDER_HOME. Opening it tidies up after processes that have died."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home()
        self.queue = Queue(self.folder)
        # Every open page asks its questions at each refresh, far more often than their answers change.
        self._lock = threading.RLock()
        self._reports = ReportCache(self.queue)
        self._until_a_write = _Memo()
        self._until_a_new_state = _Memo()
        self.queue.recover()
        self.queue.add_missing_checksums()
        remove_orphaned_scratch(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.queue.database.close()

    def reports(self) -> list[Report]:
        """Return the report of every run, the newest first. This reads them all, so a page should ask for fewer."""

        def read_all() -> list[Report]:
            return reports_from(self.queue.find_all(self.queue.ids()))

        with self._lock:
            return list(self._until_a_write.get(self._revision(), "all", read_all))

    def find_all(self, run_ids: Iterable[str]) -> dict[str, Report]:
        """Return the reports of those of the runs that are in the store, by id, the newest first."""
        wanted = frozenset(run_ids)
        with self._lock:
            revision = self._revision()
            return dict(self._until_a_write.get(revision, wanted, lambda: self._reports.read(wanted, revision)))

    def reports_of(self, scenario: str, fingerprint: str, cut: str | None = None) -> list[Report]:
        """Return the reports of one version of a scenario, at one cut or at all, the newest first."""
        return self.search(RunQuery(scenario, fingerprint, cut))

    def search(self, query: RunQuery, start: int = 0, limit: int | None = None) -> list[Report]:
        """Return the reports that a query matches, in its order: at most `limit` of them, from number `start` on."""
        run_ids = self.ids(query)[start:][:limit]
        found = self.find_all(run_ids)
        reports = [found[run_id] for run_id in run_ids if run_id in found]
        # A run whose row is damaged is finished in the database, and failed in its report.
        return [report for report in reports if report.status == "finished" or query.status != "finished"]

    def unreadable(self, run_ids: Sequence[str]) -> list[str]:
        """Return those of the runs that are in the store, but too damaged to have a report."""
        found = self.find_all(run_ids)
        return [run_id for run_id in run_ids if run_id not in found and self.queue.find(run_id)]

    def ids(self, query: RunQuery) -> tuple[str, ...]:
        """Return the ids of the runs that a query matches, in its order. No report is parsed."""
        return self._listed(run_list.run_ids, query)

    def finished_runs(self, scenario: str, fingerprint: str) -> tuple[RunOutline, ...]:
        """Return the id, cut and audit's effort of each finished run of a scenario. No report is parsed."""
        return self._listed(run_list.finished_runs, scenario, fingerprint)

    def values_in_use(self, field: str) -> tuple[str, ...]:
        """Return, in order, the values that the runs' requests have for one field, such as `method`."""
        return self._listed(run_list.values_in_use, field)

    def state(self) -> int:
        """Return a number that changes when any job is added, starts, ends or is deleted, and not with progress."""
        with self._lock:
            return self._until_a_write.get(self._revision(), "state", self.queue.state)

    def _listed(self, ask: Callable[..., Answer], *arguments: Hashable) -> Answer:
        """Call a function of `run_list`, unless its answer is known. A job's progress never changes that."""
        with self._lock:
            return self._until_a_new_state.get(
                self.state(), (ask, arguments), lambda: ask(self.queue.database, *arguments)
            )

    def _revision(self) -> Revision:
        return self.queue.database.revision()

    def find(self, run_id: str) -> Report | None:
        """Return the report of the run with exactly this id, or None."""
        job = self.queue.find(run_id)
        if job is None or job.kind != RUN:
            return None
        return next(iter(reports_from([job, *self.queue.follow_ups(run_id)])), None)

    def report(self, run_id: str) -> Report:
        """Return the report of the run with this id, or of the only run whose id starts with it."""
        if report := self.find(run_id) or self.find(full_id := self.full_id(run_id)):
            return report
        raise ShredderError(unreadable_message(full_id))

    def full_id(self, run_id: str) -> str:
        """Return the id of the run that `report` would find, even if that run cannot be read."""
        matches = self.ids(RunQuery(id_start=run_id)) if run_id else ()
        if len(matches) == 1 or run_id in matches:
            return run_id if run_id in matches else matches[0]
        if matches:
            raise ShredderError(
                f"Several runs start with {quoted(run_id)}: {_first_ids(matches)}. Give more of the id."
            )
        every_id = self.ids(RunQuery())
        choices = f"The latest are: {_first_ids(every_id)}." if every_id else "The store has no runs yet."
        raise ShredderError(f"There is no run {quoted(run_id)}. {choices}")

    def finished(self, run_id: str) -> Report:
        """Like `report`, but raise unless the run has finished."""
        report = self.report(run_id)
        if report.status != "finished":
            remedy = "Wait for it to finish." if report.active else f"Run it again with: {report.request.command}"
            reason = f" {report.error}" if report.error else ""
            raise ShredderError(f"Run {report.id} is {report.status}, so it has no results.{reason} {remedy}")
        return report

    def artefacts(self, run_id: str, prefix: str) -> Arrays:
        """Return a finished run's arrays under one prefix, such as "defence", without the prefix in their names.

        The id may also be that of a plug-in attack's job.
        """
        report = self.find(run_id)
        return self.artefacts_of(report, prefix) if report else self._load_artefacts(run_id, prefix)

    def artefacts_of(self, report: Report, prefix: str) -> Arrays:
        """Like `artefacts`, from the audit that gave this report, even if a harder one has finished since."""
        if report.attacked_harder and prefix.partition(".")[0] not in DEFENCE_PREFIXES:
            return self._load_artefacts(audit_job_id(report.id, report.effort), prefix)
        return self._load_artefacts(report.id, prefix)

    def _load_artefacts(self, job_id: str, prefix: str) -> Arrays:
        path = self.artefacts_file(job_id)
        try:
            return load_arrays_file(path, f"{prefix}.")
        except (FileNotFoundError, DamagedFileError) as error:
            raise ShredderError(
                f"The file of run {run_id_of_job(job_id)} is missing or damaged ({path.name}). Its figures are intact. "
                f"{self._how_to_repair(job_id)}".strip()
            ) from error
        except OSError as error:
            raise ShredderError(cannot_read_message(path, error)) from error

    def _how_to_repair(self, job_id: str) -> str:
        job, report = self.queue.find(job_id), self.find(run_id_of_job(job_id))
        if job is None or report is None:
            return ""
        request = report.request
        failure = f"An attempt to repair it did not finish. {job.error} " if job.repair_failed else ""
        if request.id != report.id:
            return "Another version of Shredder made it, so running it again gives a new run in its place."
        if request.scenario.startswith(LIVE) or request.uses_python_object:
            return f"{failure}To repair it, make the same call in Python again."
        return f"{failure}To repair it, run: {request.command}"

    def save_artefacts(self, job_id: str, artefacts: Arrays) -> None:
        """Write a job's arrays to its file."""
        save_arrays_file(self.artefacts_file(job_id), artefacts)

    def artefacts_file(self, job_id: str) -> Path:
        """Return the place of a job's file, whether or not it has one."""
        return self.folder / "runs" / f"{job_id}.safetensors"

    def check_deletable(self, run_id: str, visitor: Visitor | None = None) -> None:
        """Raise if a run is under way, or is not the visitor's to delete."""
        if visitor and not self.queue.may_remove(run_id, visitor):
            raise ShredderError(f"Run {run_id} is not yours alone, so you cannot delete it.")
        # An audit that outlived its run would be laid over the next run with this id.
        if any(job.active for job in self.queue.follow_ups(run_id, AUDIT)):
            raise ShredderError(f"Run {run_id} is being attacked harder. Cancel that first.")
        if (job := self.queue.find(run_id)) and job.active:
            raise ShredderError(f"Run {run_id} is still under way. Cancel it first.")

    def versions(self, run_ids: Iterable[str]) -> dict[str, Hashable]:
        """Return for each run a value that changes when it or one of its follow-up jobs is asked for, or finishes."""
        attempts = defaultdict(list)
        for stamp in self.queue.stamps(run_ids):
            attempts[run_id_of_job(stamp.id)].append(
                (stamp.id, stamp.ticket, stamp.created, stamp.status == "finished")
            )
        return {run_id: frozenset(own) for run_id, own in attempts.items()}

    def delete(self, run_id: str, visitor: Visitor | None = None, *, version: Hashable = None) -> None:
        """Delete a run that is not under way, with its follow-up jobs and their files.

        The files go before the database is written, since on a full disk that needs the room which they leave.
        Given a `version` from `versions`, this raises RunChangedError if the run no longer has it.
        """

        def job_ids() -> list[str]:
            return [*self.queue.follow_up_ids(run_id), run_id]

        def check_and_delete_files() -> None:
            if version is not None and self.versions([run_id]).get(run_id) != version:
                raise RunChangedError(f"Run {run_id} has changed since it was chosen.")
            self.check_deletable(run_id, visitor)
            self.delete_files(job_ids())

        files = list(filter(os.path.exists, map(self.artefacts_file, job_ids())))
        try:
            if isinstance(self.queue.database.refusal, NoRoomError):
                check_and_delete_files()
                self.queue.recover()
            with self.queue.database.transaction():
                check_and_delete_files()
                self.queue.remove(run_id)
        except ShredderError as error:
            if gone := sum(not os.path.exists(file) for file in files):  # noqa: PTH110
                raise ShredderError(
                    f"Run {run_id} was only partly deleted: it has lost {counted(gone, 'file')}, but is still listed "
                    f"with its figures. Delete it again to finish. {error}"
                ) from error
            raise

    def delete_files(self, job_ids: Iterable[str]) -> None:
        """Delete the files of those of the jobs that have one."""
        for path in map(self.artefacts_file, job_ids):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise ShredderError(
                    write_failure_message(error)
                    or f"Cannot delete {path}: {error.strerror}. Check that its folder can be written. On Windows, "
                    "also close the programs that have it open."
                ) from error


def cannot_read_message(path: Path, error: OSError) -> str:
    """Say that the system would not read a job's file, which is no reason to repair it."""
    return f"Cannot read {path}: {error.strerror or error}. It may well be intact, so it is left as it is."


def unreadable_message(run_id: str) -> str:
    """Say that a run's row is so damaged that not even its request is known."""
    return (
        f"The record of {run_id} in runs.sqlite is damaged, and cannot be read at all. Running it again repairs it, "
        f"and `shredder delete {run_id}` removes it."
    )


def _first_ids(run_ids: Sequence[str]) -> str:
    return ", ".join(run_ids[:_MAX_IDS_IN_MESSAGE])
