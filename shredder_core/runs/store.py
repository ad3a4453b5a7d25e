"""Runs as users see them: reports from the queue's database, and each run's arrays (its artefacts) in a file.

A run that was attacked harder keeps its own row and file. Its hardest finished audit is laid over them on reading.
"""

import glob
import json
import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import Self

from pydantic import ValidationError

from shredder_core.analysis.plugin_attacks import with_attacks
from shredder_core.errors import ShredderError, quoted
from shredder_core.runs.database import Revision
from shredder_core.runs.queue import Job, Queue, Visitor
from shredder_core.runs.tasks import ATTACK, AUDIT, RUN, audit_job_id
from shredder_core.spec.effort import harder_efforts
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.request import Request
from shredder_core.system.arrays import Arrays, load_arrays_file, save_arrays_file
from shredder_core.system.files import remove_orphaned_scratch
from shredder_core.system.paths import home

DEFENCE_PREFIXES = ("defence", "map", "mechanism_probe", "halves_probe")
"""The prefixes of the artefacts that come from learning. All others come from an audit."""
_MAX_IDS_IN_MESSAGE = 8
_MAX_CACHED_JOBS = 2048


class Store:
    """The runs in one folder, by default SHREDDER_HOME. Opening it tidies up after processes that have died."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home()
        self.queue = Queue(self.folder)
        self._reports_lock = threading.Lock()
        self._reports: list[Report] = []
        self._reports_revision: Revision | None = None
        self.queue.recover()
        remove_orphaned_scratch(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.queue.database.close()

    def reports(self) -> list[Report]:
        """Return the report of every run, the newest first."""
        # Every open page asks for this at each refresh, far more often than it changes, so the list is cached.
        with self._reports_lock:
            revision = self.queue.database.revision()
            if revision != self._reports_revision:
                attacks = _attacks_by_run(self.queue.jobs(ATTACK))
                audits = _by_run(self.queue.jobs(AUDIT))
                own_reports = filter(None, map(_report, self.queue.jobs(RUN)))
                reports = (_with_audits(report, audits.get(report.id, [])) for report in own_reports)
                self._reports = [with_attacks(report, attacks.get(report.id, [])) for report in reports]
                self._reports_revision = revision
            return list(self._reports)

    def find_all(self, run_ids: Iterable[str]) -> dict[str, Report]:
        """Return the reports of those of the runs that are in the store, by id, the newest first."""
        wanted = set(run_ids)
        return {report.id: report for report in self.reports() if report.id in wanted}

    def reports_of(self, scenario: str, fingerprint: str, cut: str | None = None) -> list[Report]:
        """Return the reports of one version of a scenario, at one cut or at all, the newest first."""
        runs = [run for run in self.reports() if run.scenario == scenario and run.request.fingerprint == fingerprint]
        return [run for run in runs if cut in (None, run.cut)]

    def find(self, run_id: str) -> Report | None:
        """Return the report of the run with exactly this id, or None."""
        job = self.queue.find(run_id)
        report = _report(job) if job and job.kind == RUN else None
        if report is None:
            return None
        report = _with_audits(report, self.queue.follow_ups(run_id, AUDIT))
        attacks = _attacks_by_run(self.queue.follow_ups(run_id, ATTACK))
        return with_attacks(report, attacks.get(run_id, []))

    def report(self, run_id: str) -> Report:
        """Return the report of the run with this id, or of the only run whose id starts with it."""
        if exact_match := self.find(run_id):
            return exact_match
        reports = self.reports()
        matches = [report for report in reports if run_id and report.id.startswith(run_id)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ShredderError(f"Several runs start with {quoted(run_id)}: {_ids(matches)}. Give more of the id.")
        choices = f"The latest are: {_ids(reports)}." if reports else "The store has no runs yet."
        raise ShredderError(f"There is no run {quoted(run_id)}. {choices}")

    def finished(self, run_id: str) -> Report:
        """Like `report`, but raise unless the run has finished."""
        report = self.report(run_id)
        if report.status != "finished":
            remedy = "Wait for it to finish." if report.active else f"Run it again with: {report.request.command}"
            raise ShredderError(f"Run {report.id} is {report.status}, so it has no results. {remedy}")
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
        path = self._artefacts_file(job_id)
        try:
            return load_arrays_file(path, f"{prefix}.")
        except OSError as error:
            raise ShredderError(
                f"The file of run {_run_id(job_id)} is missing or damaged ({path.name}). Its figures are intact. "
                "To get its pictures and its noise back, delete the run and run it again."
            ) from error

    def save_artefacts(self, job_id: str, artefacts: Arrays) -> None:
        """Write a job's arrays to its file."""
        save_arrays_file(self._artefacts_file(job_id), artefacts)

    def delete(self, run_id: str, visitor: Visitor | None = None) -> None:
        """Delete a run that is not under way, with its follow-up jobs and their files."""
        with self.queue.database.transaction():
            if visitor and not self.queue.may_remove(run_id, visitor):
                raise ShredderError(f"Run {run_id} is not yours alone, so you cannot delete it.")
            # An audit that outlived its run would be laid over the next run with this id.
            if any(job.active for job in self.queue.follow_ups(run_id, AUDIT)):
                raise ShredderError(f"Run {run_id} is being attacked harder. Cancel that first.")
            if not self.queue.remove(run_id) and self.queue.find(run_id):
                raise ShredderError(f"Run {run_id} is still under way. Cancel it first.")
            run_file = self._artefacts_file(run_id)
            follow_up_files = run_file.parent.glob(f"{glob.escape(run_id)}-*.safetensors")
            for path in (run_file, *follow_up_files):
                path.unlink(missing_ok=True)

    def discard_damaged_audits(self, run_id: str) -> None:
        """Delete the finished audits of a run whose reports cannot be read, so that they can be made again."""
        for job in self.queue.follow_ups(run_id, AUDIT):
            if job.status == "finished" and _audit_report(job) is None:
                self.queue.remove(job.id)

    def _artefacts_file(self, job_id: str) -> Path:
        return self.folder / "runs" / f"{job_id}.safetensors"


def _ids(reports: list[Report]) -> str:
    return ", ".join(report.id for report in reports[:_MAX_IDS_IN_MESSAGE])


def _run_id(job_id: str) -> str:
    """Return the id of the run that a job is, or follows."""
    return job_id.partition("-")[0]


def _by_run(follow_ups: list[Job]) -> dict[str, list[Job]]:
    by_run = defaultdict(list)
    for job in follow_ups:
        by_run[_run_id(job.id)].append(job)
    return by_run


def _with_audits(report: Report, audits: list[Job]) -> Report:
    """Return a finished run's report as its hardest finished audit left it. Its id, request and date stay."""
    if report.status != "finished":
        return report
    hardest = report
    for job in audits:
        audited = _audit_report(job) if job.status == "finished" else None
        if audited and audited.effort in harder_efforts(hardest.effort):
            hardest = audited
    if hardest is report:
        return report
    return hardest.model_copy(update={"id": report.id, "request": report.request, "created": report.created})


@lru_cache(maxsize=_MAX_CACHED_JOBS)
def _audit_report(job: Job) -> Report | None:
    """Return the report of a finished audit's job, or None if its row is damaged."""
    try:
        return Report.model_validate_json(job.result or "")
    except ValidationError:
        return None


def _attacks_by_run(jobs: list[Job]) -> dict[str, list[AttackResult]]:
    """Return for each run the newest result of each plug-in attack, in order of name. `jobs` has the newest first."""
    newest: dict[tuple[str, str], AttackResult] = {}
    for job in jobs:
        if attack := _attack_result(job):
            newest.setdefault((_run_id(job.id), attack.name), attack)
    by_run = defaultdict(list)
    for (run_id, _), attack in sorted(newest.items()):
        by_run[run_id].append(attack)
    return by_run


@lru_cache(maxsize=_MAX_CACHED_JOBS)
def _attack_result(job: Job) -> AttackResult | None:
    """Return the result of a plug-in attack's job, or None if its row is damaged."""
    try:
        stored = AttackResult.model_validate(json.loads(job.result) if job.result else job.arguments["attack"])
    except (ValueError, KeyError):
        return None
    return stored.model_copy(update={"status": job.status, "error": job.error})


def _report(job: Job) -> Report | None:
    # Pages list every run at each refresh, and only active runs ever change.
    return _parse_report(job) if job.active else _cached_report(job)


@lru_cache(maxsize=_MAX_CACHED_JOBS)
def _cached_report(job: Job) -> Report | None:
    return _parse_report(job)


def _parse_report(job: Job) -> Report | None:
    """Return a run's report with its job's state, or None if not even its request can be read."""
    try:
        report = Report.pending(Request.model_validate_json(job.payload))
    except ValidationError:
        return None
    state = {
        "id": job.id,
        "created": job.created,
        "status": job.status,
        "error": job.error,
        "stage": job.stage,
        "progress": job.progress,
        "queue_position": job.position,
    }
    if job.result:
        try:
            report = Report.model_validate_json(job.result)
        except ValidationError:
            state["status"] = "failed"
            state["error"] = f"The stored report of run {job.id} is damaged. Delete it and run it again."
    return report.model_copy(update=state)
