"""Making runs' reports from their jobs, and keeping those that have not changed.

A run that was attacked harder keeps its own job. Its hardest finished audit is laid over that one's report.
"""

import json
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from pydantic import ValidationError

from shredder_core.analysis.plugin_attacks import with_attacks
from shredder_core.runs.database import Revision
from shredder_core.runs.job import Job, Stamp
from shredder_core.runs.job_table import damage_message
from shredder_core.runs.queue import Queue
from shredder_core.runs.tasks import ATTACK, AUDIT, LIKELIHOOD, REPEATS, RUN
from shredder_core.spec.effort import harder_efforts
from shredder_core.spec.report import ACTIVE, AttackResult, Report
from shredder_core.spec.request import Request

_MAX_CACHED_JOBS = 2048


def reports_from(jobs: Sequence[Job]) -> list[Report]:
    """Return the report of each run among the jobs, with its audits and attacks. `jobs` has the newest first."""
    follow_ups = _by_run([job for job in jobs if job.kind != RUN])
    own_reports = filter(None, (_report(job) for job in jobs if job.kind == RUN))
    return [_with_follow_ups(report, follow_ups.get(report.id, [])) for report in own_reports]


class ReportCache:
    """Reads a run again only if one of its jobs has changed. Only one thread may use it at a time."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._entries: OrderedDict[str, tuple[object, Report | None]] = OrderedDict()

    def read(self, run_ids: Iterable[str], revision: Revision) -> dict[str, Report]:
        """Return the reports of those of the runs that exist, the newest first. `revision` is the database's."""
        stamps = self._queue.stamps(run_ids)
        stamps_by_run: dict[str, list[Stamp]] = {stamp.id: [] for stamp in stamps if "-" not in stamp.id}
        for stamp in stamps:
            stamps_by_run.get(run_id_of_job(stamp.id), []).append(stamp)

        outdated = {}
        for run_id, own_stamps in stamps_by_run.items():
            is_changing = any(stamp.status in ACTIVE for stamp in own_stamps)
            version = (own_stamps, revision if is_changing else None)
            if run_id in self._entries and self._entries[run_id][0] == version:
                self._entries.move_to_end(run_id)
            else:
                outdated[run_id] = version
        if outdated:
            jobs = self._queue.find_all(stamp.id for run_id in outdated for stamp in stamps_by_run[run_id])
            fresh = {report.id: report for report in reports_from(jobs)}
            for run_id, version in outdated.items():
                self._entries[run_id] = (version, fresh.get(run_id))
                self._entries.move_to_end(run_id)

        while len(self._entries) > len(stamps_by_run) + _MAX_CACHED_JOBS:
            self._entries.popitem(last=False)
        return {run_id: report for run_id in stamps_by_run if (report := self._entries[run_id][1])}


def run_id_of_job(job_id: str) -> str:
    """Return the id of the run that a job is, or follows."""
    return job_id.partition("-")[0]


def _by_run(follow_ups: list[Job]) -> dict[str, list[Job]]:
    by_run = defaultdict(list)
    for job in follow_ups:
        by_run[run_id_of_job(job.id)].append(job)
    return by_run


def _of_kind(follow_ups: Sequence[Job], kind: str) -> list[Job]:
    """The kind is read from the id, since the rest of the row may be damaged."""
    return [job for job in follow_ups if job.id.partition("-")[2].startswith(kind)]


def _with_follow_ups(report: Report, follow_ups: list[Job]) -> Report:
    """Return a run's report with its hardest audit, its plug-in attacks, and a warning of each lost result."""
    report = _with_audits(report, _of_kind(follow_ups, AUDIT))
    report = with_attacks(report, _newest_attacks(_of_kind(follow_ups, ATTACK)))
    if report.status == "finished" and (warnings := _lost_results(report, follow_ups)):
        return report.model_copy(update={"warnings": [*warnings, *report.warnings]})
    return report


def _with_audits(report: Report, audits: list[Job]) -> Report:
    """Return a finished run's report as its hardest finished audit left it. Its id, request and date stay."""
    if report.status != "finished":
        return report
    hardest = report
    for audited in filter(None, map(stored_report, audits)):
        if audited.effort in harder_efforts(hardest.effort):
            hardest = audited
    if hardest is not report:
        hardest = hardest.model_copy(update={"id": report.id, "request": report.request, "created": report.created})
    return hardest


def doubts_about(report: Report, follow_ups: Sequence[Job]) -> list[str]:
    """Give the reasons why a finished run's attackers may get more than its report says."""
    awaited = [
        f"This run's {effort_of_audit(job)} audit is {job.status}, so its figures are from a weaker one. Wait for it."
        for job in _harder_audits(report, follow_ups)
        if job.active and not job.under_repair
    ]
    return [*_lost_results(report, follow_ups), *awaited]


def _lost_results(report: Report, follow_ups: Sequence[Job]) -> list[str]:
    """Name each follow-up job whose result a report lacks, unless a harder audit or a newer attack has replaced it."""
    audits = [job for job in _harder_audits(report, follow_ups) if _has_ever_finished(job)]
    attacks = [job for job in _of_kind(follow_ups, ATTACK) if _is_lost_attack(report, job)]
    # A report never has the figures of these, so an outdated one is simply an attack that has not been made.
    extras = [job for kind in (REPEATS, LIKELIHOOD) for job in _of_kind(follow_ups, kind) if not job.outdated]
    return [
        *(
            f"This run's {effort_of_audit(job)} audit {_fate(job)}, so its figures are from a weaker one. "
            f"{'Wait for it' if job.active else 'Attack it harder again'}."
            for job in audits
        ),
        *(
            f"The attack {job.id} {_fate(job)}, so its result is missing. Make it again, or delete the run."
            for job in [*attacks, *(job for job in extras if job.damaged)]
        ),
    ]


def _harder_audits(report: Report, follow_ups: Sequence[Job]) -> list[Job]:
    return [job for job in _of_kind(follow_ups, AUDIT) if effort_of_audit(job) in harder_efforts(report.effort)]


def _is_lost_attack(report: Report, job: Job) -> bool:
    attack = _attack_result(job)
    if attack is None:
        return True
    is_replaced = any(shown.name == attack.name and shown.status == "finished" for shown in report.attacks)
    return job.damaged and not is_replaced


def _fate(job: Job) -> str:
    if job.under_repair:
        return "is being repaired"
    return "was of the defence that the run had before its repair" if job.outdated else "is damaged"


def _has_ever_finished(job: Job) -> bool:
    """Say whether a job has had a result, whether or not it still has one."""
    return job.status == "finished" or job.damaged or job.under_repair


def effort_of_audit(job: Job) -> str:
    """Return the effort of an audit's job. It is read from the id, since the rest of the row may be damaged."""
    return job.id.rpartition("-")[2]


def stored_report(job: Job) -> Report | None:
    """Return the report in the row of a finished run or audit, or None if it has not finished or is damaged."""
    return _stored_report(job) if job.status == "finished" else None


@lru_cache(maxsize=_MAX_CACHED_JOBS)
def _stored_report(job: Job) -> Report | None:
    try:
        return Report.model_validate_json(job.result or "")
    except ValidationError:
        return None


def _newest_attacks(jobs: list[Job]) -> list[AttackResult]:
    """Return the newest result of each plug-in attack on one run, in order of name. `jobs` has the newest first."""
    newest: dict[str, AttackResult] = {}
    for attack in filter(None, map(_attack_result, jobs)):
        newest.setdefault(attack.name, attack)
    return [newest[name] for name in sorted(newest)]


@lru_cache(maxsize=_MAX_CACHED_JOBS)
def _attack_result(job: Job) -> AttackResult | None:
    """Return the result of a plug-in attack's job, or None if its row is too damaged to say which attack it is."""
    try:
        stored = AttackResult.model_validate(json.loads(job.result) if job.result else job.arguments["attack"])
    except (ValueError, KeyError, TypeError):
        return None
    return stored.model_copy(update={"status": job.status, "error": None if job.status == "finished" else job.error})


def _report(job: Job) -> Report | None:
    # A running job's row is seldom seen twice, and would only push the others out of the cache.
    return _parse_report(job) if job.status == "running" else _cached_report(job)


@lru_cache(maxsize=_MAX_CACHED_JOBS)
def _cached_report(job: Job) -> Report | None:
    return _parse_report(job)


def _parse_report(job: Job) -> Report | None:
    """Return a run's report with its job's state, or None if not even its request can be read."""
    try:
        request = Request.model_validate_json(job.payload)
    except ValidationError:
        return None
    state = {
        "id": job.id,
        "created": job.created,
        "status": job.status,
        "error": None if job.status == "finished" else job.error,
        "stage": job.stage,
        "progress": job.progress,
        "queue_position": job.position,
    }
    if job.result:
        try:
            return Report.model_validate_json(job.result).model_copy(update=state)
        except ValidationError:
            state["status"] = "failed"
            state["error"] = damage_message(job)
    return Report.pending(request).model_copy(update=state)
