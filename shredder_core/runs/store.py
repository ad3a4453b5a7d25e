"""Runs as users see them: reports from the queue's database, and artefacts in a file each."""

import glob
import json
import threading
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
from pydantic import ValidationError

from shredder_core.analysis.plugin_attacks import with_attacks
from shredder_core.errors import ShredderError, quoted
from shredder_core.runs.queue import Job, Queue, Visitor
from shredder_core.runs.tasks import ATTACK, RUN
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.request import Request
from shredder_core.system.arrays import load_arrays_file, save_arrays_file
from shredder_core.system.files import remove_orphaned_scratch
from shredder_core.system.paths import home


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home()
        self.queue = Queue(self.folder)
        self._listing = threading.Lock()
        self._listed: tuple[object, list[Report]] = None, []
        self.queue.recover()
        remove_orphaned_scratch(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.queue.database.close()

    def reports(self) -> list[Report]:
        """Every run, the newest first."""
        # All of a server's viewers ask this at each refresh, far more often than the answer changes.
        with self._listing:
            if (version := self.queue.database.version()) != self._listed[0]:
                attacks = _attacks_by_run(self.queue.jobs(ATTACK))
                reports = filter(None, map(_report, self.queue.jobs(RUN)))
                self._listed = version, [with_attacks(report, attacks.get(report.id, [])) for report in reports]
            return list(self._listed[1])

    def find(self, run: str) -> Report | None:
        job = self.queue.find(run)
        report = _report(job) if job and job.kind == RUN else None
        return report and with_attacks(report, _attacks_by_run(self.queue.jobs_made_of(run, ATTACK)).get(run, []))

    def report(self, run: str) -> Report:
        """The run with this id, or the only one whose id starts so."""
        if found := self.find(run):
            return found
        reports = self.reports()
        matches = [report for report in reports if run and report.id.startswith(run)]
        if len(matches) == 1:
            return matches[0]
        listed = ", ".join(report.id for report in (matches or reports)[:8])
        if matches:
            raise ShredderError(f"Several runs start with {quoted(run)}: {listed}. Give more of the id.")
        choices = f"The latest are: {listed}." if reports else "The store has no runs yet."
        raise ShredderError(f"There is no run {quoted(run)}. {choices}")

    def finished(self, run: str) -> Report:
        report = self.report(run)
        if report.status != "finished":
            remedy = "Wait for it to finish." if report.active else f"Run it again with: {report.request.command}"
            raise ShredderError(f"Run {report.id} is {report.status}, so it has no results. {remedy}")
        return report

    def artefacts(self, run: str, prefix: str) -> dict[str, np.ndarray]:
        """A finished run's arrays under one prefix, without it."""
        path = self._file(run)
        try:
            return load_arrays_file(path, f"{prefix}.")
        except OSError as error:
            raise ShredderError(
                f"The file of run {run} is missing or damaged ({path.name}). Its figures are intact. "
                "To get its pictures and its noise back, delete the run and run it again."
            ) from error

    def keep(self, run: str, artefacts: dict[str, np.ndarray]) -> None:
        save_arrays_file(self._file(run), artefacts)

    def delete(self, run: str, visitor: Visitor | None = None) -> None:
        with self.queue.database.transaction():
            if visitor and not self.queue.may_remove(run, visitor):
                raise ShredderError(f"Run {run} is not yours alone, so you cannot delete it.")
            if not self.queue.remove(run) and self.queue.find(run):
                raise ShredderError(f"Run {run} is still under way. Cancel it first.")
            self._file(run).unlink(missing_ok=True)
            for path in self._file(run).parent.glob(f"{glob.escape(run)}-*.safetensors"):  # its attacks' examples
                path.unlink(missing_ok=True)

    def _file(self, run: str) -> Path:
        return self.folder / "runs" / f"{run}.safetensors"


def _attacks_by_run(jobs: list[Job]) -> dict[str, list[AttackResult]]:
    """For each run, the newest job of each plug-in attack, in order of name. `jobs` has the newest first."""
    newest: dict[tuple[str, str], AttackResult] = {}
    for job in jobs:
        if attack := _attack_result(job):
            newest.setdefault((job.id.partition("-")[0], attack.name), attack)
    by_run = defaultdict(list)
    for (run, _), attack in sorted(newest.items()):
        by_run[run].append(attack)
    return by_run


@lru_cache(maxsize=2048)
def _attack_result(job: Job) -> AttackResult | None:
    """None if the job's row is damaged."""
    try:
        stored = AttackResult.model_validate(json.loads(job.result) if job.result else job.asked["attack"])
    except (ValueError, KeyError):
        return None
    return stored.model_copy(update={"status": job.status, "error": job.error})


@lru_cache(maxsize=2048)
def _settled(job: Job) -> Report | None:
    return _parse(job)


def _report(job: Job) -> Report | None:
    # Pages list every run at each refresh, and only those under way ever change.
    return _parse(job) if job.active else _settled(job)


def _parse(job: Job) -> Report | None:
    """None if not even the request can be read."""
    state = {"status": job.status, "error": job.error, "stage": job.stage, "progress": job.progress}
    try:
        report = Report.pending(Request.model_validate_json(job.payload))
    except ValidationError:
        return None
    try:
        report = Report.model_validate_json(job.result) if job.result else report
    except ValidationError:
        state |= {
            "status": "failed",
            "error": f"The stored report of run {job.id} is damaged. Delete it and run it again.",
        }
    return report.model_copy(update=state | {"id": job.id, "created": job.created, "queue_position": job.position})
